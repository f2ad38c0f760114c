"""The environment variables that the driver starts with."""

import os
import site
from pathlib import Path

from jttm.study.driver import offline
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
# Ray would start a worker for each CPU. Tune cannot use them, since its own have another environment.
RAY_HEAD = {"RAY_enable_worker_prestart": "0", "RAY_prestart_worker_first_driver": "0"}
# Credential files in the user's HOME, by the environment variable that overrides each one's path.
CREDENTIALS = {
    "AWS_CONFIG_FILE": ".aws/config",
    "AWS_SHARED_CREDENTIALS_FILE": ".aws/credentials",
    "NETRC": ".netrc",
    "PGPASSFILE": ".pgpass",
}


def cluster_environment() -> dict[str, str]:
    """Return the environment for joining a cluster. It keeps HOME, which holds the cluster's token."""
    return MLFLOW_CLIENT | RAY_CLIENT | dict(os.environ) | offline.HUB | offline.MLFLOW | offline.RAY | TUNE


def private_environment(scratch: Path) -> dict[str, str]:
    """Return the environment for a local Ray: a private HOME, with the user's caches and credentials.

    Ray probes cloud metadata addresses unless HOME holds a cluster's configuration, and writes a token there.
    """
    from huggingface_hub import constants

    home = scratch / "home"
    home.mkdir()
    (home / "ray_bootstrap_config.yaml").write_text("{}\n")
    paths = {
        "HF_HOME": constants.HF_HOME,
        "HF_HUB_CACHE": constants.HF_HUB_CACHE,
        "XDG_CACHE_HOME": cache_home(),
        "PYTHONUSERBASE": site.getuserbase(),
        **{name: os.environ.get(name) or Path.home() / path for name, path in CREDENTIALS.items()},
    }
    inherited = {name: value for name, value in cluster_environment().items() if name != "RAY_ADDRESS"}
    kept = {name: str(Path(path).absolute()) for name, path in paths.items()}
    return inherited | kept | RAY_HEAD | offline.RAY_ON_LOOPBACK | {"HOME": str(home)}
