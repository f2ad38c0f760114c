"""Measure how much of its GPU a run uses, so that the driver can decide whether runs should share one."""

import threading
import time
from contextlib import suppress
from statistics import fmean
from typing import Self

import torch

from jttm.trainables.store.records import GpuUsage

SECONDS_BETWEEN_SAMPLES = 0.1
# A process's first run also starts CUDA and its libraries. Unless it is this long, that makes the GPU look idle.
MIN_SECONDS_OF_A_FIRST_RUN = 120


class GpuMeter:
    """Samples the GPU's utilisation in a thread while its block runs. On a CPU it does nothing."""

    def __init__(self, device: str) -> None:
        self._is_gpu = device == "cuda"
        self._samples: list[float] = []
        self._ended = threading.Event()

    def __enter__(self) -> Self:
        self._is_first_run = not torch.cuda.is_initialized()
        self._started = time.monotonic()
        if self._is_gpu:
            torch.cuda.reset_peak_memory_stats()
            threading.Thread(target=self._sample, daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._ended.set()

    def usage(self) -> GpuUsage | None:
        """Return what the block used, or None if that is not known or not typical."""
        is_typical = not self._is_first_run or time.monotonic() - self._started >= MIN_SECONDS_OF_A_FIRST_RUN
        if not self._samples or not is_typical:
            return None
        free_bytes, _ = torch.cuda.mem_get_info()
        return GpuUsage(
            busy=fmean(self._samples),
            peak_bytes=torch.cuda.max_memory_reserved(),
            available_bytes=free_bytes + torch.cuda.memory_reserved(),
        )

    def _sample(self) -> None:
        with suppress(Exception):  # NVML has error classes of its own, and cannot measure every GPU
            while not self._ended.wait(SECONDS_BETWEEN_SAMPLES):
                self._samples.append(torch.cuda.utilization(0) / 100)
