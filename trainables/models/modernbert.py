"""The packed forward pass of ModernBERT.

It normalises before each block, and has rotary position embeddings, a gated feed-forward block, and attention within
a window in most layers.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from jttm.trainables.data.batch import Batch
from jttm.trainables.models.kernels import dropout, dropout_rate
from jttm.trainables.models.modeling_relu_head import ReluHeadClassifier
from jttm.trainables.models.operations import Operations
from jttm.trainables.models.packed import PackedClassifier


def has_fixed_rotations(config: Any) -> bool:
    """Return whether the rotary embeddings are the default kind. Some others depend on a batch's longest row."""
    return all(config.rope_parameters[kind]["rope_type"] == "default" for kind in config.layer_types)


class ModernBertClassifier(PackedClassifier):
    def encode(self, words: Tensor, batch: Batch, operations: Operations) -> Tensor:
        encoder = self.network.base_model
        config = encoder.config
        heads = config.num_attention_heads
        hidden = inputs = dropout(encoder.embeddings.norm(words), dropout_rate(encoder.embeddings.drop))
        positions = batch.positions[None]
        rotations = {
            kind: [values[0] for values in encoder.rotary_emb(hidden, positions, kind)]
            for kind in sorted(set(config.layer_types))
        }

        def add(update: Tensor, rate: float, to: Tensor, norm: nn.LayerNorm) -> tuple[Tensor, Tensor]:
            return operations.fuse(_add_and_normalise, [update, to], rate, norm.weight, norm.bias, norm.eps)

        # The first layer has no norm before its attention.
        next_norms = [*(layer.attn_norm for layer in encoder.layers[1:]), encoder.final_norm]
        for layer, kind, next_norm in zip(encoder.layers, config.layer_types, next_norms, strict=True):
            [joined] = operations.project(inputs, layer.attn.Wqkv)
            projections = operations.fuse(_split_and_rotate, [joined, *rotations[kind]], heads)
            window = config.sliding_window if kind == "sliding_attention" else None
            rate = dropout_rate(layer.attn.out_drop)  # it is also the rate of the attention weights
            [update] = operations.project(operations.attend(projections, batch, heads, rate, window), layer.attn.Wo)
            hidden, inputs = add(update, rate, hidden, layer.mlp_norm)

            [expanded] = operations.project(inputs, layer.mlp.Wi)
            gated = operations.fuse(_gate, [expanded], layer.mlp.act, dropout_rate(layer.mlp.drop))
            [update] = operations.project(gated, layer.mlp.Wo)
            hidden, inputs = add(update, 0.0, hidden, next_norm)

        if config.classifier_pooling == "cls" or isinstance(self.network, ReluHeadClassifier):
            return inputs.index_select(0, batch.packed_index[:, 0]).float()
        return _mean_of_each_row(inputs.float(), batch)

    def apply_stock_head(self, pooled: Tensor) -> Tensor:
        logits: Tensor = self.network.classifier(self.network.drop(self.network.head(pooled)))
        return logits

    def projections(self) -> list[tuple[nn.Linear, ...]]:
        layers = self.network.base_model.layers
        return [
            (module,) for layer in layers for module in (layer.attn.Wqkv, layer.attn.Wo, layer.mlp.Wi, layer.mlp.Wo)
        ]


def _split_and_rotate(joined: Tensor, cosines: Tensor, sines: Tensor, heads: int) -> list[Tensor]:
    """Return the query, key and value in `joined` [T, 3 * width], with the first two rotated by their positions."""
    query, key, value = joined.unflatten(1, (3, heads, -1)).unbind(1)  # each [T, heads, head width]

    def rotate(vectors: Tensor) -> Tensor:
        first, second = vectors.chunk(2, dim=-1)
        rotated = vectors * cosines[:, None] + torch.cat([-second, first], dim=-1) * sines[:, None]
        return rotated.to(vectors.dtype)

    return [rotate(query).flatten(1), rotate(key).flatten(1), value.flatten(1).contiguous()]


def _gate(expanded: Tensor, activation: Callable[[Tensor], Tensor], rate: float) -> Tensor:
    values, gates = expanded.chunk(2, dim=-1)
    return dropout(activation(values) * gates, rate)


def _add_and_normalise(
    update: Tensor, residual: Tensor, rate: float, weight: Tensor, bias: Tensor | None, epsilon: float
) -> tuple[Tensor, Tensor]:
    """Return the new residual in float32, and its normalised form in the precision of the products."""
    hidden = dropout(update, rate) + residual
    return hidden, functional.layer_norm(hidden, weight.shape, weight, bias, epsilon).to(update.dtype)


def _mean_of_each_row(hidden: Tensor, batch: Batch) -> Tensor:
    """Return the mean of `hidden` [T, width] over each row's real tokens: [B, width]."""
    rows, length = batch.mask.shape
    lengths = batch.mask.sum(1, keepdim=True)
    is_real = torch.arange(len(hidden), device=hidden.device) < lengths.sum()
    row_of_token = torch.where(is_real, batch.grid_index // length, rows)
    sums = hidden.new_zeros(rows + 1, hidden.shape[1]).index_add(0, row_of_token, hidden)
    return sums[:rows] / lengths
