"""DistilBERT: no segments, and no dropout after attention."""

from typing import Any

from jttm.trainables.models.families.base import Family, Layer


def _layer(layer: Any) -> Layer:
    attention, ffn = layer.attention, layer.ffn
    return Layer(
        attention.n_heads,
        *(attention.q_lin, attention.k_lin, attention.v_lin, attention.dropout),
        *(attention.out_lin, None, layer.sa_layer_norm),
        *(ffn.lin1, ffn.activation),
        *(ffn.lin2, ffn.dropout, layer.output_layer_norm),
    )


DISTILBERT = Family(
    places=lambda embeddings, batch: embeddings.position_embeddings(batch.positions),
    layers=lambda encoder: [_layer(layer) for layer in encoder.transformer.layer],
    head=lambda network, first: network.classifier(network.dropout(network.pre_classifier(first).relu())),
)
