"""Read a column as category names, and merge different spellings of a name."""

import itertools
import math
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from jttm.study.data.texts import SCALARS, is_null, require_valid_unicode
from jttm.study.io.columns import Columns
from jttm.trainables.data.split import Flags, Ints
from jttm.trainables.errors import InputError

_WHOLE_NUMBER = re.compile(r"(-?[0-9]+)[.,]00?")


@dataclass(frozen=True)
class Categorical:
    """A dictionary-encoded column: row i holds `values[codes[i]]`.

    Functions are applied once for each distinct value, not once for each row.
    """

    values: list[Any]
    codes: Ints

    @classmethod
    def of(cls, cells: Iterable[Hashable]) -> "Categorical":
        """Encode `cells`, with the values in order of first occurrence."""
        cells = list(cells)
        code_of = dict(zip(dict.fromkeys(cells), itertools.count()))
        return cls(list(code_of), np.fromiter(map(code_of.__getitem__, cells), np.int64, len(cells)))

    def mapped(self, change: Callable[[Any], Hashable]) -> "Categorical":
        """Return the column with `change` applied. Values that become equal are merged."""
        changed = Categorical.of(map(change, self.values))
        return Categorical(changed.values, changed.codes[self.codes])

    def take(self, rows: Ints | Flags) -> "Categorical":
        """Return the given rows, without the values that none of them holds."""
        used, codes = np.unique(self.codes[rows], return_inverse=True)
        return Categorical([self.values[code] for code in used.tolist()], codes)

    def where(self, holds: Callable[[Any], object]) -> Flags:
        """Return a mask of the rows for whose value `holds` is true."""
        return np.array([bool(holds(value)) for value in self.values], bool)[self.codes]

    def counts(self) -> dict[Any, int]:
        """Return the number of rows with each value."""
        counts = np.bincount(self.codes, minlength=len(self.values))
        return dict(zip(self.values, counts.tolist(), strict=True))

    def first_row(self, code: int) -> int:
        """Return the first row that holds `values[code]`."""
        return int(np.argmax(self.codes == code))


def read_categories(columns: Columns, name: str, rows: Sequence[int]) -> Categorical:
    """Return the `spelling` of each cell of a column. Raise InputError for a cell such as a dict or a longer list."""
    return read_values(columns, name, rows).mapped(spelling)


def single_value(cell: object) -> object:
    """Return the element of a list of one, None for an empty list, and any other cell as it is."""
    if isinstance(cell, list | tuple) and len(cell) <= 1:
        return cell[0] if cell else None
    return cell


def read_values(columns: Columns, name: str, rows: Sequence[int]) -> Categorical:
    """Return a column whose cells each hold one name or number, or none."""
    cells = columns.cells(name, rows)
    if not {list, tuple}.isdisjoint(map(type, cells)):
        cells = list(map(single_value, cells))
    valid_types = (str, type(None), *SCALARS)
    invalid_types = {cell_type for cell_type in set(map(type, cells)) if not issubclass(cell_type, valid_types)}
    if invalid_types:
        row, cell = next((row, cell) for row, cell in zip(rows, cells, strict=True) if type(cell) in invalid_types)
        raise InputError(
            f"{columns.place(row)}: {name!r} holds {str(cell)[:60]}, which is not a single name or number; "
            "give each row one value"
        )
    raw = Categorical.of(cells)
    names = [value if isinstance(value, str) else "" for value in raw.values]
    require_valid_unicode(names, name, lambda code: columns.place(rows[raw.first_row(code)]))
    return raw


def spelling(value: object) -> str | None:
    """Return a cell as text, or None if it is null.

    Typed and untyped files give the same result: 1, 1.0 and "1.0" become "1", and True and "TRUE" become "true".
    """
    if is_null(value):
        return None
    text = str(value)
    if whole_number := _WHOLE_NUMBER.fullmatch(text.strip()):
        return whole_number[1]
    return text.lower() if text.strip().lower() in ("true", "false") else text


class Spellings:
    """Merges names that differ only in case or spacing, across the splits of a study.

    The merged name is the most common spelling in the first split that has the name.
    """

    def __init__(self) -> None:
        # Both are indexed by `name_key`. The inner dicts are ordered sets.
        self._merged_names: dict[str, str] = {}
        self._variants: dict[str, dict[str, None]] = defaultdict(dict)

    def unify(self, column: Categorical) -> Categorical:
        """Return one split's column with each name replaced by its merged name."""
        counts: Counter[str] = Counter()
        for variant, count in column.counts().items():
            if variant is not None:
                counts[plain_name(variant)] += count
                self._variants[name_key(variant)][variant] = None
        for name in sorted(counts, key=lambda name: (-counts[name], name)):
            self._merged_names.setdefault(name_key(name), name)
        return column.mapped(lambda variant: None if variant is None else self._merged_names[name_key(variant)])

    def merged(self) -> list[str]:
        """Describe each merge so far, for a warning: "'Yes' and 'YES' as 'yes'"."""
        descriptions = []
        for key, variants in self._variants.items():
            if key and len(variants) > 1:
                name = self._merged_names[key]
                others = [repr(variant) for variant in list(variants)[:4] if variant != name]
                descriptions.append(f"{' and '.join(others)} as {name!r}")
        return descriptions


def plain_name(name: str) -> str:
    """Return `name` in Unicode NFC form, without zero-width spaces, and with whitespace trimmed and collapsed."""
    visible = name.replace("\u200b", "").replace("\ufeff", "")
    return unicodedata.normalize("NFC", " ".join(visible.split()))


def name_key(name: str) -> str:
    """Return a key that is equal for names that differ only in case, spacing or Unicode form."""
    return unicodedata.normalize("NFKC", plain_name(name)).casefold()


def find_look_alikes(names: Sequence[str]) -> list[str]:
    """Return the names that have the same `name_key` as another, ignoring final full stops."""
    keys = {name: name_key(name).rstrip(".") for name in names}
    counts = Counter(keys.values())
    return [name for name in names if counts[keys[name]] > 1]


def sort_names(names: Iterable[str]) -> list[str]:
    """Sort whole numbers by value, followed by the other names alphabetically."""

    def sort_key(name: str) -> tuple[float, str]:
        number = int(name) if re.fullmatch(r"-?[0-9]{1,18}", name) else math.inf
        return number, name

    return sorted(names, key=sort_key)


def label_key(cell: object) -> str:
    """Return a key that is equal for cells that spell the same label. An empty cell has an empty key."""
    return name_key(spelling(cell) or "")
