"""What `PostNormClassifier` needs to know about an encoder architecture."""

from collections.abc import Callable
from typing import Any, NamedTuple

from torch import Tensor, nn

from jttm.trainables.data.batch import Batch

Embed = Callable[[nn.Embedding, Tensor], Tensor]  # looks up ids [T] in a table


class Layer(NamedTuple):
    """The modules of one encoder layer, in the order of use, under the same names for every architecture."""

    heads: int
    query: nn.Linear
    key: nn.Linear
    value: nn.Linear
    attention_dropout: nn.Dropout  # on the attention weights
    attention_output: nn.Linear
    attention_output_dropout: nn.Dropout | None
    attention_norm: nn.LayerNorm  # after the first residual connection
    intermediate: nn.Linear  # the first layer of the feed-forward block
    activation: Callable[[Tensor], Tensor]
    output: nn.Linear  # the second layer of the feed-forward block
    output_dropout: nn.Dropout
    output_norm: nn.LayerNorm  # after the second residual connection


class Family(NamedTuple):
    """The three functions that differ between encoder architectures."""

    # (embeddings module, batch, look-up) -> the position embeddings, plus any token type embeddings, [T, width]
    embed_positions: Callable[[Any, Batch, Embed], Tensor]
    # (base model) -> its encoder layers
    layers: Callable[[Any], list[Layer]]
    # (sequence classifier, encoder output at each row's first token [B, width]) -> logits [B, classes]
    head: Callable[[Any, Tensor], Tensor]
