"""Ray: a study's own on this machine, or a cluster that is there already."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import ray

from jttm.trainables.errors import InputError, brief
from jttm.trainables.store.store import Store

# Results travel as files. Left to itself, the object store would claim 30% of the memory.
OBJECT_STORE_BYTES = 100 * 2**20


def start_ray_early(store: Store, scratch: Path, gpus: int) -> None:
    """While the command tries the model and tokenises. A finished study is unlikely to need it."""
    try:
        if not store.exists() or store.activity()["state"] != "finished":
            _start_ray(scratch, gpus)
    except Exception:  # `local_ray` tries again, once there is a folder to report to
        ray.shutdown()


def _start_ray(scratch: Path, gpus: int) -> None:
    """`gpus` is the number that torch can use; Ray's own count would include those it cannot."""
    ray.init(
        address="local",
        num_gpus=gpus,
        include_dashboard=False,
        object_store_memory=OBJECT_STORE_BYTES,
        _temp_dir=str(scratch),
    )


@contextmanager
def local_ray(scratch: Path, gpus: int, keep_logs_in: Path) -> Iterator[None]:
    try:
        if not ray.is_initialized():
            _start_ray(scratch, gpus)
        yield
    except Exception:
        with suppress(OSError):
            shutil.copytree(scratch / "session_latest" / "logs", keep_logs_in / "ray", dirs_exist_ok=True)
        raise
    finally:
        ray.shutdown()


@contextmanager
def cluster_ray(address: str) -> Iterator[None]:
    try:
        ray.init(address=address)
    except Exception as error:  # Ray has a different class for each cause
        raise InputError(
            f"cannot join the Ray cluster at {address} ({brief(error)}); "
            "run jttm on one of its nodes, with the cluster's token, Ray version and Python version"
        ) from error
    try:
        yield
    finally:
        ray.shutdown()
