"""The device and numerical precision of a run."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from typing import Any, Self

import torch
from numpy.typing import NDArray

_HALF_TYPES = {"bf16": torch.bfloat16, "fp16": torch.float16}


@dataclass(frozen=True)
class Runtime:
    """A device, and the precision that forward passes use on it."""

    device: torch.device
    precision: str  # "fp32", "bf16" or "fp16"
    allows_tuning: bool = True  # `resources.tuned`

    @classmethod
    def choose(cls, device_name: str, precision: str, allows_tuning: bool = True) -> Self:
        """Return the runtime for a `precision` setting. Resolve "auto", and on a CPU use fp32 instead of fp16."""
        device = torch.device(device_name)
        if device.type == "cuda" and precision == "auto":
            precision = _fastest_gpu_precision(device)
        elif device.type == "cpu" and precision != "bf16":
            # Most CPUs emulate half precision slowly. Users whose CPU supports bf16 can set it explicitly.
            precision = "fp32"
        return cls(device, precision, allows_tuning)

    @property
    def device_name(self) -> str:
        return torch.cuda.get_device_name(self.device) if self.device.type == "cuda" else "cpu"

    @property
    def dtype(self) -> torch.dtype:
        """The type of the matrix products."""
        return _HALF_TYPES.get(self.precision, torch.float32)

    def autocast(self) -> AbstractContextManager[object]:
        if self.precision == "fp32":
            return nullcontext()
        # A CUDA graph cannot use the cache of cast weights.
        return torch.autocast(self.device.type, self.dtype, cache_enabled=self.device.type != "cuda")

    def tensor(self, array: NDArray[Any]) -> torch.Tensor:
        """Return `array` on the device. A copy to a GPU does not block, and a CPU tensor may share its memory."""
        tensor = torch.from_numpy(array if array.flags.writeable else array.copy())
        if self.device.type == "cuda":
            return tensor.pin_memory().to(self.device, non_blocking=True)
        return tensor.to(self.device)


@contextmanager
def limited_threads(count: int) -> Iterator[None]:
    """Let torch use this many threads on the CPU, and restore the caller's number afterwards."""
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)


def _fastest_gpu_precision(device: torch.device) -> str:
    """Return the precision for "auto". Tensor cores support fp16 from compute capability 7, and bf16 from 8."""
    major, _ = torch.cuda.get_device_capability(device)
    if major >= 8:
        return "bf16"
    if major == 7:
        return "fp16"
    return "fp32"
