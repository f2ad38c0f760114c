"""Choose how many runs share a GPU, from what runs that had one to themselves used of it.

Processes take turns on a GPU. So sharing speeds up no training step: it fills the time in which a run loads, stores,
or waits for Python.
"""

import math
from collections.abc import Sequence
from statistics import fmean

from jttm.study.scheduler.slots import Node, Slots
from jttm.trainables.store.records import GpuUsage

MAX_RUNS_PER_GPU = 4  # More runs at once would leave TPE too few results to learn from.
BUSY_ENOUGH = 0.85
MEMORY_MARGIN = 1.2
CUDA_CONTEXT_BYTES = 1e9  # A process holds this much on the GPU besides its tensors.
HOST_BYTES_PER_RUN = 4e9
SECONDS_TO_START_WORKERS = 30.0  # A worker cannot change its share of a GPU, so sharing needs new ones.


def busy_share(usages: Sequence[GpuUsage]) -> float:
    return max(0.01, fmean(usage["busy"] for usage in usages))


def speed_up(usages: Sequence[GpuUsage], runs: int) -> float:
    """Return the expected throughput of `runs` runs on one GPU, relative to one run's."""
    busy = busy_share(usages)
    return (1 - (1 - busy) ** runs) / busy  # The GPU is idle when all of them happen to be.


def runs_per_gpu(
    usages: Sequence[GpuUsage], slots: Slots, nodes: Sequence[Node], runs_left: int, seconds_left: float
) -> int:
    """Return the fewest runs that keep a GPU busy, as far as they fit and the time saved repays starting them."""
    gpu_nodes = [node for node in nodes if node.get("GPU")]
    gpus = sum(node["GPU"] for node in gpu_nodes)
    run_bytes = MEMORY_MARGIN * max(usage["peak_bytes"] for usage in usages) + CUDA_CONTEXT_BYTES
    # Ray fills one GPU before the next. With fewer runs than slots, sharing would leave whole GPUs idle.
    limits = [
        MAX_RUNS_PER_GPU,
        min(usage["available_bytes"] for usage in usages) / run_bytes,
        min(runs_left, slots.limit or runs_left) / max(1, gpus),
        *(node.get("CPU", 0) / slots.cpus / node["GPU"] for node in gpu_nodes),
        *(node.get("memory", math.inf) / HOST_BYTES_PER_RUN / node["GPU"] for node in gpu_nodes),
    ]
    runs = 1
    while runs + 1 <= min(limits) and busy_share(usages) * speed_up(usages, runs) < BUSY_ENOUGH:
        runs += 1
    seconds_saved = seconds_left * (1 - 1 / speed_up(usages, runs))
    return runs if seconds_saved > SECONDS_TO_START_WORKERS else 1
