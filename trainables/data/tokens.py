"""A split's token ids, stored without padding."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from jttm.trainables.data.split import Flags, Floats, Ints

ROWS_PER_TOKENIZER_CALL = 4096


@dataclass(frozen=True)
class Tokens:
    """The token ids of all rows of a split, concatenated. The field names are tensor names in the study folder."""

    ids: NDArray[np.int32]  # [tokens]
    segments: NDArray[np.int8]  # [tokens], token type ids; empty if the model takes none
    offsets: Ints  # [rows + 1]; row i is ids[offsets[i]:offsets[i + 1]]

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @property
    def lengths(self) -> Ints:
        """Each row's number of tokens."""
        return np.diff(self.offsets)

    def take(self, chosen: Flags) -> Self:
        """Return the rows where the mask `chosen` is true."""
        token_mask = np.repeat(chosen, self.lengths)
        segments = self.segments[token_mask] if len(self.segments) else self.segments
        offsets = np.concatenate([[0], self.lengths[chosen].cumsum()])
        return type(self)(self.ids[token_mask], segments, offsets)

    @classmethod
    def from_texts(cls, tokenizer: Any, columns: Sequence[Sequence[str]], max_length: int) -> Self:
        """Tokenise one column of texts, or two columns as pairs, and truncate each row to `max_length` tokens."""
        ids = []
        segments = []
        lengths: list[int] = []
        for start in range(0, len(columns[0]), ROWS_PER_TOKENIZER_CALL):
            texts = [list(column[start : start + ROWS_PER_TOKENIZER_CALL]) for column in columns]
            encoded = tokenizer(*texts, truncation=True, max_length=max_length, return_attention_mask=False)
            ids.append(np.fromiter(chain.from_iterable(encoded["input_ids"]), np.int32))
            segments.append(np.fromiter(chain.from_iterable(encoded.get("token_type_ids", ())), np.int8))
            lengths.extend(map(len, encoded["input_ids"]))
        offsets = np.cumsum([0, *lengths], dtype=np.int64)
        return cls(np.concatenate(ids), np.concatenate(segments), offsets)


@dataclass(frozen=True)
class Features(Tokens):
    """The rows of a split as a frozen encoder embeds them. Each row counts as one token, which has its own vector."""

    vectors: Floats  # [rows, width]

    @classmethod
    def of(cls, vectors: Floats) -> Self:
        rows = len(vectors)
        return cls(np.zeros(rows, np.int32), np.zeros(0, np.int8), np.arange(rows + 1), vectors)

    def take(self, chosen: Flags) -> Self:
        return self.of(self.vectors[chosen])
