"""Start the driver, watch it, and end it."""

import os
import site
import socket
import subprocess
import tempfile
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path

from jttm.study import offline
from jttm.study.driver.orders import Orders, received_outcome
from jttm.study.processes import python_child
from jttm.trainables.errors import InputError, StudyFailed
from jttm.trainables.files import cache_home
from jttm.trainables.records import Activity, activity
from jttm.trainables.store import Store

LOG = Path("logs", "driver.log")
WATCH_SECONDS = 1.0
STOP_SECONDS = 20.0
# Ray puts sockets some 65 characters below this folder, and a socket's path has about 104 at most.
LONGEST_TEMPORARY_FOLDER = 20

TUNE = {
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
    "TUNE_GLOBAL_CHECKPOINT_S": "1000000000",  # the store is our checkpoint
    "TUNE_MAX_PENDING_TRIALS_PG": "1000000",  # the dispatcher sets the limit, which changes with the cluster
    "TOKENIZERS_PARALLELISM": "false",
}
# MLflow's own retries would hold a call for minutes, and could create a run twice. The mirror retries instead.
MLFLOW_CLIENT = {
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "0",
    "MLFLOW_HTTP_REQUEST_TIMEOUT": "15",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
}
RAY_CLIENT = {"RAY_NUM_REDIS_GET_RETRIES": "3"}  # two minutes for a head that does not answer, not fourteen
# Files in the user's HOME that servers' clients read, by the variable that names another place for each.
CREDENTIALS = {
    "AWS_CONFIG_FILE": ".aws/config",
    "AWS_SHARED_CREDENTIALS_FILE": ".aws/credentials",
    "NETRC": ".netrc",
    "PGPASSFILE": ".pgpass",
}


def run_driver(
    store: Store, gpus: int, ray_address: str | None, tracking: Mapping[str, str | None], watch: Callable[[], None]
) -> Activity:
    """Run the study in the store to its end, calling `watch` every second."""
    store.write_activity(activity("running"))
    log_path = store.folder / LOG
    log_path.parent.mkdir(parents=True, exist_ok=True)
    base = tempfile.gettempdir() if len(tempfile.gettempdir()) <= LONGEST_TEMPORARY_FOLDER else "/tmp"
    line, drivers_end = socket.socketpair()
    with (
        line,
        drivers_end,
        tempfile.TemporaryDirectory(prefix="jttm-", dir=base, ignore_cleanup_errors=True) as scratch,
        log_path.open("ab") as log,
    ):
        environment = _cluster_environment() if ray_address else private_environment(Path(scratch))
        with python_child(["-m", "jttm.study.driver.main"], environment, Path(scratch), log, drivers_end) as driver:
            try:
                Orders(str(store), scratch, gpus, ray_address, dict(tracking)).send(line)
                while not _ends_within(driver, WATCH_SECONDS):
                    watch()
            finally:
                # The driver stops when the line closes, which also happens if this process is killed.
                line.shutdown(socket.SHUT_WR)
                _ends_within(driver, STOP_SECONDS)
                if not store.is_local:
                    with suppress(OSError):
                        (store.root / LOG.as_posix()).put(log_path)
        outcome = received_outcome(line)
    watch()

    if outcome is None:
        outcome = activity("failed", f"the driver ended with status {driver.returncode}; see {log_path}")
        with suppress(OSError):  # the store may be what failed
            store.write_activity(outcome)
    if outcome["state"] == "interrupted" and not outcome["error"]:
        raise KeyboardInterrupt
    if outcome["state"] == "failed":
        raise (InputError if outcome["bad_input"] else StudyFailed)(outcome["error"])
    return outcome


def _ends_within(process: subprocess.Popen[bytes], seconds: float) -> bool:
    with suppress(subprocess.TimeoutExpired):
        process.wait(seconds)
    return process.returncode is not None


def _cluster_environment() -> dict[str, str]:
    """No head is started, so HOME can stay: the cluster's token is there."""
    return MLFLOW_CLIENT | RAY_CLIENT | dict(os.environ) | offline.HUB | offline.MLFLOW | offline.RAY | TUNE


def private_environment(scratch: Path) -> dict[str, str]:
    """A private HOME, with the user's caches and credentials.

    Ray probes cloud metadata addresses unless HOME holds a cluster's configuration, and writes a token there.
    """
    from huggingface_hub import constants

    home = scratch / "home"
    home.mkdir()
    (home / "ray_bootstrap_config.yaml").write_text("{}\n")
    places = {
        "HF_HOME": constants.HF_HOME,
        "HF_HUB_CACHE": constants.HF_HUB_CACHE,
        "XDG_CACHE_HOME": cache_home(),
        "PYTHONUSERBASE": site.getuserbase(),
        **{name: os.environ.get(name) or Path.home() / path for name, path in CREDENTIALS.items()},
    }
    inherited = {name: value for name, value in _cluster_environment().items() if name != "RAY_ADDRESS"}
    kept = {name: str(Path(path).absolute()) for name, path in places.items()}
    return inherited | kept | offline.RAY_ON_LOOPBACK | {"HOME": str(home)}
