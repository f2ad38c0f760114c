"""The driver's program, started by launch.py in a scratch folder, with a socket for its standard input."""

import io
import os
import shutil
import signal
import socket
import sys
import threading
import time
import traceback
from collections.abc import Callable, Collection
from contextlib import suppress
from importlib import import_module
from pathlib import Path

from jttm.study.driver.launch import LOG, STOP_SECONDS
from jttm.study.driver.messages import DriverConfig, receive_go, send_outcome
from jttm.study.driver.processes import end_session, imports_without_gc, on_stop_signals
from jttm.trainables.secrets import redacted, secrets_in
from jttm.trainables.store.records import activity
from jttm.trainables.store.store import Store

# The first run needs none of these. The driver imports them while it has to wait.
NEEDED_LATER = (
    "jttm.study.tracking.mlflow_logger",
    "mlflow.store.tracking.sqlalchemy_store",
    "scipy.stats",
    "sklearn.metrics",
    "matplotlib.figure",
    "jttm.study.results.baselines",
    "jttm.study.results.report",
)


def main() -> None:
    connection = socket.socket(fileno=os.dup(sys.stdin.fileno()))
    scratch = Path.cwd()
    secrets: list[str] = []
    sys.stdout = sys.stderr = _Log(secrets)  # This must precede any library that binds a handler to them.
    on_stop_signals(signal.default_int_handler)
    status = 0
    try:
        with imports_without_gc():
            from jttm.study.driver.run_study import drive, start_early

        config = DriverConfig.receive(connection)
        may_go = threading.Event()
        secrets += secrets_in(config.tracking.mlflow, config.tracking.optuna)
        threading.Thread(target=_listen_to_command, args=[connection, may_go, scratch], daemon=True).start()
        store = Store(config.store)
        tuner = None if config.ray_address or may_go.wait(0.1) else start_early(store, config, scratch)
        _wait_to_go(may_go, tuner.workers.is_starting if tuner else lambda: False)
        # The driver of a run that was killed may still be winding down.
        with store.lock("driver"):
            with suppress(OSError):
                store.write_activity(activity("running"))
            outcome = drive(store, config, scratch, store.folder / LOG, tuner)
            outcome["error"] = outcome["error"] and redacted(outcome["error"], secrets)
            outcome["warnings"] = [redacted(warning, secrets) for warning in outcome["warnings"]]
            end_session(os.getpid())
            with suppress(OSError):
                send_outcome(connection, outcome)
            store.remove_drafts()
            store.write_activity(outcome)
    except BaseException:
        traceback.print_exc()
        status = 1
    on_stop_signals(signal.SIG_IGN)
    _exit(scratch, status)


def _wait_to_go(may_go: threading.Event, is_worker_starting: Callable[[], bool]) -> None:
    """Import modules while either the command or the first worker is busy. While both are, two cores are taken."""
    while is_worker_starting() and not may_go.wait(0.1):
        pass
    for module in NEEDED_LATER:
        if is_worker_starting() or not may_go.is_set():
            with suppress(Exception):  # The code that needs the module reports its error.
                import_module(module)
    may_go.wait()


class _Log(io.TextIOWrapper):
    """Standard output that hides the passwords in URIs that libraries print, and ignores write errors."""

    def __init__(self, secrets: Collection[str]) -> None:
        super().__init__(io.FileIO(1, "w", closefd=False), "utf-8", "backslashreplace", write_through=True)
        self._secrets = secrets

    def write(self, text: str) -> int:
        with suppress(OSError):
            super().write(redacted(text, self._secrets))
        return len(text)


def _listen_to_command(connection: socket.socket, may_go: threading.Event, scratch: Path) -> None:
    """Set `may_go` when the command says so, and interrupt this process when the command closes the socket."""
    with suppress(OSError):
        if (log := receive_go(connection)) is not None:
            for descriptor in (1, 2):
                os.dup2(log, descriptor)
            may_go.set()
            connection.recv(1)
    os.kill(os.getpid(), signal.SIGINT)
    time.sleep(STOP_SECONDS)
    _exit(scratch, 1)


def _exit(scratch: Path, status: int) -> None:
    """Exit without waiting for threads, since one may hang in a call to a tracking server."""
    end_session(os.getpid())
    shutil.rmtree(scratch, ignore_errors=True)
    os._exit(status)


if __name__ == "__main__":
    main()
