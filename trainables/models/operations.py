"""The operations that a packed forward pass is made of, on the plain path. tuned.py has the faster GPU versions.

Shapes are as in `Batch`: B rows, T packed tokens, L tokens in a padded row. `width` is the hidden size.
"""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import torch
from torch import Tensor, nn

from jttm.trainables.data.batch import Batch
from jttm.trainables.models.families.base import Layer
from jttm.trainables.models.kernels import attention, dropout, dropout_rate, linear

Result = TypeVar("Result")


class Operations:
    """Works on any device and in any precision. Only attention uses the padded [B, L] layout."""

    def begin_forward(self) -> None:
        """Called at the start of each forward pass."""

    def embed(self, table: nn.Embedding, ids: Tensor) -> Tensor:
        vectors: Tensor = table(ids)
        return vectors

    def project(self, inputs: Tensor, *modules: nn.Linear) -> Sequence[Tensor]:
        """Apply each linear module to the same `inputs` [rows, in]."""
        return [linear(inputs, module.weight, module.bias) for module in modules]

    def activate(self, activation: Callable[[Tensor], Tensor], values: Tensor) -> Tensor:
        """Return `activation(values)`, which may overwrite `values`."""
        return activation(values)

    def fuse(self, function: Callable[..., Result], by_token: Sequence[Tensor], *others: Any) -> Result:
        """Return `function(*by_token, *others)`, for a function without matrix products that may be compiled.

        The tensors in `by_token` have one row per token, so their length differs between calls.
        """
        return function(*by_token, *others)

    def attend(
        self, projections: Sequence[Tensor], batch: Batch, heads: int, rate: float, window: int | None = None
    ) -> Tensor:
        """Return self-attention [T, width] from the query, key and value `projections`, each [T, width].

        `rate` is the dropout of the attention weights. With a `window`, a token sees that many tokens on each side.
        """
        rows, length = batch.mask.shape
        mask = batch.mask[:, None, None, :]
        if window is not None and length > window + 1:
            positions = torch.arange(length, device=mask.device)
            distance = (positions[:, None] - positions).abs()
            mask = mask & (distance <= window) | (distance == 0)  # a padding cell must see something too
        query, key, value = (
            _pad(packed, batch).view(rows, length, heads, -1).transpose(1, 2) for packed in projections
        )
        context = attention(query, key, value, mask, rate)  # [B, heads, L, head width]
        return context.transpose(1, 2).reshape(rows * length, -1).index_select(0, batch.grid_index)

    def attend_from_first_token(self, layer: Layer, hidden: Tensor, batch: Batch) -> tuple[Tensor, Tensor]:
        """Return the attention of each row's first token over `hidden` [T, width], and those tokens' hidden states.

        Both are [B, width], or [B + 1, width] if the batch has a filler row.
        """
        padded = _pad(hidden, batch)
        first_token = hidden.index_select(0, batch.packed_index[:, 0])
        return _attend_from_first_token(layer, first_token, padded, batch.mask), first_token


def _pad(packed: Tensor, batch: Batch) -> Tensor:
    """Return `packed` [T, width] in the padded layout [B, L, width]."""
    return packed.index_select(0, batch.packed_index.flatten()).view(*batch.mask.shape, -1)


def _attend_from_first_token(layer: Layer, first_token: Tensor, padded: Tensor, mask: Tensor) -> Tensor:
    """Return the attention of `first_token` [B, width] over `padded` [B, L, width] as [B, width].

    With one query per row, the key and value projections can run once per row instead of once per token. For one
    head with query q, tokens x_i and attention weights a_i:

        score_i = q . (W_k x_i + b_k)       = (W_k^T q) . x_i + q . b_k
        context = sum_i a_i (W_v x_i + b_v) = W_v (sum_i a_i x_i) + (sum_i a_i) b_v

    The term q . b_k is the same for every token, so softmax ignores it and it is left out. After dropout the a_i do
    not sum to 1, so their sum is kept.
    """
    rows, width = first_token.shape
    query = layer.query(first_token).view(rows, layer.heads, -1)  # [B, heads, head width]
    query = query * query.shape[2] ** -0.5
    key_weight = layer.key.weight.view(layer.heads, -1, width)  # [heads, head width, width]
    projected_query = torch.einsum("bhd,hdw->bhw", query, key_weight)  # [B, heads, width]

    scores = (projected_query @ padded.mT).float()  # [B, heads, L]
    scores = scores.masked_fill(~mask[:, None], -torch.inf)
    attention_weights = dropout(scores.softmax(-1), dropout_rate(layer.attention_dropout))

    weighted_tokens = attention_weights @ padded  # [B, heads, width]
    value_weight = layer.value.weight.view(layer.heads, -1, width)
    context = torch.einsum("bhw,hdw->bhd", weighted_tokens, value_weight)  # [B, heads, head width]
    bias = attention_weights.sum(-1, keepdim=True) * layer.value.bias.view(layer.heads, -1)
    return (context + bias).flatten(1)
