"""A faster forward pass for BERT-like encoders, which uses transformers' weights and skips the padding.

Shapes are as in `Batch`: B rows, T packed tokens, L tokens in the longest row. `width` is the hidden size.
"""

from typing import Any

import torch
from torch import Tensor, nn

from jttm.trainables.data.batch import Batch
from jttm.trainables.models.classifier import Classifier
from jttm.trainables.models.families.base import Family, Layer
from jttm.trainables.models.kernels import attention, dropout, linear
from jttm.trainables.models.modeling_relu_head import ReluHeadClassifier


class PackedClassifier(Classifier):
    """Computes the same logits as `Classifier` with less work.

    Hidden states stay packed as [T, width], so embeddings, linear layers, layer norms and dropout never process
    padding. Only attention uses the padded [B, L] layout. The last encoder layer is computed only for each row's
    first token, because the head reads no other output.
    """

    def __init__(self, network: Any, family: Family) -> None:
        super().__init__(network)
        self._family = family
        self._layers = family.layers(network.base_model)

    @property
    def words(self) -> nn.Embedding:
        """The word embedding table."""
        table: nn.Embedding = self.network.base_model.embeddings.word_embeddings
        return table

    def logits(self, batch: Batch) -> Tensor:
        # [B, L], the packed index of the token at each cell. Padding cells repeat the row's last token and are masked.
        packed_index = batch.mask.flatten().cumsum(0).view_as(batch.mask) - 1

        hidden = self._embed(batch)  # [T, width]
        *early_layers, last_layer = self._layers
        for layer in early_layers:
            context = _attend(layer, hidden, packed_index, batch)
            hidden = _finish_layer(layer, context, hidden)

        padded = _pad(hidden, packed_index)  # [B, L, width]
        first_token = hidden.index_select(0, packed_index[:, 0])  # [B, width]
        context = _attend_from_first_token(last_layer, first_token, padded, batch.mask)
        first_token = _finish_layer(last_layer, context, first_token)

        if isinstance(self.network, ReluHeadClassifier):
            logits: Tensor = self.network.classifier(self.network.embed(first_token))
            return logits
        return self._family.head(self.network, first_token)

    def _embed(self, batch: Batch) -> Tensor:
        """Return the output of the embedding layer: [T, width]."""
        embeddings = self.network.base_model.embeddings
        words = self.words(batch.ids) if batch.words is None else batch.words
        summed = words + self._family.embed_positions(embeddings, batch)
        return dropout(embeddings.LayerNorm(summed), embeddings.dropout)


def _pad(packed: Tensor, packed_index: Tensor) -> Tensor:
    """Return `packed` [T, width] in the padded layout [B, L, width]."""
    return packed.index_select(0, packed_index.flatten()).view(*packed_index.shape, -1)


def _project(module: nn.Linear, inputs: Tensor) -> Tensor:
    return linear(inputs, module.weight, module.bias)


def _attend(layer: Layer, hidden: Tensor, packed_index: Tensor, batch: Batch) -> Tensor:
    """Return self-attention of `hidden` [T, width] as [T, width], before the output projection."""

    def split_into_heads(projection: nn.Linear) -> Tensor:
        padded = _pad(_project(projection, hidden), packed_index)
        return padded.view(*packed_index.shape, layer.heads, -1).transpose(1, 2)  # [B, heads, L, head width]

    query = split_into_heads(layer.query)
    key = split_into_heads(layer.key)
    value = split_into_heads(layer.value)
    context = attention(query, key, value, batch.mask, layer.attention_dropout)
    flat_grid = context.transpose(1, 2).reshape(packed_index.numel(), -1)  # [B * L, width]
    return flat_grid.index_select(0, batch.grid_index)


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
    attention_weights = dropout(scores.softmax(-1), layer.attention_dropout)

    weighted_tokens = attention_weights @ padded  # [B, heads, width]
    value_weight = layer.value.weight.view(layer.heads, -1, width)
    context = torch.einsum("bhw,hdw->bhd", weighted_tokens, value_weight)  # [B, heads, head width]
    bias = attention_weights.sum(-1, keepdim=True) * layer.value.bias.view(layer.heads, -1)
    return (context + bias).flatten(1)


def _finish_layer(layer: Layer, context: Tensor, residual: Tensor) -> Tensor:
    """Apply the rest of an encoder layer after attention: the output projection, then the feed-forward block.

    `context` is the result of attention and `residual` is the layer's input. Both, and the result, are [tokens, width].
    """
    hidden = dropout(_project(layer.attention_output, context), layer.attention_output_dropout)
    attended = layer.attention_norm(hidden + residual)
    hidden = layer.activation(_project(layer.intermediate, attended))
    hidden = dropout(_project(layer.output, hidden), layer.output_dropout)
    output: Tensor = layer.output_norm(hidden + attended)
    return output
