"""The fast path for BERT: transformers' weights, applied to real tokens only."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from jttm.trainables.batch import Batch
from jttm.trainables.models.classifier import Classifier
from jttm.trainables.models.modeling_relu_head import ReluHeadClassifier


class PackedBert(Classifier):
    """Rows lie end to end, so embeddings, linear layers, norms and dropout never see padding.

    Only attention lays them out side by side, to the batch's longest. The last layer is computed for [CLS] alone,
    since nothing reads its other outputs.
    """

    @staticmethod
    def supports(config: Any) -> bool:
        positions = getattr(config, "position_embedding_type", "absolute")
        return bool(config.model_type == "bert" and not config.is_decoder and positions == "absolute")

    def forward(self, batch: Batch) -> tuple[Tensor, Tensor]:
        network = self.network
        bert = network.base_model
        # The token behind each place of the grid. Padding repeats its row's last token, and is masked.
        grid = batch.mask.flatten().cumsum(0).view_as(batch.mask) - 1

        hidden = _embed(bert.embeddings, batch)
        *early_layers, last_layer = bert.encoder.layer
        for layer in early_layers:
            attention = layer.attention.self
            query, key, value = _project(hidden, grid, attention, attention.query, attention.key, attention.value)
            context = _attend(attention, query, key, value, batch.mask).index_select(0, batch.slots)
            hidden = _finish_layer(layer, context, hidden)

        first = hidden.index_select(0, grid[:, 0])
        attention = last_layer.attention.self
        key, value = _project(hidden, grid, attention, attention.key, attention.value)
        query = attention.query(first).view(len(first), attention.num_attention_heads, 1, -1)
        first = _finish_layer(last_layer, _attend(attention, query, key, value, batch.mask), first)

        if isinstance(network, ReluHeadClassifier):
            embedding = network.embed(first)
        else:
            embedding = network.dropout(bert.pooler(first[:, None]))
        return network.classifier(embedding), embedding


def _embed(embeddings: Any, batch: Batch) -> Tensor:
    segments = torch.zeros_like(batch.ids) if batch.segments is None else batch.segments
    summed = (
        embeddings.word_embeddings(batch.ids)
        + embeddings.token_type_embeddings(segments)
        + embeddings.position_embeddings(batch.slots % batch.mask.shape[1])
    )
    hidden: Tensor = embeddings.dropout(embeddings.LayerNorm(summed))
    return hidden


def _project(hidden: Tensor, grid: Tensor, attention: Any, *layers: Any) -> tuple[Tensor, ...]:
    """Several projections in one product: [T, width] -> a [B, heads, L, head width] for each."""
    weight, bias = torch.cat([layer.weight for layer in layers]), torch.cat([layer.bias for layer in layers])
    projected = functional.linear(hidden, weight, bias).index_select(0, grid.flatten())
    parts = projected.view(*grid.shape, len(layers), attention.num_attention_heads, -1).unbind(2)
    return tuple(part.transpose(1, 2) for part in parts)


def _attend(attention: Any, query: Tensor, key: Tensor, value: Tensor, mask: Tensor) -> Tensor:
    """-> [B * queries, width]"""
    dropout = attention.dropout.p if attention.training else 0.0
    context = functional.scaled_dot_product_attention(query, key, value, mask[:, None, None, :], dropout)
    return context.transpose(1, 2).reshape(-1, attention.all_head_size)


def _finish_layer(layer: Any, context: Tensor, residual: Tensor) -> Tensor:
    attended = layer.attention.output(context, residual)
    hidden: Tensor = layer.output(layer.intermediate(attended), attended)
    return hidden
