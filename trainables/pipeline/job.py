"""Run one of the driver's jobs on a worker."""

import gc
import socket
import traceback

import torch

from jttm.trainables.errors import Diverged, InputError, Unreachable, disk_trouble, summarise_error
from jttm.trainables.methods.hooks import is_out_of_memory
from jttm.trainables.pipeline.pipeline import Pipeline
from jttm.trainables.pipeline.planning import RunSpec
from jttm.trainables.store.records import Failure
from jttm.trainables.store.store import Store
from jttm.trainables.training.callback import Callback
from jttm.trainables.training.gpu_meter import GpuMeter

CUDA_MEMORY_ERRORS = ("CUDA error: out of memory", "CUBLAS_STATUS_ALLOC_FAILED")


def claim_device(cpus: float, has_gpu: bool) -> str:
    """Use as many threads as the trial has CPUs, and return the trial's device."""
    gc.collect()  # A reused process may still hold the previous trial's model.
    torch.cuda.empty_cache()  # Other trials may share the GPU.
    torch.set_num_threads(max(1, int(cpus)))
    return "cuda" if has_gpu and torch.cuda.is_available() else "cpu"


def do_job(store: Store, spec: RunSpec, device: str = "cpu", callback: Callback | None = None) -> Failure | None:
    """Do the run, and store its results.

    An error is returned, not raised, so that the driver can tell it from a worker crash.
    """
    try:
        pipeline = Pipeline(store, device, callback)
        with GpuMeter(device) as meter:
            pipeline.do(spec)
        if usage := meter.usage():
            pipeline.callback.gpu_usage(usage)
    except Diverged as error:
        return Failure(message=str(error), repeatable=True)
    except Exception as error:
        traceback.print_exc()
        return _describe_failure(error)
    return None


def _describe_failure(error: Exception) -> Failure:
    message = disk_trouble(error)
    if message is None and isinstance(error, InputError | Unreachable):
        message = str(error)
    if message is not None:  # Every other trial would fail in the same way.
        return Failure(message=f"{message} (seen on {socket.gethostname()})", repeatable=False, stops_study=True)
    # CUDA and cuBLAS report their own failed allocations, such as that of a new process on a full GPU.
    if isinstance(error, torch.OutOfMemoryError) or any(words in str(error) for words in CUDA_MEMORY_ERRORS):
        advice = "the GPU is out of memory; lower model.max_length, or choose a smaller model"
        return Failure(message=f"{advice}: {summarise_error(error)}", repeatable=False, lacked_gpu_memory=True)
    if is_out_of_memory(error):
        advice = "out of memory; lower training.batch_size, or raise resources so that fewer trials share a node"
        return Failure(message=f"{advice}: {summarise_error(error)}", repeatable=False)
    return Failure(message=summarise_error(error), repeatable=False)
