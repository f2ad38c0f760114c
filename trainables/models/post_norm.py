"""The packed forward pass of BERT-like encoders, which normalise after each residual connection."""

from typing import Any

from torch import Tensor, nn
from torch.nn import functional

from jttm.trainables.data.batch import Batch
from jttm.trainables.models.families.base import Family, Layer
from jttm.trainables.models.kernels import dropout, dropout_rate
from jttm.trainables.models.operations import Operations
from jttm.trainables.models.packed import PackedClassifier


class PostNormClassifier(PackedClassifier):
    """The last encoder layer is computed only for each row's first token, because the head reads no other output."""

    def __init__(self, network: Any, family: Family) -> None:
        super().__init__(network)
        self._family = family
        self._layers = family.layers(network.base_model)

    def encode(self, words: Tensor, batch: Batch, operations: Operations) -> Tensor:
        embeddings = self.network.base_model.embeddings
        summed = words + self._family.embed_positions(embeddings, batch, operations.embed)
        hidden = inputs = dropout(embeddings.LayerNorm(summed), dropout_rate(embeddings.dropout))

        *early_layers, last_layer = self._layers
        for layer in early_layers:
            projections = operations.project(inputs, layer.query, layer.key, layer.value)
            context = operations.attend(projections, batch, layer.heads, dropout_rate(layer.attention_dropout))
            hidden, inputs = _finish_layer(layer, context, hidden, operations)

        context, first_token = operations.attend_from_first_token(last_layer, hidden, batch)
        first_token, _ = _finish_layer(last_layer, context, first_token, operations)
        return first_token[: len(batch.rows)]

    def apply_stock_head(self, pooled: Tensor) -> Tensor:
        return self._family.head(self.network, pooled)

    def projections(self) -> list[tuple[nn.Linear, ...]]:
        *early_layers, last_layer = self._layers
        modules: list[tuple[nn.Linear, ...]] = [(layer.query, layer.key, layer.value) for layer in early_layers]
        modules += [(last_layer.query,), (last_layer.key, last_layer.value)]
        for layer in self._layers:
            modules += [(layer.attention_output,), (layer.intermediate,), (layer.output,)]
        return modules


def _finish_layer(layer: Layer, context: Tensor, residual: Tensor, operations: Operations) -> tuple[Tensor, Tensor]:
    """Apply the rest of an encoder layer after attention, and return its output as `_add_and_normalise` does.

    `context` is the result of attention and `residual` is the layer's input. Both are [tokens, width].
    """

    def add(update: Tensor, to: Tensor, module: nn.Dropout | None, norm: nn.LayerNorm) -> tuple[Tensor, Tensor]:
        return operations.fuse(_add_and_normalise, [update, to], dropout_rate(module), norm.weight, norm.bias, norm.eps)

    [update] = operations.project(context, layer.attention_output)
    attended, inputs = add(update, residual, layer.attention_output_dropout, layer.attention_norm)
    [expanded] = operations.project(inputs, layer.intermediate)
    [update] = operations.project(operations.activate(layer.activation, expanded), layer.output)
    return add(update, attended, layer.output_dropout, layer.output_norm)


def _add_and_normalise(
    update: Tensor, residual: Tensor, rate: float, weight: Tensor, bias: Tensor, epsilon: float
) -> tuple[Tensor, Tensor]:
    """Return the new hidden states twice: in float32 as the next residual, and in the precision of the products."""
    hidden = functional.layer_norm(dropout(update, rate) + residual, weight.shape, weight, bias, epsilon)
    return hidden, hidden.to(update.dtype)
