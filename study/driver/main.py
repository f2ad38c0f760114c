"""The driver's program, started by launch.py with a socket for its standard input."""

import io
import os
import shutil
import signal
import socket
import sys
import threading
import time
import traceback
from collections.abc import Collection
from contextlib import suppress

from jttm.study.driver.launch import LOG, STOP_SECONDS
from jttm.study.driver.orders import Orders, send_outcome
from jttm.study.processes import end_session, lasting_imports, on_stop_signals
from jttm.trainables.records import activity
from jttm.trainables.secrets import redacted, secrets_in
from jttm.trainables.store import Store


def main() -> None:
    line = socket.socket(fileno=os.dup(sys.stdin.fileno()))
    orders = Orders.receive(line)
    secrets = secrets_in(*orders.tracking.values())
    sys.stdout = sys.stderr = _Log(secrets)
    on_stop_signals(signal.default_int_handler)
    threading.Thread(target=_stop_when_line_closes, args=[line, orders.scratch], daemon=True).start()
    status = 0
    try:
        store = Store(orders.store)
        # The driver of a run that was killed may still be winding down.
        with store.lock("driver"):
            with lasting_imports():
                from jttm.study.driver.session import drive

            with suppress(OSError):
                store.write_activity(activity("running"))
            outcome = drive(store, orders, store.folder / LOG)
            outcome["error"] = outcome["error"] and redacted(outcome["error"], secrets)
            outcome["warnings"] = [redacted(warning, secrets) for warning in outcome["warnings"]]
            end_session(os.getpid())
            with suppress(OSError):
                send_outcome(line, outcome)
            store.remove_drafts()
            store.write_activity(outcome)
    except BaseException:
        traceback.print_exc()
        status = 1
    on_stop_signals(signal.SIG_IGN)
    _leave(orders.scratch, status)


class _Log(io.TextIOWrapper):
    """Libraries print URIs with their passwords. And a log that cannot be written must not end a study."""

    def __init__(self, secrets: Collection[str]) -> None:
        super().__init__(io.FileIO(1, "w", closefd=False), "utf-8", "backslashreplace", write_through=True)
        self._secrets = secrets

    def write(self, text: str) -> int:
        with suppress(OSError):
            super().write(redacted(text, self._secrets))
        return len(text)


def _stop_when_line_closes(line: socket.socket, scratch: str) -> None:
    with suppress(OSError):
        line.recv(1)
    os.kill(os.getpid(), signal.SIGINT)
    time.sleep(STOP_SECONDS)
    _leave(scratch, 1)


def _leave(scratch: str, status: int) -> None:
    """At once: a thread may hang in a call to a tracking server."""
    end_session(os.getpid())
    shutil.rmtree(scratch, ignore_errors=True)
    os._exit(status)


if __name__ == "__main__":
    main()
