"""The fast path: transformers' weights, applied to real tokens only."""

from typing import Any

import torch
from torch import Tensor, nn

from jttm.trainables.data.batch import Batch
from jttm.trainables.models.classifier import Classifier
from jttm.trainables.models.families.base import Family, Layer
from jttm.trainables.models.kernels import attention, dropout, linear
from jttm.trainables.models.modeling_relu_head import ReluHeadClassifier


class PackedClassifier(Classifier):
    """Rows lie end to end, so embeddings, linear layers, norms and dropout never see padding.

    Only attention lays them out side by side, to the batch's longest. The last layer is computed for each row's
    first token alone, since nothing reads its other outputs.
    """

    def __init__(self, network: Any, family: Family) -> None:
        super().__init__(network)
        self._family, self._layers = family, family.layers(network.base_model)

    @property
    def words(self) -> nn.Embedding:
        table: nn.Embedding = self.network.base_model.embeddings.word_embeddings
        return table

    def logits(self, batch: Batch) -> Tensor:
        network, embeddings = self.network, self.network.base_model.embeddings
        # The token behind each place of the grid. Padding repeats its row's last token, and is masked.
        grid = batch.mask.flatten().cumsum(0).view_as(batch.mask) - 1

        words = self.words(batch.ids) if batch.words is None else batch.words
        hidden = dropout(embeddings.LayerNorm(words + self._family.places(embeddings, batch)), embeddings.dropout)
        *early_layers, last = self._layers
        for layer in early_layers:
            hidden = _finish(layer, _attend(layer, hidden, grid, batch), hidden)
        rows = hidden.index_select(0, grid.flatten()).view(*grid.shape, -1)
        first = hidden.index_select(0, grid[:, 0])
        first = _finish(last, _attend_from_first(last, first, rows, batch.mask), first)

        is_relu = isinstance(network, ReluHeadClassifier)
        logits: Tensor = network.classifier(network.embed(first)) if is_relu else self._family.head(network, first)
        return logits


def _attend(layer: Layer, hidden: Tensor, grid: Tensor, batch: Batch) -> Tensor:
    """[T, width] -> [T, width]"""
    query, key, value = (
        linear(hidden, part.weight, part.bias).index_select(0, grid.flatten()).view(*grid.shape, layer.heads, -1)
        for part in (layer.query, layer.key, layer.value)
    )
    heads_first = query.transpose(1, 2), key.transpose(1, 2), value.transpose(1, 2)
    context = attention(*heads_first, batch.mask, layer.attention_dropout)
    return context.transpose(1, 2).reshape(grid.numel(), -1).index_select(0, batch.slots)


def _attend_from_first(layer: Layer, first: Tensor, rows: Tensor, mask: Tensor) -> Tensor:
    """[B, width] over [B, L, width]. With one query a row, no token needs a key or a value of its own.

    The key weights are applied to the query, and the value weights to the attended sum. The key's bias adds the
    same to each of a row's scores, so it has no effect.
    """
    width = first.shape[1]
    query = layer.query(first).view(len(first), layer.heads, -1)
    probe = torch.einsum("bhd,hdw->bhw", query * query.shape[2] ** -0.5, layer.key.weight.view(layer.heads, -1, width))
    scores = (probe @ rows.mT).float().masked_fill(~mask[:, None], -torch.inf)
    shares = dropout(scores.softmax(-1), layer.attention_dropout)
    context = torch.einsum("bhw,hdw->bhd", shares @ rows, layer.value.weight.view(layer.heads, -1, width))
    return (context + shares.sum(-1, keepdim=True) * layer.value.bias.view(layer.heads, -1)).flatten(1)


def _finish(layer: Layer, context: Tensor, residual: Tensor) -> Tensor:
    mixed = layer.mix_norm(dropout(linear(context, layer.mix.weight, layer.mix.bias), layer.mix_dropout) + residual)
    wide = layer.activation(linear(mixed, layer.widen.weight, layer.widen.bias))
    narrow = dropout(linear(wide, layer.narrow.weight, layer.narrow.bias), layer.narrow_dropout)
    hidden: Tensor = layer.narrow_norm(narrow + mixed)
    return hidden
