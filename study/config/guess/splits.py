"""Guess where the validation and test rows come from."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from jttm.study.commands.init.draft import Guess, Guesses, quoted
from jttm.study.config.guess.profile import Sample
from jttm.study.config.schema import SPLITS
from jttm.study.data.categories import name_key, read_categories
from jttm.study.data.corpus import DEFAULT_SHARE
from jttm.study.data.labels import UNLABELLED
from jttm.study.data.split_column import COLUMN_NAMES, USUAL_VALUES
from jttm.study.io.class_folders import subfolders
from jttm.study.io.columns import Columns
from jttm.study.io.objects import saved_dataset
from jttm.trainables.errors import list_names
from jttm.trainables.store.files import user_path

MAX_SHARE_KEPT_TOGETHER = 0.05
MAX_SPLIT_VALUES = 20
MIN_GROUP_ROWS = 400  # with this many test rows in the worst group, five seeds usually confirm a gain of 10 points


def expand_split_folders(paths: dict[str, str]) -> dict[str, str]:
    """If the only path is a folder with a subfolder for each split, return their paths. Otherwise return `paths`."""
    folder = user_path(paths["train"])
    if len(paths) != 1 or not os.path.isdir(folder):  # noqa: PTH112
        return paths
    if (folder / "dataset_dict.json").is_file():
        names = list(map(str, saved_dataset(folder)))
    else:
        names = [subfolder.name for subfolder in subfolders(folder) if subfolders(subfolder)]
    name_of_split: dict[str, str] = {}
    for name in names:
        if split := _named_split(name):
            name_of_split.setdefault(split, name)
    if "train" not in name_of_split:
        return paths
    return {split: str(Path(paths["train"], name_of_split[split])) for split in SPLITS if split in name_of_split}


def guess_split_column(sample: Sample) -> Guess | None:
    """Guess the column that names each row's split. It must hold a name for train and for another split."""
    for column in sample.columns:
        if len(column.counts) > MAX_SPLIT_VALUES:
            continue
        splits = set(map(_named_split, column.counts))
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
    mapping = {value: _named_split(value) if value in labelled else None for value in values.values}
    mapping = {value: split for value, split in mapping.items() if split is None or value not in USUAL_VALUES}
    if not mapping:
        return {}
    doubt = ""
    if left_out := [value for value, split in mapping.items() if split is None]:
        doubt = (
            f"rows with {quoted(left_out)} in {name[:60]!r} are left out, as they have no known split or no labels; "
            "split.values can give them to train, validation or test"
        )
    return {"values": Guess(mapping, "the split of each other value; null leaves its rows out", doubt=doubt)}


def guess_drawn_splits(sample: Sample, text: Sequence[str], has_test: bool) -> Guesses:
    """Return the keys of `data.split` that draw validation rows, and test rows unless the study has them."""
    split = {"validation": Guess(DEFAULT_SHARE, "the share drawn from each group; duplicates stay together")}
    if not has_test:
        split["test"] = Guess(DEFAULT_SHARE, "")
    reason = "small groups give up to a quarter of their rows, so that a gain can show; the average is weighted back"
    split["min_group_rows"] = Guess(MIN_GROUP_ROWS, reason)
    if len(text) == 2:  # one text of a pair, such as a premise, may repeat across rows, and would leak between splits
        for column in map(sample.column, text):
            repeats = len(column.texts) - len(set(column.texts))
            if repeats > len(column.texts) / 50 and column.commonest_text_share < MAX_SHARE_KEPT_TOGETHER:
                return split | {"keep_together": Guess(column.name, "rows that share this text go to the same split")}
    return split


def _named_split(name: str) -> str | None:
    """Return the split that a name such as `dev` or `validation_matched` starts with, or None."""
    first_word = re.split(r"[^a-z]", name_key(name))[0]
    return USUAL_VALUES.get(first_word)
