"""BERT, and models with the same architecture, such as MiniLM."""

from typing import Any

from torch import Tensor

from jttm.trainables.data.batch import Batch
from jttm.trainables.models.families.base import Embed, Family, Layer


def embed_positions_and_segments(embeddings: Any, positions: Tensor, batch: Batch, embed: Embed) -> Tensor:
    """Return the embeddings of `positions` [T] plus those of the batch's token types (0 by default): [T, width]."""
    table = embeddings.token_type_embeddings
    segments = table.weight[0] if batch.segments is None else embed(table, batch.segments)
    return embed(embeddings.position_embeddings, positions) + segments


def _embed_positions(embeddings: Any, batch: Batch, embed: Embed) -> Tensor:
    return embed_positions_and_segments(embeddings, batch.positions, batch, embed)


def _list_layers(base_model: Any) -> list[Layer]:
    return [
        Layer(
            heads=layer.attention.self.num_attention_heads,
            query=layer.attention.self.query,
            key=layer.attention.self.key,
            value=layer.attention.self.value,
            attention_dropout=layer.attention.self.dropout,
            attention_output=layer.attention.output.dense,
            attention_output_dropout=layer.attention.output.dropout,
            attention_norm=layer.attention.output.LayerNorm,
            intermediate=layer.intermediate.dense,
            activation=layer.intermediate.intermediate_act_fn,
            output=layer.output.dense,
            output_dropout=layer.output.dropout,
            output_norm=layer.output.LayerNorm,
        )
        for layer in base_model.encoder.layer
    ]


def _apply_head(network: Any, first_token: Tensor) -> Tensor:
    pooled = network.base_model.pooler(first_token[:, None])  # the pooler takes a sequence, [B, 1, width]
    logits: Tensor = network.classifier(network.dropout(pooled))
    return logits


BERT = Family(embed_positions=_embed_positions, layers=_list_layers, head=_apply_head)
