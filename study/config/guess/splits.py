"""Guess where the validation and test rows come from."""

from collections.abc import Sequence

from jttm.study.config.guess.profile import Sample
from jttm.study.config.guess.study_text import Guess, Guesses, quoted
from jttm.study.config.paths import named_split
from jttm.study.data.categories import name_key, read_categories
from jttm.study.data.labels import UNLABELLED
from jttm.study.data.split_column import COLUMN_NAMES, USUAL_VALUES
from jttm.study.io.columns import Columns
from jttm.trainables.errors import list_names

MAX_SHARE_KEPT_TOGETHER = 0.05
MAX_SPLIT_VALUES = 20


def guess_split_column(sample: Sample) -> Guess | None:
    """Guess the column that names each row's split. It must hold a name for train and for another split."""
    for column in sample.columns:
        if len(column.counts) > MAX_SPLIT_VALUES:
            continue
        splits = set(map(named_split, column.counts))
        has_other_values = not column.counts.keys() <= USUAL_VALUES.keys()
        if "train" in splits and len(splits - {None}) > 1 and (not has_other_values or column.has_word(COLUMN_NAMES)):
            return Guess(column.name, f"it holds {list_names(sorted(column.counts))}")
    return None


def guess_split_values(columns: Columns, name: str, label: str) -> Guesses:
    """Map the values of a split column that name no split, or whose rows have no labels. `columns` has every row."""
    rows = range(len(columns))
    values = read_categories(columns, name, rows).mapped(lambda value: name_key(value or ""))
    has_label = read_categories(columns, label, rows).where(lambda value: name_key(value or "") not in UNLABELLED)
    labelled = set(values.take(has_label).values)
    mapping = {value: named_split(value) if value in labelled else None for value in values.values}
    mapping = {value: split for value, split in mapping.items() if split is None or value not in USUAL_VALUES}
    if not mapping:
        return {}
    doubt = ""
    if left_out := [value for value, split in mapping.items() if split is None]:
        doubt = (
            f"rows with {quoted(left_out)} in {name[:60]!r} are left out, as they have no known split or no labels; "
            "data.split.values can give them to train, validation or test"
        )
    return {"data.split.values": Guess(mapping, "the split of each other value; null leaves its rows out", doubt=doubt)}


def guess_keep_together(sample: Sample, text: Sequence[str]) -> Guesses:
    """One text of a pair, such as a premise, may repeat across rows. It would then leak between drawn splits."""
    for column in map(sample.column, text if len(text) == 2 else ()):
        repeats = len(column.texts) - len(set(column.texts))
        if repeats > len(column.texts) / 50 and column.commonest_text_share < MAX_SHARE_KEPT_TOGETHER:
            return {"data.split.keep_together": Guess([column.name], "rows that share this text go to the same split")}
    return {}
