"""A column's values as the names of categories."""

import itertools
import math
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from jttm.study.data.texts import SCALARS, is_null, require_whole
from jttm.study.io.columns import Columns
from jttm.trainables.data.split import Flags, Ints
from jttm.trainables.errors import InputError

_WHOLE_NUMBER = re.compile(r"(-?[0-9]+)[.,]00?")


@dataclass(frozen=True)
class Coded:
    """Row i holds `values[codes[i]]`. Work on a value is then done once, not for each of its rows."""

    values: list[Any]
    codes: Ints

    @classmethod
    def of(cls, cells: Iterable[Hashable]) -> "Coded":
        cells = list(cells)
        index = dict(zip(dict.fromkeys(cells), itertools.count()))
        return cls(list(index), np.fromiter(map(index.__getitem__, cells), np.int64, len(cells)))

    def mapped(self, change: Callable[[Any], Hashable]) -> "Coded":
        changed = Coded.of(map(change, self.values))
        return Coded(changed.values, changed.codes[self.codes])

    def take(self, rows: Ints | Flags) -> "Coded":
        used, codes = np.unique(self.codes[rows], return_inverse=True)
        return Coded([self.values[code] for code in used.tolist()], codes)

    def where(self, holds: Callable[[Any], object]) -> Flags:
        return np.array([bool(holds(value)) for value in self.values], bool)[self.codes]

    def counts(self) -> dict[Any, int]:
        return dict(zip(self.values, np.bincount(self.codes, minlength=len(self.values)).tolist(), strict=True))


def categories(columns: Columns, name: str, rows: Sequence[int]) -> Coded:
    """As they are spelt, and None where a row has no value."""
    cells = columns.cells(name, rows)
    if odd := {kind for kind in set(map(type, cells)) if not issubclass(kind, (str, type(None), *SCALARS))}:
        row, value = next((row, value) for row, value in zip(rows, cells, strict=True) if type(value) in odd)
        raise InputError(f"{columns.place(row)}: {name!r} holds {str(value)[:60]}, not one name or number")
    written = Coded.of(cells)
    names = [value if isinstance(value, str) else "" for value in written.values]
    require_whole(names, name, lambda code: columns.place(rows[int(np.argmax(written.codes == code))]))
    return written.mapped(spelling)


def spelling(value: object) -> str | None:
    """The same for a number or a truth value whether its file has types or not: 1, 1.0 and "1.0"; true and "TRUE"."""
    if is_null(value):
        return None
    text = str(value)
    if whole := _WHOLE_NUMBER.fullmatch(text.strip()):
        return whole[1]
    return text.lower() if text.strip().lower() in ("true", "false") else text


def numbers(columns: Columns, name: str, rows: Sequence[int]) -> np.ndarray[Any, np.dtype[np.float64]]:
    """NaN where a row has none. Yes and no are 1 and 0."""
    written = categories(columns, name, rows)
    parsed = list(map(as_number, written.values))
    if None in parsed:
        code = parsed.index(None)
        place = columns.place(rows[int(np.argmax(written.codes == code))])
        raise InputError(f"{place}: {name!r} holds {written.values[code][:60]!r}, which is not a number")
    return np.array(parsed, np.float64)[written.codes]


def as_number(name: str | None) -> float | None:
    key = name_key(name or "")
    if key in ("", "-", "na", "n/a", "#n/a", "null"):
        return math.nan
    try:
        number = float({"true": "1", "yes": "1", "false": "0", "no": "0"}.get(key, key).replace(",", ".").rstrip("%"))
    except ValueError:
        return None
    return number / 100 if key.endswith("%") else number


class Spellings:
    """Names that differ in case or spacing are one. It is the commonest spelling of the first split that has it."""

    def __init__(self) -> None:
        self._names: dict[str, str] = {}
        self._written: dict[str, dict[str, None]] = defaultdict(dict)

    def unify(self, written: Coded) -> Coded:
        counts: Counter[str] = Counter()
        for own, count in written.counts().items():
            if own is not None:
                counts[plain_name(own)] += count
                self._written[name_key(own)][own] = None
        for name in sorted(counts, key=lambda name: (-counts[name], name)):
            self._names.setdefault(name_key(name), name)
        return written.mapped(lambda own: None if own is None else self._names[name_key(own)])

    def merged(self) -> list[str]:
        """In words."""
        return [
            f"{' and '.join(repr(own) for own in list(written)[:4] if own != self._names[key])} as {self._names[key]!r}"
            for key, written in self._written.items()
            if key and len(written) > 1
        ]


def plain_name(name: str) -> str:
    """With one kind of space, none of them stray, and one spelling of each accent."""
    return unicodedata.normalize("NFC", " ".join(name.replace("\u200b", "").replace("\ufeff", "").split()))


def name_key(name: str) -> str:
    return unicodedata.normalize("NFKC", plain_name(name)).casefold()


def look_alike(names: Sequence[str]) -> list[str]:
    plain = {name: name_key(name).rstrip(".") for name in names}
    spellings = Counter(plain.values())
    return [name for name in names if spellings[plain[name]] > 1]


def in_order(names: Iterable[str]) -> list[str]:
    """Whole numbers by size, then the rest by alphabet."""
    return sorted(names, key=lambda name: (int(name) if re.fullmatch(r"-?[0-9]{1,18}", name) else math.inf, name))
