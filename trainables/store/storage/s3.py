"""A store on S3, through pyarrow. S3 has no rename, so a folder counts once its last file is there."""

import io
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any, Self

from pyarrow import fs

from jttm.trainables.errors import InputError, Unreachable
from jttm.trainables.store.storage import lease
from jttm.trainables.store.storage.path import Stamp, StoragePath

ATTEMPTS = 8  # with growing pauses, which bridges about a minute without the server
CHUNK_BYTES = 2**23


@dataclass(frozen=True)
class S3Path(StoragePath):
    system: Any = field(compare=False, repr=False)
    key: str  # with the bucket

    @classmethod
    def at(cls, uri: str) -> Self:
        """Credentials, region and endpoint come from each machine's own AWS settings, so no URI holds a secret."""
        key = uri.removeprefix("s3://").rstrip("/")
        bucket, *parts = key.split("/")
        if "?" in key or ":" in bucket or "@" in bucket:
            raise InputError(
                "an S3 URI is s3://BUCKET/FOLDER alone; credentials and a server of your own go in "
                "AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY and AWS_ENDPOINT_URL"
            )
        if not parts or any(part in ("", ".", "..") for part in [bucket, *parts]):
            raise InputError(f"{uri} should name a bucket and a folder in it, as in s3://bucket/studies/mine")
        endpoint = os.environ.get("AWS_ENDPOINT_URL_S3") or os.environ.get("AWS_ENDPOINT_URL")
        region = os.environ.get("AWS_REGION") or os.environ.get("AWS_DEFAULT_REGION")
        with _explained(uri):
            system = fs.S3FileSystem(
                endpoint_override=endpoint,
                region=region or ("us-east-1" if endpoint else fs.resolve_s3_region(bucket)),
                request_timeout=60,
                retry_strategy=fs.AwsStandardS3RetryStrategy(ATTEMPTS),
                allow_delayed_open=True,  # a small file is then one request, and never seen empty
            )
        return cls(system, key)

    def __truediv__(self, name: str) -> "S3Path":
        return S3Path(self.system, f"{self.key}/{name}")

    def __str__(self) -> str:
        return f"s3://{self.key}"

    def exists(self) -> bool:
        return bool(self._kind() != fs.FileType.NotFound)

    def names(self) -> list[str]:
        return sorted(entry.base_name for entry in self._list(recursive=False) if not entry.base_name.startswith("."))

    def stamps(self) -> dict[str, Stamp]:
        files = {entry.path[len(self.key) :]: entry for entry in self._list(recursive=True) if entry.is_file}
        return {name[1:]: (entry.size, entry.mtime_ns) for name, entry in files.items() if "/." not in name}

    def open(self) -> IO[bytes]:
        """One request gives the size and another the bytes. If the file goes between them, a new start says so."""
        attempts = 0
        with _explained(self):
            while (stream := self.system.open_input_file(self.key)).size() <= CHUNK_BYTES:
                try:
                    with stream:  # each read of a stream is a request
                        return io.BytesIO(stream.read())
                except OSError:
                    if (attempts := attempts + 1) == ATTEMPTS:
                        raise
        return stream  # type: ignore[no-any-return]

    def write(self, content: bytes) -> None:
        self._upload(io.BytesIO(content))

    def put(self, source: Path) -> None:
        with source.open("rb") as file:
            self._upload(file)

    def remove(self) -> None:
        kind = self._kind()
        with suppress(FileNotFoundError), _explained(self):
            if kind == fs.FileType.File:
                self.system.delete_file(self.key)
            elif kind == fs.FileType.Directory:
                self.system.delete_dir(self.key)

    @contextmanager
    def drafted(self, last: str) -> Iterator[Path]:
        with tempfile.TemporaryDirectory(prefix="jttm-") as draft:
            yield Path(draft)
            if not self.is_published(last):
                for path in sorted(Path(draft).iterdir(), key=lambda path: path.name == last):
                    (self / path.name).put(path)

    def is_published(self, last: str) -> bool:
        return (self / last).exists()

    def remove_drafts(self) -> None:
        """They lie on the writer's own disk."""

    def lock(self, seconds: float | None) -> AbstractContextManager[object]:
        return lease.held(self, seconds)

    def is_locked(self) -> bool:
        return lease.is_held(self)

    def _kind(self) -> Any:
        with _explained(self):
            return self.system.get_file_info(self.key).type

    def _list(self, recursive: bool) -> list[Any]:
        with _explained(self):
            return list(self.system.get_file_info(fs.FileSelector(self.key, True, recursive)))

    def _upload(self, source: IO[bytes]) -> None:
        with _explained(self), self.system.open_output_stream(self.key, compression=None) as stream:
            shutil.copyfileobj(source, stream, CHUNK_BYTES)


@contextmanager
def _explained(path: object) -> Iterator[None]:
    try:
        yield
    except FileNotFoundError:
        raise
    except OSError as error:
        raise Unreachable(f"cannot reach {path}: {str(error).rpartition('AWS Error ')[2]}") from error
