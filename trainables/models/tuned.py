"""The operations of the tuned path, for fp16 or bf16 on a GPU of compute capability 8 or more."""

from collections.abc import Callable, Iterable, Sequence
from functools import cache
from typing import Any

import torch
from torch import Tensor, nn

from jttm.trainables.data.batch import TOKEN_MULTIPLE, Batch
from jttm.trainables.models.families.base import Layer
from jttm.trainables.models.half_weights import HalfWeights
from jttm.trainables.models.kernels import dropout_rate
from jttm.trainables.models.operations import Operations, Result

_flash_attention = torch.ops.aten._flash_attention_forward  # its public wrapper, `varlen_attn`, has no dropout


class TunedOperations(Operations):
    """Attention runs on the packed rows, and modules that share an input run as one matrix product.

    `projections` lists the modules of each `project` call. With `is_compiled`, `fuse` uses `torch.compile`.
    """

    def __init__(self, projections: Iterable[tuple[nn.Linear, ...]], dtype: torch.dtype, is_compiled: bool) -> None:
        self.weights = HalfWeights(projections, dtype)
        self.is_compiled = is_compiled

    def begin_forward(self) -> None:
        self.weights.refresh()

    def embed(self, table: nn.Embedding, ids: Tensor) -> Tensor:
        # The backward pass of index_select is faster than nn.Embedding's, which takes repeated ids one after another.
        vectors = table.weight.index_select(0, ids)
        if table.padding_idx is None:
            return vectors
        return torch.where((ids == table.padding_idx)[:, None], vectors.detach(), vectors)

    def project(self, inputs: Tensor, *modules: nn.Linear) -> Sequence[Tensor]:
        outputs = self.weights.apply(inputs, modules)
        return outputs.chunk(len(modules), dim=1) if len(modules) > 1 else [outputs]

    def fuse(self, function: Callable[..., Result], by_token: Sequence[Tensor], *others: Any) -> Result:
        if not self.is_compiled:
            return function(*by_token, *others)
        for tensor in by_token:
            torch._dynamo.maybe_mark_dynamic(tensor, 0)
        result: Result = compiled(function)(*by_token, *others)
        return result

    def attend(
        self, projections: Sequence[Tensor], batch: Batch, heads: int, rate: float, window: int | None = None
    ) -> Tensor:
        assert batch.row_offsets is not None
        return _attend(projections, batch.row_offsets, _longest_row(batch), batch, heads, rate, window)

    def attend_from_first_token(self, layer: Layer, hidden: Tensor, batch: Batch) -> tuple[Tensor, Tensor]:
        assert batch.row_offsets is not None
        first_token = hidden.index_select(0, batch.row_offsets[:-1])
        projections = [*self.project(first_token, layer.query), *self.project(hidden, layer.key, layer.value)]
        query_offsets = torch.arange(len(batch.row_offsets), dtype=torch.int32, device=hidden.device)
        rate = dropout_rate(layer.attention_dropout)
        return _attend(projections, query_offsets, 1, batch, layer.heads, rate, None), first_token


@cache
def compiled(function: Callable[..., Any]) -> Callable[..., Any]:
    # The kernels are few and small. A pool of compiler processes would take longer to start.
    return torch.compile(function, dynamic=False, options={"compile_threads": 1})


def _longest_row(batch: Batch) -> int:
    return max(batch.mask.shape[1], TOKEN_MULTIPLE)  # the filler row counts too


def _attend(
    projections: Sequence[Tensor],
    query_offsets: Tensor,
    longest_query: int,
    batch: Batch,
    heads: int,
    rate: float,
    window: int | None,
) -> Tensor:
    """Call torch's FlashAttention kernel on packed rows."""
    query, key, value = (packed.unflatten(1, (heads, -1)) for packed in projections)
    context: Tensor = _flash_attention(
        query,
        key,
        value,
        query_offsets,
        batch.row_offsets,
        longest_query,
        _longest_row(batch),
        dropout_p=rate,
        is_causal=False,
        return_debug_mask=False,
        window_size_left=window,
        window_size_right=window,
    )[0]
    return context.flatten(1)
