"""Rows of tokens as the tensors that a model takes."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from torch import Tensor

from jttm.trainables.corpus import Ints
from jttm.trainables.runtime import Runtime
from jttm.trainables.tokens import Tokens


@dataclass(frozen=True)
class Batch:
    """B rows with T tokens in all, the longest with L."""

    ids: Tensor  # [T]
    segments: Tensor | None  # [T]
    mask: Tensor  # [B, L], true at real tokens
    slots: Tensor  # [T], each token's place in the flattened [B, L] grid

    @classmethod
    def of(cls, tokens: Tokens, rows: Ints, runtime: Runtime) -> Self:
        starts = tokens.offsets[rows]
        lengths = tokens.offsets[rows + 1] - starts
        positions = np.arange(lengths.max())
        mask = positions < lengths[:, None]
        places = (starts[:, None] + positions)[mask]
        return cls(
            ids=runtime.tensor(tokens.ids[places].astype(np.int64)),
            segments=runtime.tensor(tokens.segments[places].astype(np.int64)) if len(tokens.segments) else None,
            mask=runtime.tensor(mask),
            slots=runtime.tensor(np.flatnonzero(mask)),
        )

    def padded(self, values: Tensor, filler: int) -> Tensor:
        """[T] -> [B, L]"""
        return values.new_full((self.mask.numel(),), filler).index_copy(0, self.slots, values).view_as(self.mask)
