"""Helpers for the speed benchmarks: describe the hardware, and measure time and peak memory."""

import multiprocessing
import os
import platform
import resource
import statistics
import time
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor

import torch

from jttm.trainables.models.kernels import linear
from jttm.trainables.runtime import Runtime


def best_runtime() -> Runtime:
    return Runtime.choose("cuda" if torch.cuda.is_available() else "cpu", "auto")


def hardware() -> str:
    runtime = best_runtime()
    processor = getattr(torch.cpu, "get_capabilities", dict)().get("cpu_name", platform.machine())
    gpu = f"{runtime.device_name}, " if runtime.device.type == "cuda" else ""
    return f"{gpu}{os.cpu_count()} cores of {processor}, torch {torch.__version__}, {runtime.precision}"


def slots() -> int:
    """Return how many runs a study trains at once on this machine."""
    return torch.cuda.device_count() or os.cpu_count() or 1


def processes(count: int = 1) -> ProcessPoolExecutor:
    """Return a pool of new processes, so that each peak of memory is separate. Slow imports are done only once."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["benchmarks.stock", "jttm.trainables.pipeline.pipeline"])
    return ProcessPoolExecutor(count, context)


def now() -> float:
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()
    return time.perf_counter()


def peak_gigabytes() -> float:
    """Return this process's peak memory: on the GPU if it has used one, and otherwise in RAM."""
    if torch.cuda.is_initialized():
        return torch.cuda.max_memory_allocated() / 1e9
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9


@torch.inference_mode()
def matmul_rate(threads: int) -> float:
    """Return the peak FLOP/s of a large matrix product, with the kernel that training uses."""
    torch.set_num_threads(threads)
    runtime = best_runtime()
    seconds = []
    size = 8192 if runtime.device.type == "cuda" else 2048
    matrix = torch.randn(size, size, device=runtime.device)
    with runtime.autocast():
        matrix = linear(matrix, matrix, matrix[0])  # in the precision of training from here on
        for _ in range(8):
            started = now()
            linear(matrix, matrix, matrix[0])
            seconds.append(now() - started)
    return 2 * size**3 / min(seconds)


def spread(values: Sequence[float], digits: int = 1) -> str:
    """Format the median, with the minimum and maximum in brackets."""
    return f"{statistics.median(values):.{digits}f} ({min(values):.{digits}f} to {max(values):.{digits}f})"
