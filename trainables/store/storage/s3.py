"""A study folder on S3, through pyarrow. S3 has no rename, so a folder is published by uploading one file last."""

import io
import os
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any, Self

import pyarrow as pa
from pyarrow import fs

from jttm.trainables.errors import InputError, Unreachable
from jttm.trainables.store.storage import lease
from jttm.trainables.store.storage.path import Stamp, StoragePath

MAX_ATTEMPTS = 8  # per request; with backoff, this lasts through an outage of about a minute
CHUNK_BYTES = 2**23


@dataclass(frozen=True)
class S3Path(StoragePath):
    """An object or a prefix on S3. A request that fails raises Unreachable, or FileNotFoundError."""

    file_system: Any = field(compare=False, repr=False)
    key: str  # starts with the bucket's name

    @classmethod
    def at(cls, uri: str) -> Self:
        """Return the path of `uri`. Raise InputError unless it has the form s3://BUCKET/FOLDER.

        Credentials, region and endpoint come from each machine's AWS settings, so that no URI contains a secret.
        """
        key = uri.removeprefix("s3://").rstrip("/")
        bucket, *parts = key.split("/")
        if "?" in key or ":" in bucket or "@" in bucket:
            # The message leaves out the URI, which probably contains a secret.
            raise InputError(
                "an S3 URI must have the form s3://BUCKET/FOLDER; credentials and a custom endpoint go in "
                "AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY and AWS_ENDPOINT_URL"
            )
        if not parts or any(part in ("", ".", "..") for part in [bucket, *parts]):
            raise InputError(f"{uri} should name a bucket and a folder in it, as in s3://bucket/studies/mine")
        endpoint = os.environ.get("AWS_ENDPOINT_URL_S3") or os.environ.get("AWS_ENDPOINT_URL")
        region = os.environ.get("AWS_REGION") or os.environ.get("AWS_DEFAULT_REGION")
        with _as_unreachable(uri):
            if not region:
                region = "us-east-1" if endpoint else fs.resolve_s3_region(bucket)
            file_system = fs.S3FileSystem(
                endpoint_override=endpoint,
                region=region,
                request_timeout=60,
                retry_strategy=fs.AwsStandardS3RetryStrategy(MAX_ATTEMPTS),
                allow_delayed_open=True,  # a small file is written in one request, so readers never see it empty
            )
        return cls(file_system, key)

    def __truediv__(self, name: str) -> "S3Path":
        return S3Path(self.file_system, f"{self.key}/{name}")

    def __str__(self) -> str:
        return f"s3://{self.key}"

    def exists(self) -> bool:
        return bool(self._file_type() != fs.FileType.NotFound)

    def names(self) -> list[str]:
        return sorted(entry.base_name for entry in self._list(recursive=False) if not entry.base_name.startswith("."))

    def stamps(self) -> dict[str, Stamp]:
        stamps = {}
        for entry in self._list(recursive=True):
            relative_path = entry.path[len(self.key) + 1 :]
            is_hidden = "/." in f"/{relative_path}"
            if entry.is_file and not is_hidden:
                stamps[relative_path] = entry.size, entry.mtime_ns
        return stamps

    def open(self) -> IO[bytes]:
        """Return a large file as a stream, and a small one in memory, because every read of a stream is a request.

        Opening and reading are two requests. If the file is removed between them, the read fails with a generic
        error, so the file is opened again, which raises FileNotFoundError.
        """
        failures = 0
        with _as_unreachable(self):
            while True:
                stream = self.file_system.open_input_file(self.key)
                if stream.size() > CHUNK_BYTES:
                    return stream  # type: ignore[no-any-return]
                try:
                    with stream:
                        return io.BytesIO(stream.read())
                except OSError:
                    failures += 1
                    if failures == MAX_ATTEMPTS:
                        raise

    def write(self, content: bytes) -> None:
        self._upload(content)

    def put(self, source: Path) -> None:
        with pa.memory_map(str(source)) as file:
            self._upload(file.read_buffer())

    def remove(self) -> None:
        file_type = self._file_type()
        with suppress(FileNotFoundError), _as_unreachable(self):
            if file_type == fs.FileType.File:
                self.file_system.delete_file(self.key)
            elif file_type == fs.FileType.Directory:
                self.file_system.delete_dir(self.key)

    @contextmanager
    def drafted(self, last: str) -> Iterator[Path]:
        with tempfile.TemporaryDirectory(prefix="jttm-") as draft:
            yield Path(draft)
            if not self.is_published(last):
                in_upload_order = sorted(Path(draft).iterdir(), key=lambda path: path.name == last)  # False first
                for path in in_upload_order:
                    (self / path.name).put(path)

    def is_published(self, last: str) -> bool:
        return (self / last).exists()

    def remove_drafts(self) -> None:
        """Do nothing: drafts for S3 are temporary folders on the writer's machine."""

    def lock(self, seconds: float | None) -> AbstractContextManager[object]:
        return lease.hold(self, seconds)

    def is_locked(self) -> bool:
        return lease.is_held(self)

    def _file_type(self) -> Any:
        with _as_unreachable(self):
            return self.file_system.get_file_info(self.key).type

    def _list(self, recursive: bool) -> list[Any]:
        with _as_unreachable(self):
            selector = fs.FileSelector(self.key, allow_not_found=True, recursive=recursive)
            return list(self.file_system.get_file_info(selector))

    def _upload(self, content: Any) -> None:
        """Publish the whole object, or none.

        A stream cannot be aborted: closing it publishes what was written so far. So it is written in one call, and in
        another thread, where no interrupt can arrive.
        """

        def upload() -> None:
            with self.file_system.open_output_stream(self.key, compression=None) as stream:
                stream.write(content)

        with _as_unreachable(self), ThreadPoolExecutor(1) as thread:
            thread.submit(upload).result()


@contextmanager
def _as_unreachable(path: object) -> Iterator[None]:
    """Raise Unreachable, naming `path`, in place of any OSError other than FileNotFoundError."""
    try:
        yield
    except FileNotFoundError:
        raise
    except OSError as error:
        reason = str(error).rpartition("AWS Error ")[2]
        raise Unreachable(f"cannot reach {path}: {reason}") from error
