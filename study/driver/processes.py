"""Start child processes, and end them with all of their own children."""

import gc
import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

import psutil

GRACE_SECONDS = 3.0


@contextmanager
def python_child(
    arguments: Sequence[str],
    environment: Mapping[str, str],
    directory: Path,
    log: IO[bytes],
    line: socket.socket | None = None,
) -> Iterator[subprocess.Popen[bytes]]:
    """Run Python with this process's imports, in a session of its own, and end that whole session afterwards."""
    imports = os.pathsep.join(str(Path(entry).absolute()) for entry in sys.path)
    with subprocess.Popen(
        [sys.executable, *arguments],
        env={**environment, "PYTHONPATH": imports},
        cwd=directory,
        stdin=line.fileno() if line else subprocess.DEVNULL,
        stdout=log,
        stderr=subprocess.STDOUT,
        start_new_session=True,
    ) as child:
        try:
            yield child
        finally:
            end_session(child.pid)


@contextmanager
def imports_without_gc() -> Iterator[None]:
    """Keep the objects of these imports out of garbage collection, which saves seconds. Only for our own processes."""
    if gc.get_freeze_count():  # a reused worker, whose last model must stay collectable
        yield
        return
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def on_stop_signals(handler: Any) -> None:
    for stop in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop, handler)


def end_session(leader: int) -> None:
    """End the processes of a session that we started, and their children, but not the calling process."""
    members: set[psutil.Process] = set()
    for process in psutil.process_iter():
        with suppress(OSError, psutil.Error):
            if os.getsid(process.pid) == leader:
                members.update([process, *process.children(recursive=True)])
    alive = [process for process in members if process.pid != os.getpid()]
    for end in (psutil.Process.terminate, psutil.Process.kill):
        for process in alive:
            with suppress(psutil.Error):
                end(process)
        alive = _wait_for_exit(alive)


def _wait_for_exit(processes: list[psutil.Process]) -> list[psutil.Process]:
    """Wait briefly for the processes to exit, and return those that have not. A zombie counts as exited."""
    deadline = time.monotonic() + GRACE_SECONDS
    while (processes := list(filter(_is_alive, processes))) and time.monotonic() < deadline:
        time.sleep(0.02)
    return processes


def _is_alive(process: psutil.Process) -> bool:
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.Error:
        return False
