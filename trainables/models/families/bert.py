"""BERT, and the models that are BERT under another name, such as MiniLM."""

from typing import Any

from torch import Tensor

from jttm.trainables.data.batch import Batch
from jttm.trainables.models.families.base import Family, Layer


def positions_and_segments(embeddings: Any, positions: Tensor, batch: Batch) -> Tensor:
    by_segment = embeddings.token_type_embeddings
    segments = by_segment.weight[0] if batch.segments is None else by_segment(batch.segments)
    summed: Tensor = embeddings.position_embeddings(positions) + segments
    return summed


def _layer(layer: Any) -> Layer:
    attention, mix, widen, narrow = layer.attention.self, layer.attention.output, layer.intermediate, layer.output
    return Layer(
        attention.num_attention_heads,
        *(attention.query, attention.key, attention.value, attention.dropout),
        *(mix.dense, mix.dropout, mix.LayerNorm),
        *(widen.dense, widen.intermediate_act_fn),
        *(narrow.dense, narrow.dropout, narrow.LayerNorm),
    )


BERT = Family(
    places=lambda embeddings, batch: positions_and_segments(embeddings, batch.positions, batch),
    layers=lambda encoder: [_layer(layer) for layer in encoder.encoder.layer],
    head=lambda network, first: network.classifier(network.dropout(network.base_model.pooler(first[:, None]))),
)
