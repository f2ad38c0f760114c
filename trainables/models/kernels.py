"""The steps of a transformer for which torch's own choice is slow on a CPU."""

from functools import cache
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

FEWEST_ROWS_FOR_ONEDNN = 128  # it compiles a kernel for each shape, which small products do not repay
MASK_OFFSETS = 2**19


def linear(inputs: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    """Of [rows, width]."""
    is_plain = inputs.is_cpu and inputs.dtype == torch.float32 and not torch.is_autocast_enabled("cpu")
    if is_plain and len(inputs) >= FEWEST_ROWS_FOR_ONEDNN and prefers_onednn():
        outputs: Tensor = _OneDnnLinear.apply(inputs, weight, bias)  # type: ignore[no-untyped-call]
        return outputs
    return functional.linear(inputs, weight, bias)


@cache
def prefers_onednn() -> bool:
    """torch multiplies float32 with MKL, which uses AVX-512 on Intel's processors alone. oneDNN does on AMD's too."""
    described: dict[str, Any] = getattr(torch.cpu, "get_capabilities", dict)()
    is_amd_with_avx512 = "AMD" in described.get("cpu_name", "") and torch.backends.cpu.get_cpu_capability() == "AVX512"
    return is_amd_with_avx512 and hasattr(torch.ops.mkldnn, "_linear_pointwise")


def _onednn(inputs: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    product: Tensor = torch.ops.mkldnn._linear_pointwise(inputs, weight, bias, "none", [], "")
    return product


class _OneDnnLinear(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, inputs: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        context.save_for_backward(inputs, weight)
        return _onednn(inputs, weight, bias)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        (inputs, weight), gradient = context.saved_tensors, gradient.contiguous()
        # The first operand is copied to transpose it, so that is the narrower one.
        is_narrower = gradient.shape[1] <= inputs.shape[1]
        of_weight = _onednn(gradient.T, inputs.T) if is_narrower else _onednn(inputs.T, gradient.T).T
        return _onednn(gradient, weight.T), of_weight, gradient.sum(0)


def dropout(values: Tensor, module: nn.Dropout | None) -> Tensor:
    """On a CPU a mask is a stretch of one long random sequence, from a random place: drawing each anew is slow."""
    if module is None or not module.training or not module.p:
        return values
    if not values.is_cpu or module.p == 1:
        return functional.dropout(values, module.p)
    size, offset = values.numel(), int(torch.randint(MASK_OFFSETS, ()))
    sequence = _mask_sequence(module.p, 1 << (size + MASK_OFFSETS).bit_length())
    return values * sequence[offset : offset + size].view(values.shape)


@cache
def _mask_sequence(rate: float, length: int) -> Tensor:
    kept = np.random.default_rng(0).random(length, np.float32) >= rate
    return torch.from_numpy(kept.astype(np.float32) / np.float32(1 - rate))


def attention(query: Tensor, key: Tensor, value: Tensor, mask: Tensor, module: nn.Dropout) -> Tensor:
    """Of [B, heads, L, head width], with a mask of [B, L] that is true at real tokens."""
    rate, mask = module.p if module.training else 0.0, mask[:, None, None, :]
    if not query.is_cpu or not rate:
        return functional.scaled_dot_product_attention(query, key, value, mask, rate)
    scores = torch.add(torch.where(mask, 0.0, -torch.inf), query @ key.mT, alpha=query.shape[-1] ** -0.5)
    return dropout(scores.softmax(-1), module) @ value
