"""Start Ray on this machine, or join an existing cluster."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Any
from unittest.mock import patch

import ray
from ray._private.utils import get_num_cpus

from jttm.study.driver.environment import private_home
from jttm.study.driver.messages import DriverConfig
from jttm.trainables.errors import InputError, summarise_error
from jttm.trainables.training.hardware import allotted_cpus

# Results are passed as files, so the object store can be small. By default it takes 30% of the memory.
OBJECT_STORE_BYTES = 100 * 2**20
# Ray opens its folder to all users, so that folder lies inside the scratch folder, which only its owner can enter.
RAY_FOLDER = "ray"


def start_local_ray(scratch: Path, config: DriverConfig) -> None:
    with private_home(scratch), nullcontext() if config.dashboard else _without_dashboard_processes():
        ray.init(
            address="local",
            num_cpus=min(allotted_cpus(), int(get_num_cpus())),  # Ray knows only a container's limit
            num_gpus=config.gpus,  # Ray would also count those that torch cannot use
            include_dashboard=config.dashboard,
            dashboard_host="127.0.0.1",
            object_store_memory=OBJECT_STORE_BYTES,
            _temp_dir=str(scratch / RAY_FOLDER),
        )


@contextmanager
def _without_dashboard_processes() -> Iterator[None]:
    """Leave out the processes for usage statistics and `ray status`. `ray.init` waits for them, and has no switch."""
    with (
        patch("ray._private.services.start_api_server", return_value=(None, None)),
        patch("ray._private.node.Node.start_monitor"),
    ):
        yield


@contextmanager
def local_ray(scratch: Path, config: DriverConfig, keep_logs_in: Path) -> Iterator[None]:
    """Run a local Ray. After an error, copy its logs to `keep_logs_in`."""
    try:
        if not ray.is_initialized():
            start_local_ray(scratch, config)
        yield
    except Exception:
        with suppress(OSError):
            shutil.copytree(scratch / RAY_FOLDER / "session_latest" / "logs", keep_logs_in / "ray", dirs_exist_ok=True)
        raise
    finally:
        ray.shutdown()


def dashboard_url() -> str | None:
    """Return the HOST:PORT of the connected Ray's dashboard, if it has one."""
    node: Any = ray._private.worker.global_worker.node  # Ray's public way needs the result of `ray.init`
    return node.address_info["webui_url"] or None


@contextmanager
def cluster_ray(address: str) -> Iterator[None]:
    try:
        ray.init(address=address)
    except Exception as error:  # Ray has a different class for each cause
        raise InputError(
            f"cannot join the Ray cluster at {address} ({summarise_error(error)}); "
            "run jttm on one of its nodes, with the cluster's token, Ray version and Python version"
        ) from error
    try:
        yield
    finally:
        ray.shutdown()
