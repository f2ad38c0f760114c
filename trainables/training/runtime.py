"""Where a training runs, and in which precision."""

from dataclasses import dataclass
from typing import Any, Self

import torch
from numpy.typing import NDArray

_HALF_TYPES = {"bf16": torch.bfloat16, "fp16": torch.float16}


@dataclass(frozen=True)
class Runtime:
    device: torch.device
    precision: str

    @classmethod
    def choose(cls, device_name: str, precision: str) -> Self:
        device = torch.device(device_name)
        if device.type == "cuda" and precision == "auto":
            # Tensor cores came with compute capability 7, and took up bf16 with 8.
            major = torch.cuda.get_device_capability(device)[0]
            precision = "bf16" if major >= 8 else "fp16" if major == 7 else "fp32"
        elif device.type == "cpu" and precision != "bf16":
            # Most CPUs emulate half precision, slowly. Who has one with bf16 units can ask for it.
            precision = "fp32"
        return cls(device, precision)

    @property
    def device_name(self) -> str:
        return torch.cuda.get_device_name(self.device) if self.device.type == "cuda" else "cpu"

    def autocast(self) -> torch.autocast:
        return torch.autocast(self.device.type, _HALF_TYPES.get(self.precision), enabled=self.precision != "fp32")

    def tensor(self, array: NDArray[Any]) -> torch.Tensor:
        tensor = torch.from_numpy(array if array.flags.writeable else array.copy())
        if self.device.type == "cuda":
            return tensor.pin_memory().to(self.device, non_blocking=True)
        return tensor.to(self.device)
