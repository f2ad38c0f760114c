"""A lock for storage that has none: each claimant keeps a file of its own fresh, and yields to any other that is.

A claimant writes before it looks, so of two that come at once, at least one sees the other.
"""

import os
import random
import signal
import socket
import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from jttm.trainables.store.storage.path import Locked, StoragePath

SECONDS_BETWEEN_BEATS = 3.0
SECONDS_TO_EXPIRY = 30.0


@contextmanager
def held(folder: StoragePath, seconds: float | None) -> Iterator[None]:
    own = folder / uuid.uuid4().hex
    deadline = None if seconds is None else time.monotonic() + seconds
    released = threading.Event()
    beating = threading.Thread(target=_keep_fresh, args=[own, released], daemon=True)
    try:
        while not _claim(folder, own):
            if deadline is not None and time.monotonic() >= deadline:
                raise Locked
            time.sleep(random.uniform(0.2, 1))
        beating.start()
        yield
    finally:
        released.set()
        if beating.is_alive():
            beating.join()
        with suppress(OSError):  # then it expires
            own.remove()


def is_held(folder: StoragePath) -> bool:
    """A quick answer, which trusts the clocks. Taking the lock does not."""
    return any(time.time() - claim["time"] < SECONDS_TO_EXPIRY for claim in _claims(folder).values())


def _claim(folder: StoragePath, own: StoragePath) -> bool:
    others, since = _claims(folder), time.monotonic()
    while others and time.monotonic() - since < SECONDS_TO_EXPIRY:
        time.sleep(SECONDS_BETWEEN_BEATS / 6)
        now = _claims(folder)
        if any(others.get(name) != claim for name, claim in now.items()):
            return False
        others = now
    for name in folder.names():
        if name in others or name not in _claims(folder):
            (folder / name).remove()
    _beat(own)
    if set(_claims(folder)) == {own.name}:
        return True
    own.remove()
    return False


def _claims(folder: StoragePath) -> dict[str, Any]:
    """Of holders that are not known to be dead."""
    claims = {}
    for name in folder.names():
        with suppress(FileNotFoundError):
            claim = (folder / name).read_json()
            if claim["machine"] != _machine() or _is_alive(claim["process"]):
                claims[name] = claim
    return claims


def _beat(own: StoragePath) -> None:
    own.write_json({"machine": _machine(), "process": os.getpid(), "time": time.time()})


def _keep_fresh(own: StoragePath, released: threading.Event) -> None:
    while not released.wait(SECONDS_BETWEEN_BEATS):
        with suppress(OSError):
            if not own.exists():  # this process was frozen or cut off for so long that another took over
                os.kill(os.getpid(), signal.SIGINT)
                return
            _beat(own)


def _machine() -> str:
    """Names the space in which process ids mean something. Containers can share a host name."""
    try:
        return f"{Path('/proc/sys/kernel/random/boot_id').read_text().strip()} {Path('/proc/self/ns/pid').readlink()}"
    except OSError:
        return socket.gethostname()


def _is_alive(process: int) -> bool:
    try:
        os.kill(process, 0)
    except ProcessLookupError:
        return False
    except PermissionError:
        pass
    return True
