"""The device and numerical precision of a run."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Self

import torch
from numpy.typing import NDArray
from torch.nn.attention import SDPBackend, sdpa_kernel

from jttm.trainables.errors import InputError

_HALF_TYPES = {"bf16": torch.bfloat16, "fp16": torch.float16}
# From compute capability 9 torch prefers cuDNN's attention, which builds a plan for each shape in each thread.
# Batches have many shapes, and each trial has a new thread.
_ATTENTION_WITHOUT_CUDNN = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]


@dataclass(frozen=True)
class Runtime:
    """A device, and the precision that forward passes use on it."""

    device: torch.device
    precision: str  # "fp32", "bf16" or "fp16"
    allows_tuning: bool = True  # `resources.tuned`

    @classmethod
    def choose(cls, device_name: str, precision: str, allows_tuning: bool = True) -> Self:
        """Return the runtime for a `precision` setting. Resolve "auto", and on a CPU use fp32 instead of fp16.

        Raise InputError if torch has no kernels for the GPU.
        """
        device = torch.device(device_name)
        if device.type == "cuda" and (problem := missing_kernels(device)):
            raise InputError(f"this machine {problem}")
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

    @contextmanager
    def autocast(self) -> Iterator[None]:
        """Run a forward pass in this precision."""
        if self.precision == "fp32":
            yield
            return
        # A CUDA graph cannot use the cache of cast weights.
        casting = torch.autocast(self.device.type, self.dtype, cache_enabled=self.device.type != "cuda")
        with casting, sdpa_kernel(_ATTENTION_WITHOUT_CUDNN):
            yield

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


def missing_kernels(device: torch.device) -> str | None:
    """Return which torch to install if this one has no kernels for the GPU. It calls CUDA available even then."""
    found = re.findall(r"(sm|compute)_(\d+)(\d)", " ".join(torch.cuda.get_arch_list()))
    builds = [(kind, (int(major), int(minor))) for kind, major, minor in found]
    if not builds:  # This torch is for ROCm, whose architectures have other names.
        return None
    capability = torch.cuda.get_device_capability(device)
    # Machine code (sm) runs on later GPUs of its major version. The driver compiles PTX (compute) for any later GPU.
    if any(built <= capability and (kind == "compute" or built[0] == capability[0]) for kind, built in builds):
        return None
    advice = "install a later torch, built for a later CUDA"
    if capability < min(built for _, built in builds):
        advice = (
            f"install its build for CUDA 12.6, with `pip install --force-reinstall "
            f"torch=={torch.__version__.partition('+')[0]} --index-url https://download.pytorch.org/whl/cu126`"
        )
    return (
        f"has a {torch.cuda.get_device_name(device)} (compute capability {capability[0]}.{capability[1]}), for which "
        f"torch {torch.__version__} has no kernels; {advice}, or hide the GPU with CUDA_VISIBLE_DEVICES="
    )


def _fastest_gpu_precision(device: torch.device) -> str:
    """Return the precision for "auto". Tensor cores support fp16 from compute capability 7, and bf16 from 8."""
    major, _ = torch.cuda.get_device_capability(device)
    if major >= 8:
        return "bf16"
    if major == 7:
        return "fp16"
    return "fp32"
