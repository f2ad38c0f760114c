"""Rows of tokens as the tensors that a model takes."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from torch import Tensor

from jttm.trainables.corpus import Ints
from jttm.trainables.runtime import Runtime
from jttm.trainables.tokens import Tokens

SIZES_IN_AN_OCTAVE = 16


@dataclass(frozen=True)
class Batch:
    """B rows with T tokens in all, the longest with L.

    Copies of the last token round T up, so that few shapes occur: a CPU's kernels are compiled for each.
    """

    ids: Tensor  # [T]
    segments: Tensor | None  # [T]
    mask: Tensor  # [B, L], true at real tokens
    slots: Tensor  # [T], each token's place in the flattened [B, L] grid
    words: Tensor | None = None  # [T, width], in place of the model's own word vectors

    @classmethod
    def of(cls, tokens: Tokens, rows: Ints, runtime: Runtime) -> Self:
        starts = tokens.offsets[rows]
        lengths = tokens.offsets[rows + 1] - starts
        positions = np.arange(lengths.max())
        mask = positions < lengths[:, None]
        slots = np.flatnonzero(mask)
        unit = max(1, 2 ** (len(slots).bit_length() - 1) // SIZES_IN_AN_OCTAVE)
        slots = np.append(slots, np.full(-len(slots) % unit, slots[-1]))
        places = (starts[:, None] + positions).ravel()[slots]
        return cls(
            ids=runtime.tensor(tokens.ids[places].astype(np.int64)),
            segments=runtime.tensor(tokens.segments[places].astype(np.int64)) if len(tokens.segments) else None,
            mask=runtime.tensor(mask),
            slots=runtime.tensor(slots),
        )

    @property
    def positions(self) -> Tensor:
        return self.slots % self.mask.shape[1]

    def padded(self, values: Tensor, filler: int) -> Tensor:
        """[T] -> [B, L]"""
        return values.new_full((self.mask.numel(),), filler).index_copy(0, self.slots, values).view_as(self.mask)
