"""Start the driver, watch it, and end it."""

import os
import site
import subprocess
import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from jttm.study import offline
from jttm.study.processes import python_child
from jttm.trainables.errors import InputError, StudyFailed
from jttm.trainables.records import activity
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
    "TOKENIZERS_PARALLELISM": "false",
}


def run_driver(store: Store, gpus: int, watch: Callable[[], None]) -> None:
    """Run the study in the store to its end, calling `watch` every second."""
    store.write_activity(activity("running"))
    log_path = store.folder / LOG
    log_path.parent.mkdir(exist_ok=True)
    base = tempfile.gettempdir() if len(tempfile.gettempdir()) <= LONGEST_TEMPORARY_FOLDER else "/tmp"
    with (
        tempfile.TemporaryDirectory(prefix="jttm-", dir=base, ignore_cleanup_errors=True) as scratch,
        log_path.open("ab") as log,
        python_child(
            ["-m", "jttm.study.driver.main", str(store.folder), scratch, str(gpus)],
            private_environment(Path(scratch)),
            Path(scratch),
            log,
        ) as driver,
    ):
        try:
            while not _ends_within(driver, WATCH_SECONDS):
                watch()
        finally:
            # The driver stops when its input closes, which also happens if this process is killed.
            assert driver.stdin is not None
            driver.stdin.close()
            _ends_within(driver, STOP_SECONDS)
    watch()

    outcome = store.activity()
    if outcome["state"] == "running":
        outcome = activity("failed", f"the driver ended with status {driver.returncode}; see {log_path}")
        store.write_activity(outcome)
    if outcome["state"] == "interrupted":
        raise KeyboardInterrupt
    if outcome["state"] == "failed":
        raise (InputError if outcome["bad_input"] else StudyFailed)(outcome["error"])


def _ends_within(process: subprocess.Popen[bytes], seconds: float) -> bool:
    with suppress(subprocess.TimeoutExpired):
        process.wait(seconds)
    return process.returncode is not None


def private_environment(scratch: Path) -> dict[str, str]:
    """A private HOME, with the user's caches.

    Ray probes cloud metadata addresses unless HOME holds a cluster's configuration, and writes a token there.
    """
    from huggingface_hub import constants

    home = scratch / "home"
    home.mkdir()
    (home / "ray_bootstrap_config.yaml").write_text("{}\n")
    caches = {
        "HF_HOME": constants.HF_HOME,
        "HF_HUB_CACHE": constants.HF_HUB_CACHE,
        "XDG_CACHE_HOME": os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache",
        "PYTHONUSERBASE": site.getuserbase(),
    }
    inherited = {name: value for name, value in os.environ.items() if name != "RAY_ADDRESS"}
    kept = {name: str(Path(path).absolute()) for name, path in caches.items()}
    return inherited | kept | offline.HUB | offline.MLFLOW | offline.RAY | TUNE | {"HOME": str(home)}
