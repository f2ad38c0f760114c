"""What the speed benchmarks share: the hardware, peak memory, and ratios with their spread."""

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
from jttm.trainables.training.runtime import Runtime


def best_runtime() -> Runtime:
    return Runtime.choose("cuda" if torch.cuda.is_available() else "cpu", "auto")


def hardware() -> str:
    runtime = best_runtime()
    processor = getattr(torch.cpu, "get_capabilities", dict)().get("cpu_name", platform.machine())
    gpu = f"{runtime.device_name}, " if runtime.device.type == "cuda" else ""
    return f"{gpu}{os.cpu_count()} cores of {processor}, torch {torch.__version__}, {runtime.precision}"


def slots() -> int:
    """How many trainings a study runs at once here."""
    return torch.cuda.device_count() or os.cpu_count() or 1


def processes(count: int = 1) -> ProcessPoolExecutor:
    """New ones, so that a peak of memory is one side's own. They share the time of their imports."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["benchmarks.stock", "jttm.trainables.pipeline.pipeline"])
    return ProcessPoolExecutor(count, context)


def now() -> float:
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()
    return time.perf_counter()


def peak_gigabytes() -> float:
    """Of this process: on the GPU if it has used one."""
    if torch.cuda.is_initialized():
        return torch.cuda.max_memory_allocated() / 1e9
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9


@torch.inference_mode()
def matmul_rate(threads: int) -> float:
    """The most operations a second that a large product reaches, through the kernel that training takes."""
    torch.set_num_threads(threads)
    runtime, seconds = best_runtime(), []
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
    """The median, the least and the most."""
    return f"{statistics.median(values):.{digits}f} ({min(values):.{digits}f} to {max(values):.{digits}f})"
