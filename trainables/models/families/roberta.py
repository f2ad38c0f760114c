"""RoBERTa and XLM-RoBERTa, which have BERT's layers with different position ids and a different head."""

from typing import Any

from torch import Tensor

from jttm.trainables.data.batch import Batch
from jttm.trainables.models.families.base import Embed, Family
from jttm.trainables.models.families.bert import BERT, embed_positions_and_segments


def _embed_positions(embeddings: Any, batch: Batch, embed: Embed) -> Tensor:
    """Number the tokens as transformers does, from `padding_idx + 1`, and embed those positions.

    A literal "<pad>" in a text is not counted, and gets the position `padding_idx`.
    """
    padding_id = embeddings.padding_idx
    is_counted = batch.padded(batch.ids, padding_id) != padding_id  # [B, L]
    padded_positions = is_counted.cumsum(1).masked_fill(~is_counted, 0) + padding_id
    positions = padded_positions.flatten()[batch.grid_index]  # [T]
    return embed_positions_and_segments(embeddings, positions, batch, embed)


def _apply_head(network: Any, first_token: Tensor) -> Tensor:
    logits: Tensor = network.classifier(first_token[:, None])  # the head takes a sequence, [B, 1, width]
    return logits


ROBERTA = Family(embed_positions=_embed_positions, layers=BERT.layers, head=_apply_head)
