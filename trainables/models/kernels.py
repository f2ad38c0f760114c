"""Linear, dropout and attention operations that are faster on a CPU than torch's defaults.

On a GPU, each of them calls the usual function of `torch.nn.functional`.
"""

from functools import cache
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

MIN_ROWS_FOR_ONEDNN = 128  # oneDNN compiles a kernel per shape, which costs more than it saves on small inputs
MASK_OFFSETS = 2**19  # the number of offsets at which a dropout mask can start


def linear(inputs: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    """Return `functional.linear` of `inputs` [rows, in] as [rows, out], computed by oneDNN where that is faster."""
    is_cpu_float32 = inputs.is_cpu and inputs.dtype == torch.float32 and not torch.is_autocast_enabled("cpu")
    if is_cpu_float32 and len(inputs) >= MIN_ROWS_FOR_ONEDNN and prefers_onednn():
        outputs: Tensor = _OneDnnLinear.apply(inputs, weight, bias)  # type: ignore[no-untyped-call]
        return outputs
    return functional.linear(inputs, weight, bias)


@cache
def prefers_onednn() -> bool:
    """Return whether this is an AMD processor with AVX-512, and torch has oneDNN's linear operator.

    torch multiplies float32 matrices with MKL, which uses AVX-512 only on Intel processors. oneDNN uses it on both.
    """
    capabilities = dict(torch.cpu.get_capabilities()) if hasattr(torch.cpu, "get_capabilities") else {}
    is_amd = "AMD" in capabilities.get("cpu_name", "")
    has_avx512 = torch.backends.cpu.get_cpu_capability() == "AVX512"
    return is_amd and has_avx512 and hasattr(torch.ops.mkldnn, "_linear_pointwise")


def _onednn_linear(inputs: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """Return `inputs @ weight.T + bias`, without autograd."""
    product: Tensor = torch.ops.mkldnn._linear_pointwise(inputs, weight, bias, "none", [], "")
    return product


class _OneDnnLinear(torch.autograd.Function):
    """A linear layer whose forward and backward products all use oneDNN."""

    @staticmethod
    def forward(context: Any, inputs: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        context.save_for_backward(inputs, weight)
        return _onednn_linear(inputs, weight, bias)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, Tensor, Tensor | None]:
        inputs, weight = context.saved_tensors  # [rows, in] and [out, in]
        gradient = gradient.contiguous()  # [rows, out]
        # Both branches give gradient.T @ inputs. A transposed first operand is copied, so the smaller one goes first.
        if gradient.shape[1] <= inputs.shape[1]:
            weight_gradient = _onednn_linear(gradient.T, inputs.T)
        else:
            weight_gradient = _onednn_linear(inputs.T, gradient.T).T
        inputs_gradient = _onednn_linear(gradient, weight.T)
        return inputs_gradient, weight_gradient, gradient.sum(0) if context.needs_input_grad[2] else None


def dropout_rate(module: nn.Module | None) -> float:
    """Return the rate that `module` applies now: 0 in eval mode, and for anything but a dropout module."""
    return module.p if isinstance(module, nn.Dropout) and module.training else 0.0


def dropout(values: Tensor, rate: float) -> Tensor:
    """Apply dropout.

    Drawing a random number per element is slow on a CPU. There, the mask is a slice of one long cached mask, and only
    the slice's offset is drawn, from torch's global generator.
    """
    if not rate:
        return values
    if not values.is_cpu or rate == 1:
        return functional.dropout(values, rate)
    size = values.numel()
    offset = int(torch.randint(MASK_OFFSETS, ()))
    length = 1 << (size + MASK_OFFSETS).bit_length()  # a power of two, so that few masks are cached
    mask = _long_mask(rate, length)[offset : offset + size]
    return values * mask.view(values.shape)


@cache
def _long_mask(rate: float, length: int) -> Tensor:
    """Return a fixed mask [length] whose entries are 0 with probability `rate`, and 1 / (1 - rate) otherwise."""
    kept = np.random.default_rng(0).random(length, np.float32) >= rate
    return torch.from_numpy(kept.astype(np.float32) / np.float32(1 - rate))


def attention(query: Tensor, key: Tensor, value: Tensor, mask: Tensor, rate: float) -> Tensor:
    """Return scaled dot-product attention, with dropout at `rate` on the attention weights.

    `query`, `key`, `value` and the result are [B, heads, L, head width]. `mask` is [B, 1, 1 or L, L], true where a
    query may see a key. For training on a CPU the steps are written out, so that they can use the faster `dropout`.
    """
    if not query.is_cpu or not rate:
        return functional.scaled_dot_product_attention(query, key, value, mask, rate)
    additive_mask = torch.where(mask, 0.0, -torch.inf)
    scores = torch.add(additive_mask, query @ key.mT, alpha=query.shape[-1] ** -0.5)  # [B, heads, L, L]
    return dropout(scores.softmax(-1), rate) @ value
