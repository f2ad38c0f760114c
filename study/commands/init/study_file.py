"""Build the study file that `jttm init` prints."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from jttm.analysis.report.wording import printable
from jttm.study.commands.init.guesses import USUAL_NAMES, Guess, Guesser
from jttm.study.commands.init.profile import Column, sample_columns
from jttm.study.commands.init.yaml_writing import format_setting, format_value
from jttm.study.config.loading import load_settings
from jttm.study.config.schema import SPLITS, Model
from jttm.study.data.categories import Coded, as_number, name_key
from jttm.study.data.corpus import Corpus, read_corpus
from jttm.study.data.split_column import USUAL_VALUES
from jttm.study.io.objects import saved_dataset
from jttm.trainables.errors import InputError, some
from jttm.trainables.store.files import user_path

MIN_GROUP_SIZE = 10
MIN_GROUP_SIZE_RULE = "smaller groups are reported, but never count as the worst group"
ENDING = """
# A small model, for trying things out on a CPU. With a GPU, take a larger one: google-bert/bert-base-uncased.
model: {{name: {model.name}, max_length: {model.max_length}}}
methods: [erm, jtt, jtt-m, jtt-m-plus]
search: {{trials: 12}}                    # trials for each method except erm
confirm: {{seeds: 5}}                     # retrain each best trial on 5 new seeds, and evaluate it on the test split
"""


def starter_study(given: dict[str, Any], text: str | Sequence[str] | None, label: str | None) -> str:
    """Return a commented study file. `given` maps each split to its path or None.

    The data is then read with the guessed settings, so that the file can state its labels and split sizes.
    """
    if not all(isinstance(path, str | os.PathLike | None) for path in given.values()):
        raise InputError("init takes paths, not tables; put a table in memory into the dict that check and run take")
    paths = {split: os.fspath(path) for split, path in given.items() if path is not None}
    text_names = [text] if isinstance(text, str) else list(text or ())
    expected = [*USUAL_NAMES, *text_names]
    if label:
        expected.append(label)

    split_paths = _expand_saved_splits(paths)
    sources = {split: str(user_path(path).absolute()) for split, path in split_paths.items()}
    data = {split: Guess(path, "") for split, path in split_paths.items()}
    data["train"] = Guess(split_paths["train"], "paths are relative to this file")
    train = Guesser(sample_columns(sources["train"], expected), paths["train"])
    data |= _guess_columns(train, text_names, label)
    split = _guess_split(train, data)
    groups = _guess_groups(train, sources, expected, data, split)

    study = {"data": _used(data) | {"split": _used(split)}, "groups": _used(groups)}
    try:
        corpus = read_corpus(load_settings(study))
    except InputError as error:  # print the file anyway, since the remedy is often to edit it
        min_group_size = Guess(MIN_GROUP_SIZE, MIN_GROUP_SIZE_RULE, is_used=False)
        return _render(data, split, groups, f"NOT READY: {error}", min_group_size)
    return _render(data, split, groups, _describe_corpus(corpus), _guess_min_group_size(corpus))


def _expand_saved_splits(paths: dict[str, str]) -> dict[str, str]:
    """If the only path is a saved DatasetDict, return the subfolder of each split. Otherwise return `paths`."""
    folder = user_path(paths["train"])
    if len(paths) != 1 or not os.path.isfile(folder / "dataset_dict.json"):  # noqa: PTH113
        return paths
    subfolders: dict[str, str] = {}
    for name in map(str, saved_dataset(folder)):
        prefix = name_key(name).split("_")[0]  # as in validation_matched
        if split := USUAL_VALUES.get(prefix):
            subfolders.setdefault(split, name)
    if "train" not in subfolders:
        return paths
    return {split: str(Path(paths["train"], subfolders[split])) for split in SPLITS if split in subfolders}


def _guess_columns(train: Guesser, text_names: list[str], label_name: str | None) -> dict[str, Guess]:
    """Return `text`, `label` and the keys that say how to read the label. Names that the user gave are kept."""
    if text_names:
        text = Guess([train.column(name).name for name in text_names], "as given")
    else:
        text = train.guess_text(label_name)
    taken = list(text.value)
    if split_column := train.guess_split_column():
        taken.append(split_column.value)
    label = Guess(train.column(label_name).name, "as given") if label_name else train.guess_label(taken)
    column = train.column(label.value)
    if not label_name and column.key in column.counts:
        raise InputError(f"{label.value!r} is both a column's name and one of its values; does the file lack a header?")
    guesses = {"text": text, "label": label}
    if column.is_share and len(column.numbers) > 2:
        guesses["label_threshold"] = Guess(0.5, "the label is a score: class 1 from this value up, class 0 below it")
    elif set(column.counts) == {"-1", "0", "1"}:
        guesses["unlabelled"] = Guess([], "use this if -1 is a class; otherwise its rows are dropped", is_used=False)
    return guesses


def _guess_split(train: Guesser, data: dict[str, Guess]) -> dict[str, Guess]:
    """Return the keys of `data.split`: none if there is a validation file, else a split column or shares to draw."""
    if "validation" in data:
        return {}
    if "test" not in data and (column := train.guess_split_column()):
        return {"column": column}
    split = {"validation": Guess(0.15, "the share drawn from each group; duplicates stay together")}
    if "test" not in data:
        split["test"] = Guess(0.15, "")
    if keep_together := train.guess_keep_together(data["text"].value):
        split["keep_together"] = keep_together
    return split


def _guess_groups(
    train: Guesser, sources: dict[str, str], expected: list[str], data: dict[str, Guess], split: dict[str, Guess]
) -> dict[str, Guess]:
    """Return the entries of `groups`. Training rows need no attributes, so a validation file is used if given."""
    guesser = train
    if "validation" in sources:
        guesser = Guesser(sample_columns(sources["validation"], expected), sources["validation"])
    taken = [*data["text"].value, data["label"].value]
    if "column" in split:
        taken.append(split["column"].value)
    labels = _row_labels(guesser.column(data["label"].value), is_score="label_threshold" in data)
    test_keys = None
    if "test" in sources:
        test_keys = {column.key for column in sample_columns(sources["test"], expected)}
    return guesser.guess_attributes(data["text"].value, labels, taken, test_keys)


def _row_labels(column: Column, is_score: bool) -> Coded:
    """Return each sampled row's class, or "" if it has none."""
    if is_score:
        return column.coded.mapped(lambda value: value and str((as_number(value) or 0) >= 0.5))
    classes = column.classes
    return column.coded.mapped(lambda value: value if value in classes else "")


def _guess_min_group_size(corpus: Corpus) -> Guess:
    """Switch `min_group_size` on if a tiny group would decide the search, and much larger groups exist."""
    sizes_by_split = [split.summary["groups"].values() for name, split in corpus.splits.items() if name != "train"]
    smallest = min(size for sizes in sizes_by_split for size in sizes if size)
    largest = min(map(max, sizes_by_split))  # every evaluated split has a group of at least this size
    is_used = smallest < MIN_GROUP_SIZE <= largest / 3
    return Guess(MIN_GROUP_SIZE, f"{MIN_GROUP_SIZE_RULE}; the smallest has {smallest:,}", is_used)


def _used(guesses: dict[str, Guess]) -> dict[str, Any]:
    """Return the values of the guesses that are not commented out."""
    return {key: guess.value for key, guess in guesses.items() if guess.is_used}


def _describe_corpus(corpus: Corpus) -> str:
    rows = ", ".join(f"{name} {len(split.rows):,}" for name, split in corpus.splits.items())
    return f"Labels: {some([label[:40] for label in corpus.labels], 10)}. Rows: {rows}."


def _lines(guesses: dict[str, Guess], depth: int) -> list[str]:
    return [format_setting(key, guess.value, guess.reason, depth, guess.is_used) for key, guess in guesses.items()]


def _render(
    data: dict[str, Guess], split: dict[str, Guess], groups: dict[str, Guess], overview: str, min_group_size: Guess
) -> str:
    """Return the text of the study file."""
    grouping = " and ".join(["label", *map(format_value, _used(groups))])
    text = format_value(data["text"].value)
    label = format_value(data["label"].value)
    lines = [
        f"# Guessed: text {text}, label {label}, groups by {grouping}.",
        f"# {printable(overview)}",
        "",
        format_setting("data", None),
        *_lines(data, 1),
        *([format_setting("split", None, depth=1), *_lines(split, 2)] if split else []),
        format_setting(
            "limit", 2000, "use only this many rows of each split, for a quick first study", depth=1, is_used=False
        ),
        "",
        "# A group is one label combined with one value of each attribute. Without attributes, each label is a group.",
        format_setting("groups", None),
        *_lines(groups, 1),
        *_lines({"min_group_size": min_group_size}, 0),
    ]
    return "\n".join(lines) + "\n" + ENDING.format(model=Model())
