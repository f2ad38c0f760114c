"""Guess where the validation and test rows come from."""

from collections.abc import Sequence

from jttm.study.config.guess.profile import Sample
from jttm.study.config.guess.study_text import Guess, Guesses
from jttm.study.config.guess.usual_names import SPLIT_WORDS
from jttm.study.config.paths import named_split
from jttm.study.data.categories import name_key, read_categories
from jttm.study.data.labels import UNLABELLED
from jttm.study.data.multi_label import read_label_cells
from jttm.study.data.split_column import USUAL_VALUES
from jttm.study.io.columns import Columns
from jttm.trainables.errors import list_names

MAX_SHARE_KEPT_TOGETHER = 0.05
MAX_SPLIT_VALUES = 20


def guess_split_column(sample: Sample, taken: Sequence[str]) -> Guess | None:
    """Guess the column that names each row's split: it holds train, and its name or its other values fit."""
    for column in sample.columns_except(taken):
        if not 2 <= len(column.counts) <= MAX_SPLIT_VALUES:
            continue
        splits = set(map(named_split, column.counts))
        has_two_usual = len(set(map(USUAL_VALUES.get, column.counts)) - {None}) > 1
        if "train" in splits and (has_two_usual or column.has_word(SPLIT_WORDS)):
            return Guess(column.name, f"it holds {list_names(sorted(column.counts))}")
    return None


def guess_split_values(columns: Columns, name: str, label: str) -> Guesses:
    """Map values such as `dev_matched`, and those whose rows have no labels. Reading refuses any that remain."""
    rows = range(len(columns))
    values = read_categories(columns, name, rows).mapped(lambda value: name_key(value or ""))
    has_label = read_label_cells(columns, label, rows).where(lambda value: name_key(value or "") not in UNLABELLED)
    labelled = set(values.take(has_label).values)
    mapping = {value: split for value in values.values if value not in USUAL_VALUES and (split := named_split(value))}
    unlabelled = dict.fromkeys(value for value in values.values if value not in labelled)
    if not mapping and not unlabelled:
        return {}
    return {"data.split.values": Guess(mapping | unlabelled, "the split of other values; null if no row has a label")}


def guess_keep_together(sample: Sample, text: Sequence[str]) -> Guesses:
    """One text of a pair, such as a premise, may repeat across rows. It would then leak between drawn splits."""
    for column in map(sample.column, text if len(text) == 2 else ()):
        repeats = len(column.texts) - len(set(column.texts))
        if repeats > len(column.texts) / 50 and column.commonest_text_share < MAX_SHARE_KEPT_TOGETHER:
            return {"data.split.keep_together": Guess([column.name], "rows that share this text go to the same split")}
    return {}
