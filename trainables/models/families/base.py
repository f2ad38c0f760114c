"""Where a family keeps the parts of its transformers model."""

from collections.abc import Callable
from typing import Any, NamedTuple

from torch import Tensor, nn

from jttm.trainables.data.batch import Batch


class Layer(NamedTuple):
    heads: int
    query: nn.Linear
    key: nn.Linear
    value: nn.Linear
    attention_dropout: nn.Dropout
    mix: nn.Linear
    mix_dropout: nn.Dropout | None
    mix_norm: nn.LayerNorm
    widen: nn.Linear
    activation: Callable[[Tensor], Tensor]
    narrow: nn.Linear
    narrow_dropout: nn.Dropout
    narrow_norm: nn.LayerNorm


class Family(NamedTuple):
    places: Callable[[Any, Batch], Tensor]  # from the embeddings module: what it adds to each token's word vector
    layers: Callable[[Any], list[Layer]]  # from the encoder
    head: Callable[[Any, Tensor], Tensor]  # from the classifier and each row's first token: the logits
