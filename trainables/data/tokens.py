"""A split's token ids, held without padding."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from jttm.trainables.data.split import Flags, Ints

ROWS_PER_CALL = 4096


@dataclass(frozen=True)
class Tokens:
    ids: NDArray[np.int32]  # every row's ids, end to end
    segments: NDArray[np.int8]  # beside `ids`; empty where the model takes none
    offsets: Ints  # row i is ids[offsets[i]:offsets[i + 1]]

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @property
    def lengths(self) -> Ints:
        return np.diff(self.offsets)

    def take(self, chosen: Flags) -> Self:
        places = np.repeat(chosen, self.lengths)
        segments = self.segments[places] if len(self.segments) else self.segments
        return type(self)(self.ids[places], segments, np.concatenate([[0], self.lengths[chosen].cumsum()]))

    @classmethod
    def from_texts(cls, tokenizer: Any, columns: Sequence[Sequence[str]], max_length: int) -> Self:
        """Tokenise one column of texts, or two as pairs."""
        ids, segments, lengths = [], [], [0]
        for start in range(0, len(columns[0]), ROWS_PER_CALL):
            texts = [list(column[start : start + ROWS_PER_CALL]) for column in columns]
            encoded = tokenizer(*texts, truncation=True, max_length=max_length, return_attention_mask=False)
            ids.append(np.fromiter(chain.from_iterable(encoded["input_ids"]), np.int32))
            segments.append(np.fromiter(chain.from_iterable(encoded.get("token_type_ids", ())), np.int8))
            lengths.extend(map(len, encoded["input_ids"]))
        return cls(np.concatenate(ids), np.concatenate(segments), np.cumsum(lengths, dtype=np.int64))
