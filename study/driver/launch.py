"""Start the driver, watch it, and end it."""

import shutil
import socket
import subprocess
import tempfile
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path

from jttm.study.config.defaults import AUTO_MODEL
from jttm.study.driver.environment import cluster_environment, local_environment
from jttm.study.driver.messages import DriverConfig, received_outcome, send_go
from jttm.study.driver.processes import python_child
from jttm.trainables.errors import InputError, StudyFailed
from jttm.trainables.spec import StudySpec
from jttm.trainables.store.records import Activity, activity
from jttm.trainables.store.store import LOGS, Store
from jttm.trainables.training.hardware import gpu_problem

LOG = Path(LOGS, "driver.log")
WATCH_SECONDS = 1.0
STOP_SECONDS = 20.0
# Ray puts sockets some 70 characters below this folder, and a socket's path has about 104 at most.
MAX_TEMPORARY_PATH_LENGTH = 20


class Driver:
    """The driver process, as the command sees it. Call `start`, then `run`, and always `close`."""

    def __init__(self, store: Store, ray_address: str | None, dashboard: bool = False) -> None:
        self._store = store
        self._ray_address = ray_address
        self._dashboard = dashboard
        self._held = ExitStack()

    def start(self, spec: StudySpec) -> None:
        """Start the process, so that its start overlaps the caller's work. Until `run` it writes and joins nothing."""
        hold = self._held.enter_context
        base = tempfile.gettempdir() if len(tempfile.gettempdir()) <= MAX_TEMPORARY_PATH_LENGTH else "/tmp"
        scratch = Path(hold(tempfile.TemporaryDirectory(prefix="jttm-", dir=base, ignore_cleanup_errors=True)))
        self._socket, drivers_end = map(hold, socket.socketpair())
        output, self._early_output = (hold((scratch / "early.log").open(mode)) for mode in ("ab", "rb"))
        environment = cluster_environment() if self._ray_address else local_environment()
        self._process = hold(python_child(["-m", "jttm.study.driver.main"], environment, scratch, output, drivers_end))

        import torch

        if spec.resources.gpus != 0 and not self._ray_address and (problem := gpu_problem()):
            raise InputError(f"this machine {problem}")
        gpus = torch.cuda.device_count()
        needs_transformers = spec.model.name != AUTO_MODEL and not spec.model.freeze
        config = DriverConfig(
            str(self._store),
            gpus,
            self._ray_address,
            spec.tracking,
            self._dashboard,
            spec.resources,
            needs_transformers,
        )
        config.send(self._socket)

    def run(self, watch: Callable[[], None]) -> Activity:
        """Run the study in the store to its end, calling `watch` every second."""
        self._store.write_activity(activity("running"))
        log_path = self._store.folder / LOG
        log_path.parent.mkdir(parents=True, exist_ok=True)
        with log_path.open("ab", buffering=0) as log:
            try:
                send_go(self._socket, log.fileno())
                while not self._ends_within(WATCH_SECONDS):
                    watch()
            finally:
                # The driver stops when the socket closes, which also happens if this process is killed.
                self._socket.shutdown(socket.SHUT_WR)
                self._ends_within(STOP_SECONDS)
                outcome = received_outcome(self._socket)
                with suppress(OSError):
                    if outcome is None:  # It may have died before it had the log.
                        shutil.copyfileobj(self._early_output, log)
                    if not self._store.is_local:
                        (self._store.root / LOG.as_posix()).put(log_path)
                self.close()
        watch()

        if outcome is None:
            outcome = activity("failed", f"the driver ended with status {self._process.returncode}; see {log_path}")
            with suppress(OSError):  # The store may be what failed.
                self._store.write_activity(outcome)
        if outcome["state"] == "interrupted" and not outcome["error"]:
            raise KeyboardInterrupt
        if outcome["state"] == "failed":
            raise (InputError if outcome["bad_input"] else StudyFailed)(outcome["error"])
        return outcome

    def close(self) -> None:
        """End the driver, and every process that it started."""
        self._held.close()

    def _ends_within(self, seconds: float) -> bool:
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(seconds)
        return self._process.returncode is not None
