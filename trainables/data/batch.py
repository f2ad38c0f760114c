"""Build the tensors that a model takes from rows of token ids."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import torch
from torch import Tensor

from jttm.trainables.data.split import Ints
from jttm.trainables.data.tokens import Features, Tokens
from jttm.trainables.runtime import Runtime

# A batch's token count is rounded up to one of this many sizes between two powers of two.
SIZES_PER_DOUBLING = 16
# On the tuned path it is rounded up to a multiple of this instead, and each size gets one CUDA graph.
TOKEN_MULTIPLE = 128


class BatchShape(NamedTuple):
    rows: int  # B
    tokens: int  # T
    length: int  # L


@dataclass(frozen=True)
class Batch:
    """B rows of tokens, packed: concatenated into one sequence of T tokens, with no padding between the rows.

    The same rows padded to a length L form the [B, L] grid. For rows of 2 and 3 tokens:

        ids         [a0, a1, b0, b1, b2]
        mask        [[1, 1, 0], [1, 1, 1]]
        grid_index  [0, 1, 3, 4, 5]

    T is rounded up with filler tokens, which are copies of the last token. This keeps the number of distinct shapes
    small, because CPU kernels are compiled, and CUDA graphs are captured, once per shape.
    """

    rows: Tensor  # [B], each row's index in the split
    ids: Tensor  # [T], token ids
    segments: Tensor | None  # [T], token type ids, or None if the model takes none
    mask: Tensor  # [B, L], true at real tokens
    grid_index: Tensor  # [T], each token's index in the flattened [B, L] grid
    # Only on the tuned path: [B + 2], where each row starts, and then T. The filler tokens form one more row.
    row_offsets: Tensor | None = None
    words: Tensor | None = None  # [T, width], word embeddings to use instead of looking `ids` up in the model

    @cached_property
    def packed_index(self) -> Tensor:
        """The packed index of the token at each cell of the grid: [B, L]. Padding cells repeat the row's last token."""
        return self.mask.flatten().cumsum(0).view_as(self.mask) - 1

    @property
    def positions(self) -> Tensor:
        """Each token's position in its row, from 0: [T]."""
        return self.grid_index % self.mask.shape[1]

    def padded(self, values: Tensor, filler: int) -> Tensor:
        """Return packed `values` [T] as a [B, L] grid, with `filler` as padding."""
        flat_grid = values.new_full((self.mask.numel(),), filler)
        return flat_grid.index_copy(0, self.grid_index, values).view_as(self.mask)


class Batcher:
    """Holds a split's tokens on the device and builds batches there.

    A batch's shape comes from a host copy of the row lengths, so building a batch never synchronises with the GPU.
    With `is_tuned`, batches are for the tuned path, and their shapes differ only in the rounded token count.
    """

    def __init__(
        self, tokens: Tokens, runtime: Runtime, is_tuned: bool = False, sizes_per_doubling: int = SIZES_PER_DOUBLING
    ) -> None:
        self.lengths = tokens.lengths
        self.is_tuned = is_tuned
        self._sizes_per_doubling = sizes_per_doubling
        self._longest = int(self.lengths.max(initial=0))
        self._runtime = runtime
        self._ids = runtime.tensor(tokens.ids)
        self._offsets = runtime.tensor(tokens.offsets)
        self._device_lengths = runtime.tensor(self.lengths)
        self._segments = runtime.tensor(tokens.segments) if len(tokens.segments) else None
        self._vectors = runtime.tensor(tokens.vectors) if isinstance(tokens, Features) else None

    def batch(self, chosen: Ints) -> Batch:
        """Return the rows with the indices `chosen` as a batch, in that order. An index may repeat."""
        return self.build(self._runtime.tensor(chosen), self.shape(chosen))

    def shape(self, chosen: Ints) -> BatchShape:
        lengths = self.lengths[chosen]
        token_count = int(lengths.sum())
        if self.is_tuned:  # the filler row is never empty
            return BatchShape(len(chosen), (token_count // TOKEN_MULTIPLE + 1) * TOKEN_MULTIPLE, self._longest)
        return BatchShape(len(chosen), _round_up(token_count, self._sizes_per_doubling), int(lengths.max()))

    def build(self, rows: Tensor, shape: BatchShape) -> Batch:
        """Return the batch of `rows` [B], which are on the device. A CUDA graph can capture this."""
        if self._vectors is not None:  # A head reads nothing but `words`.
            return Batch(rows, rows, None, rows, rows, words=self._vectors[rows])
        lengths = self._device_lengths[rows]  # [B]
        row_ends = lengths.cumsum(0)  # [B], in the packed sequence
        row_starts = row_ends - lengths  # [B]

        # Each of these is [T]. The clamp makes the entries that rounding adds repeat the last token.
        packed_index = torch.arange(shape.tokens, device=rows.device).minimum(row_ends[-1] - 1)
        row_of_token = torch.searchsorted(row_ends, packed_index, right=True)
        positions = packed_index - row_starts[row_of_token]
        index_in_split = self._offsets[rows][row_of_token] + positions

        row_offsets = None
        if self.is_tuned:
            row_offsets = torch.cat([row_starts, row_ends[-1:], row_ends.new_full((1,), shape.tokens)]).int()
        return Batch(
            rows=rows,
            ids=self._ids[index_in_split].long(),
            segments=None if self._segments is None else self._segments[index_in_split].long(),
            mask=torch.arange(shape.length, device=rows.device) < lengths[:, None],
            grid_index=row_of_token * shape.length + positions,
            row_offsets=row_offsets,
        )


def _round_up(token_count: int, sizes_per_doubling: int) -> int:
    """Round up to one of this many evenly spaced sizes between two powers of two."""
    power_of_two: int = 2 ** (token_count.bit_length() - 1)
    spacing = max(1, power_of_two // sizes_per_doubling)
    return math.ceil(token_count / spacing) * spacing
