"""One of the driver's jobs, as a worker does it."""

import gc
import socket
import traceback
from collections.abc import Mapping
from typing import Any

import torch

from jttm.trainables.errors import Diverged, InputError, Unreachable, brief, disk_trouble
from jttm.trainables.pipeline.pipeline import Pipeline
from jttm.trainables.store.records import Failure
from jttm.trainables.store.store import Store
from jttm.trainables.training.callback import Callback


def claim_device(cpus: float, has_gpu: bool) -> str:
    """Use as many threads as the trial has CPUs, and return its device."""
    gc.collect()  # a reused process may still hold the last trial's model
    torch.set_num_threads(max(1, int(cpus)))
    return "cuda" if has_gpu and torch.cuda.is_available() else "cpu"


def do_job(
    store: Store, order: Mapping[str, Any], device: str = "cpu", callback: Callback | None = None
) -> Failure | None:
    """Results go to the store. An error comes back as data, so that the driver can tell it from a dead worker."""
    try:
        pipeline = Pipeline(store, store.study_config(), device, callback)
        if order["method"] is None:
            pipeline.stage1(order["seed"], pipeline.study_config.stage1.epochs)
        elif order["encoder_only"]:
            pipeline.encoder(order["method"], order["params"], order["seed"], order["confirm"])
        else:
            pipeline.run(order["method"], order["params"], order["seed"], order["confirm"], True, order["check_at"])
    except Diverged as error:
        return Failure(message=str(error), repeatable=True)
    except Exception as error:
        traceback.print_exc()
        if trouble := disk_trouble(error) or (str(error) if isinstance(error, InputError | Unreachable) else None):
            return Failure(message=f"{trouble} (seen on {socket.gethostname()})", repeatable=False, stops_study=True)
        is_memory = isinstance(error, MemoryError | torch.OutOfMemoryError) or "allocate memory" in str(error)
        advice = "out of memory; lower training.batch_size, or raise resources so that fewer trials share a node: "
        return Failure(message=(advice if is_memory else "") + brief(error), repeatable=False)
    return None
