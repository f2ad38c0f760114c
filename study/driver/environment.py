"""The environment variables that the driver starts with."""

import os
import site
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from jttm.study import offline
from jttm.trainables.store.files import cache_home

TUNE = {
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
    "TUNE_GLOBAL_CHECKPOINT_S": "1000000000",  # the study folder holds all state
    "TUNE_MAX_PENDING_TRIALS_PG": "1000000",  # the dispatcher sets the limit, which changes with the cluster
    "TOKENIZERS_PARALLELISM": "false",
}
# MLflow's own retries would hold a call for minutes, and could create a run twice. jttm retries instead.
MLFLOW_CLIENT = {
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "0",
    "MLFLOW_HTTP_REQUEST_TIMEOUT": "15",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
}
RAY_CLIENT = {"RAY_NUM_REDIS_GET_RETRIES": "3"}  # two minutes for a head that does not answer, not fourteen
# Ray would start a worker for each CPU, however few the study needs.
RAY_HEAD = {"RAY_enable_worker_prestart": "0", "RAY_prestart_worker_first_driver": "0"}
CREDENTIAL_PATHS = ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "NETRC", "PGPASSFILE")
USER_HOME = "JTTM_USER_HOME"
PRIVATE_HOME = "home"


def cluster_environment() -> dict[str, str]:
    """Return the environment for joining a cluster."""
    defaults = MLFLOW_CLIENT | RAY_CLIENT | {"MPLCONFIGDIR": str(cache_home() / "matplotlib")}
    return defaults | dict(os.environ) | offline.HUB | offline.MLFLOW | offline.RAY | TUNE


def local_environment() -> dict[str, str]:
    """Return the environment for a local Ray. Its paths are absolute, because the driver runs in another folder."""
    from huggingface_hub import constants

    paths: dict[str, str | Path] = {
        "HF_HOME": constants.HF_HOME,
        "HF_HUB_CACHE": constants.HF_HUB_CACHE,
        "XDG_CACHE_HOME": cache_home(),
        "PYTHONUSERBASE": site.getuserbase(),
        USER_HOME: Path.home(),
        **{name: os.environ[name] for name in CREDENTIAL_PATHS if os.environ.get(name)},
    }
    inherited = {name: value for name, value in cluster_environment().items() if name != "RAY_ADDRESS"}
    absolute = {name: str(Path(path).absolute()) for name, path in paths.items()}
    return inherited | absolute | RAY_HEAD | offline.RAY_ON_LOOPBACK


@contextmanager
def private_home(scratch: Path) -> Iterator[None]:
    """Give the processes that start within the block another HOME. Workers then call `restore_home`.

    Ray probes cloud metadata addresses unless HOME holds a cluster's configuration, and it writes a token there.
    """
    home = scratch / PRIVATE_HOME
    home.mkdir(exist_ok=True)
    (home / "ray_bootstrap_config.yaml").write_text("{}\n")
    os.environ["HOME"] = str(home)
    try:
        yield
    finally:
        restore_home()


def restore_home() -> None:
    if USER_HOME in os.environ:
        os.environ["HOME"] = os.environ[USER_HOME]
