"""The operations of a packed forward pass for prediction on a CPU in float32. They have no gradients and no dropout."""

from collections.abc import Callable, Sequence
from functools import cache

import torch
from torch import Tensor, nn
from torch.nn import functional

from jttm.trainables.data.batch import Batch
from jttm.trainables.models.operations import Operations

# Reordering the weights takes as long as it saves on about this many tokens.
MIN_TOKENS_FOR_REORDERING = 2048


@cache
def can_reorder_weights() -> bool:
    """Return whether this is an x86 processor, and torch has the oneDNN operators, which are not public."""
    has_operators = all(hasattr(torch.ops.mkldnn, name) for name in ("_reorder_linear_weight", "_linear_pointwise"))
    return has_operators and torch.backends.cpu.get_cpu_capability() in ("AVX2", "AVX512")


class CpuPredictionOperations(Operations):
    """Serves one pass over `token_count` tokens. It keeps copies of the weights, which must not change meanwhile."""

    def __init__(self, token_count: int) -> None:
        self._reorders = token_count >= MIN_TOKENS_FOR_REORDERING and can_reorder_weights()
        self._reordered: dict[tuple[nn.Linear, ...], tuple[Tensor, Tensor | None]] = {}

    def project(self, inputs: Tensor, *modules: nn.Linear) -> Sequence[Tensor]:
        """Apply the modules as one product, with weights that were put in oneDNN's layout once, not in every call."""
        if not self._reorders:
            return super().project(inputs, *modules)
        if modules not in self._reordered:
            weight = torch.cat([module.weight for module in modules])
            bias = None if modules[0].bias is None else torch.cat([module.bias for module in modules])
            self._reordered[modules] = torch.ops.mkldnn._reorder_linear_weight(weight, len(inputs)), bias
        outputs: Tensor = torch.ops.mkldnn._linear_pointwise(inputs, *self._reordered[modules], "none", [], "")
        return outputs.chunk(len(modules), dim=1)

    def activate(self, activation: Callable[[Tensor], Tensor], values: Tensor) -> Tensor:
        """Apply transformers' usual GELU in place. These are a layer's largest tensors, and new memory is slow."""
        is_gelu = getattr(activation, "act", None) is functional.gelu
        activated: Tensor = torch.ops.aten.gelu_(values) if is_gelu else activation(values)
        return activated

    def attend(
        self, projections: Sequence[Tensor], batch: Batch, heads: int, rate: float, window: int | None = None
    ) -> Tensor:
        """Attend within each run of rows of one length. Such rows need no padding, no mask and no copy."""
        if window is not None and batch.mask.shape[1] > window + 1:
            return super().attend(projections, batch, heads, rate, window)
        by_head = [packed.unflatten(1, (heads, -1)) for packed in projections]  # each [T, heads, head width]
        context = by_head[0].new_empty(by_head[0].shape)
        lengths, counts = batch.mask.sum(1).unique_consecutive(return_counts=True)
        start = 0
        for length, count in zip(lengths.tolist(), counts.tolist(), strict=True):
            end = start + count * length
            query, key, value, output = (
                each[start:end].unflatten(0, (count, length)).transpose(1, 2) for each in (*by_head, context)
            )
            output.copy_(functional.scaled_dot_product_attention(query, key, value))
            start = end
        context[start:] = 0  # Nothing reads the filler tokens.
        return torch.flatten(context, 1)
