"""A lock for storage that has no locks, such as S3.

The lock is a folder. A process claims it by writing a claim file with a unique name there, and holds it if the folder
then contains no other live claim. Each process writes before it checks, so of two simultaneous claimants at least one
sees the other and withdraws. The holder rewrites its claim as a heartbeat, and a claim that stops changing expires.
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

SECONDS_BETWEEN_HEARTBEATS = 3.0
SECONDS_TO_EXPIRY = 30.0


@contextmanager
def hold(folder: StoragePath, seconds: float | None) -> Iterator[None]:
    """Hold the lock `folder`. Raise Locked if another process still holds it after `seconds`; None waits for ever."""
    claim_file = folder / uuid.uuid4().hex
    deadline = None if seconds is None else time.monotonic() + seconds
    released = threading.Event()
    heartbeat = threading.Thread(target=_renew_until_released, args=[claim_file, released], daemon=True)
    try:
        while not _try_to_claim(folder, claim_file):
            if deadline is not None and time.monotonic() >= deadline:
                raise Locked
            time.sleep(random.uniform(0.2, 1))
        heartbeat.start()
        yield
    finally:
        released.set()
        if heartbeat.is_alive():
            heartbeat.join()
        with suppress(OSError):  # a claim that cannot be removed will expire
            claim_file.remove()


def is_held(folder: StoragePath) -> bool:
    """Return whether `folder` has a recent claim. This is quick but, unlike `hold`, needs the clocks to agree."""
    return any(time.time() - claim["time"] < SECONDS_TO_EXPIRY for claim in _read_live_claims(folder).values())


def _try_to_claim(folder: StoragePath, claim_file: StoragePath) -> bool:
    """Make one attempt to take the lock, and return whether it succeeded."""
    # Watch the existing claims until they are gone or have expired. A new or changed claim means a live process.
    others = _read_live_claims(folder)
    started = time.monotonic()
    while others and time.monotonic() - started < SECONDS_TO_EXPIRY:
        time.sleep(SECONDS_BETWEEN_HEARTBEATS / 6)
        current = _read_live_claims(folder)
        if any(others.get(name) != claim for name, claim in current.items()):
            return False
        others = current

    # Remove the expired claims, and those of dead processes.
    for name in folder.names():
        if name in others or name not in _read_live_claims(folder):
            (folder / name).remove()

    _write_claim(claim_file)
    if set(_read_live_claims(folder)) == {claim_file.name}:
        return True
    claim_file.remove()
    return False


def _read_live_claims(folder: StoragePath) -> dict[str, Any]:
    """Return the claims in `folder` by file name, except those of processes on this machine that have ended."""
    claims = {}
    for name in folder.names():
        with suppress(FileNotFoundError):
            claim = (folder / name).read_json()
            if claim["machine"] != _machine_id() or _is_alive(claim["process"]):
                claims[name] = claim
    return claims


def _write_claim(claim_file: StoragePath) -> None:
    claim_file.write_json({"machine": _machine_id(), "process": os.getpid(), "time": time.time()})


def _renew_until_released(claim_file: StoragePath, released: threading.Event) -> None:
    """Rewrite the claim at every heartbeat. Interrupt this process with SIGINT if it has lost the lock."""
    while not released.wait(SECONDS_BETWEEN_HEARTBEATS):
        with suppress(OSError):
            if not claim_file.exists():  # it expired while this process was suspended or offline
                os.kill(os.getpid(), signal.SIGINT)
                return
            _write_claim(claim_file)


def _machine_id() -> str:
    """Identify this boot and PID namespace. The host name is only a fallback, because containers can share one."""
    try:
        boot_id = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
        pid_namespace = Path("/proc/self/ns/pid").readlink()
    except OSError:
        return socket.gethostname()
    return f"{boot_id} {pid_namespace}"


def _is_alive(process_id: int) -> bool:
    try:
        os.kill(process_id, 0)
    except ProcessLookupError:
        return False
    except PermissionError:  # the process exists, and belongs to another user
        pass
    return True
