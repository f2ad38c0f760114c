"""RoBERTa and XLM-RoBERTa: BERT's layers, with other positions and another head."""

from typing import Any

from torch import Tensor

from jttm.trainables.data.batch import Batch
from jttm.trainables.models.families.base import Family
from jttm.trainables.models.families.bert import BERT, positions_and_segments


def _places(embeddings: Any, batch: Batch) -> Tensor:
    """Positions count on from the padding token's id, and skip that token where a text spells it out."""
    padding = embeddings.padding_idx
    counts = batch.padded(batch.ids, padding) != padding
    positions = (counts.cumsum(1) * counts + padding).flatten()[batch.slots]
    return positions_and_segments(embeddings, positions, batch)


ROBERTA = Family(_places, BERT.layers, head=lambda network, first: network.classifier(first[:, None]))
