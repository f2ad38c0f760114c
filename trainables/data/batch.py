"""Rows of tokens as the tensors that a model takes."""

from dataclasses import dataclass

import torch
from torch import Tensor

from jttm.trainables.data.split import Ints
from jttm.trainables.data.tokens import Tokens
from jttm.trainables.training.runtime import Runtime

SIZES_IN_AN_OCTAVE = 16


@dataclass(frozen=True)
class Batch:
    """B rows with T tokens in all, the longest with L.

    Copies of the last token round T up, so that few shapes occur: a CPU's kernels are compiled for each.
    """

    rows: Tensor  # [B], their places in the split
    ids: Tensor  # [T]
    segments: Tensor | None  # [T]
    mask: Tensor  # [B, L], true at real tokens
    slots: Tensor  # [T], each token's place in the flattened [B, L] grid
    words: Tensor | None = None  # [T, width], in place of the model's own word vectors

    @property
    def positions(self) -> Tensor:
        return self.slots % self.mask.shape[1]

    def padded(self, values: Tensor, filler: int) -> Tensor:
        """[T] -> [B, L]"""
        return values.new_full((self.mask.numel(),), filler).index_copy(0, self.slots, values).view_as(self.mask)


class Batcher:
    """Keeps a split's tokens on the device. The host knows each batch's shape, so it never waits for the device."""

    def __init__(self, tokens: Tokens, runtime: Runtime) -> None:
        self._runtime, self.lengths = runtime, tokens.lengths
        self._ids, self._starts = runtime.tensor(tokens.ids), runtime.tensor(tokens.offsets)
        self._lengths = runtime.tensor(self.lengths)
        self._segments = runtime.tensor(tokens.segments) if len(tokens.segments) else None

    def batch(self, chosen: Ints) -> Batch:
        longest, total = int(self.lengths[chosen].max()), int(self.lengths[chosen].sum())
        unit = max(1, 2 ** (total.bit_length() - 1) // SIZES_IN_AN_OCTAVE)
        rows = self._runtime.tensor(chosen)
        lengths = self._lengths[rows]
        ends = lengths.cumsum(0)
        counted = torch.arange(total + -total % unit, device=rows.device).clamp_(max=total - 1)
        row = torch.searchsorted(ends, counted, right=True)
        positions = counted - (ends - lengths)[row]
        places = self._starts[rows][row] + positions
        return Batch(
            rows=rows,
            ids=self._ids[places].long(),
            segments=None if self._segments is None else self._segments[places].long(),
            mask=torch.arange(longest, device=rows.device) < lengths[:, None],
            slots=row * longest + positions,
        )
