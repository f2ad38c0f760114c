"""DistilBERT, which has no token type embeddings and no dropout after the attention's output projection."""

from typing import Any

from torch import Tensor

from jttm.trainables.data.batch import Batch
from jttm.trainables.models.families.base import Embed, Family, Layer


def _embed_positions(embeddings: Any, batch: Batch, embed: Embed) -> Tensor:
    return embed(embeddings.position_embeddings, batch.positions)


def _list_layers(base_model: Any) -> list[Layer]:
    return [
        Layer(
            heads=layer.attention.n_heads,
            query=layer.attention.q_lin,
            key=layer.attention.k_lin,
            value=layer.attention.v_lin,
            attention_dropout=layer.attention.dropout,
            attention_output=layer.attention.out_lin,
            attention_output_dropout=None,
            attention_norm=layer.sa_layer_norm,
            intermediate=layer.ffn.lin1,
            activation=layer.ffn.activation,
            output=layer.ffn.lin2,
            output_dropout=layer.ffn.dropout,
            output_norm=layer.output_layer_norm,
        )
        for layer in base_model.transformer.layer
    ]


def _apply_head(network: Any, first_token: Tensor) -> Tensor:
    hidden = network.pre_classifier(first_token).relu()
    logits: Tensor = network.classifier(network.dropout(hidden))
    return logits


DISTILBERT = Family(embed_positions=_embed_positions, layers=_list_layers, head=_apply_head)
