"""Each trial's log in the study folder: its settings, its epochs, and whatever its code prints."""

import io
import re
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stderr, redirect_stdout, suppress
from datetime import datetime
from pathlib import Path
from typing import IO, Any

from jttm.trainables.store.store import LOGS, Store


def file_name(title: str) -> str:
    """Return "jtt-m-trial-3" for "jtt-m trial 3"."""
    return re.sub(r"[^\w.-]+", "-", title)


class TrialLog:
    """Appends to logs/trials/TITLE.log. A log that cannot be written never stops a trial."""

    def __init__(self, store: Store, title: str) -> None:
        self._store = store
        self._name = f"{LOGS}/trials/{file_name(title)}.log"
        self._path: Path | None = None

    @contextmanager
    def capturing_output(self) -> Iterator[None]:
        """Copy standard output and standard error to the log."""
        with ExitStack() as stack:
            with suppress(OSError):
                self._path = self._local_file(stack)
            stack.callback(self._upload)
            stack.enter_context(redirect_stdout(_Tee(sys.stdout, self)))
            stack.enter_context(redirect_stderr(_Tee(sys.stderr, self)))
            yield

    def note(self, line: str) -> None:
        """Print a line with the time, for Ray's logs and for this one."""
        print(f"{datetime.now():%Y-%m-%d %H:%M:%S} {line}", flush=True)
        self._upload()

    def append(self, text: str) -> None:
        if self._path:
            with suppress(OSError), self._path.open("a", encoding="utf-8", errors="backslashreplace") as file:
                file.write(text)

    def _local_file(self, stack: ExitStack) -> Path:
        """S3 cannot append, so there the log is a temporary file that starts as a copy of the stored one."""
        if self._store.is_local:
            path = self._store.folder / self._name
            path.parent.mkdir(parents=True, exist_ok=True)
            return path
        path = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="jttm-")), "trial.log")
        with suppress(FileNotFoundError):
            (self._store.root / self._name).fetch(path)
        return path

    def _upload(self) -> None:
        if self._path and not self._store.is_local:
            with suppress(OSError):
                (self._store.root / self._name).put(self._path)


class _Tee(io.StringIO):
    def __init__(self, stream: IO[str] | Any, log: TrialLog) -> None:
        super().__init__()
        self._stream = stream
        self._log = log

    def write(self, text: str) -> int:
        # A logging handler may keep this object after its trial has ended, so write to the current trial's log.
        current = sys.stderr if isinstance(sys.stderr, _Tee) else self
        current._log.append(text)
        self._stream.write(text)
        return len(text)

    def flush(self) -> None:
        self._stream.flush()

    def fileno(self) -> int:
        return self._stream.fileno()
