"""The study file that `jttm init` prints."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from jttm.analysis.report.wording import printable
from jttm.study.commands.init.guesses import USUAL_NAMES, Guess, Guesser
from jttm.study.commands.init.profile import Column, profile
from jttm.study.commands.init.yaml_writing import flow, line
from jttm.study.config.loading import load_settings
from jttm.study.config.schema import SPLITS, Model
from jttm.study.data.categories import Coded, as_number, name_key
from jttm.study.data.corpus import Corpus, read_corpus
from jttm.study.data.split_column import USUAL_VALUES
from jttm.study.io.objects import saved_dataset
from jttm.trainables.errors import InputError, some
from jttm.trainables.store.files import user_path

TINY_GROUP = 10
TINY_GROUP_RULE = "smaller groups are reported, but are never the worst"
ENDING = """
# A small model, for trying things out on a CPU. With a GPU, take a larger one: google-bert/bert-base-uncased.
model: {{name: {model.name}, max_length: {model.max_length}}}
methods: [erm, jtt, jtt-m, jtt-m-plus]
search: {{trials: 12}}                    # for each method but erm
confirm: {{seeds: 5}}                     # fresh seeds, on which each winner meets the test rows
"""


def starter_study(given: dict[str, Any], text: str | Sequence[str] | None, label: str | None) -> str:
    """`given` holds each split's path or None. The study's data is read once, to say what came of the guesses."""
    if not all(isinstance(path, str | os.PathLike | None) for path in given.values()):
        raise InputError("a study file names files; a table in memory goes into the dict that check and run take")
    paths = {split: os.fspath(path) for split, path in given.items() if path is not None}
    data, tables = _sources(paths)
    expected = [*USUAL_NAMES, *([text] if isinstance(text, str) else text or ()), *([label] if label else ())]
    train = Guesser(profile(tables["train"], expected), paths["train"])
    data |= _columns(train, text, label)
    split = _split(train, data)
    # Attributes need only be where the groups are scored.
    guesser = (
        Guesser(profile(tables["validation"], expected), tables["validation"]) if "validation" in tables else train
    )
    taken = [*data["text"].value, data["label"].value, *([split["column"].value] if "column" in split else [])]
    labels = _labels(guesser.column(data["label"].value), "label_threshold" in data)
    in_test = {column.key for column in profile(tables["test"], expected)} if "test" in tables else None
    groups = guesser.attributes(data["text"].value, labels, taken, in_test)

    try:
        corpus = read_corpus(load_settings({"data": _used(data) | {"split": _used(split)}, "groups": _used(groups)}))
    except InputError as error:  # the remedy is often a key of this very file
        return _written(data, split, groups, f"NOT READY: {error}", Guess(TINY_GROUP, TINY_GROUP_RULE, is_used=False))
    return _written(data, split, groups, _overview(corpus), _min_group_size(corpus))


def _sources(paths: dict[str, str]) -> tuple[dict[str, Guess], dict[str, str]]:
    """The keys that name them, and where each split can be read. A folder of splits gives them all."""
    folder = user_path(paths["train"])
    if len(paths) == 1 and os.path.isfile(folder / "dataset_dict.json"):  # noqa: PTH113
        names = [str(name) for name in saved_dataset(folder)]
        found = {split: name for name in names[::-1] if (split := USUAL_VALUES.get(name_key(name).split("_")[0]))}
        if "train" in found:
            paths = {split: str(Path(paths["train"], found[split])) for split in SPLITS if split in found}
    tables = {split: str(user_path(path).absolute()) for split, path in paths.items()}
    notes = {"train": "paths are relative to this file"}
    return {split: Guess(path, notes.get(split, "")) for split, path in paths.items()}, tables


def _columns(train: Guesser, text: str | Sequence[str] | None, label: str | None) -> dict[str, Guess]:
    names = [text] if isinstance(text, str) else text
    texts = Guess([train.column(name).name for name in names], "as given") if names else train.text(label)
    split = train.split_column()
    taken = [*texts.value, *([split.value] if split else [])]
    labels = Guess(train.column(label).name, "as given") if label else train.label(taken)
    column = train.column(labels.value)
    if not label and column.key in column.counts:
        raise InputError(
            f"{labels.value!r} is both a column's name and one of its values; does the file lack a header?"
        )
    guesses = {"text": texts, "label": labels}
    if column.is_share and len(column.numbers) > 2:
        guesses["label_threshold"] = Guess(0.5, "the label is a score: 1 from here up, 0 below")
    elif set(column.counts) == {"-1", "0", "1"}:
        guesses["unlabelled"] = Guess([], "if -1 is a class; as it stands, its rows are dropped", is_used=False)
    return guesses


def _split(train: Guesser, data: dict[str, Guess]) -> dict[str, Guess]:
    if "validation" in data:
        return {}
    if "test" not in data and (column := train.split_column()):
        return {"column": column}
    together = train.keep_together(data["text"].value)
    shares = {name: Guess(0.15, "") for name in ("validation", "test") if name not in data}
    shares["validation"] = Guess(0.15, "drawn by group; duplicates stay together")
    return shares | ({"keep_together": together} if together else {})


def _labels(column: Column, is_score: bool) -> Coded:
    """With "" for none."""
    if is_score:
        return column.coded.mapped(lambda value: value and str((as_number(value) or 0) >= 0.5))
    classes = column.classes
    return column.coded.mapped(lambda value: value if value in classes else "")


def _used(guesses: dict[str, Guess]) -> dict[str, Any]:
    return {key: guess.value for key, guess in guesses.items() if guess.is_used}


def _lines(guesses: dict[str, Guess], depth: int) -> list[str]:
    return [line(key, guess.value, guess.reason, depth, guess.is_used) for key, guess in guesses.items()]


def _overview(corpus: Corpus) -> str:
    rows = ", ".join(f"{name} {len(part.rows):,}" for name, part in corpus.splits.items())
    return f"Labels: {some([label[:40] for label in corpus.labels], 10)}. Rows: {rows}."


def _min_group_size(corpus: Corpus) -> Guess:
    """Used where a few rows would decide the search, and much larger groups exist."""
    scored = [part.summary["groups"].values() for name, part in corpus.splits.items() if name != "train"]
    smallest, largest = min(size for sizes in scored for size in sizes if size), min(map(max, scored))
    return Guess(TINY_GROUP, f"{TINY_GROUP_RULE}; the smallest has {smallest:,}", smallest < TINY_GROUP <= largest / 3)


def _written(
    data: dict[str, Guess], split: dict[str, Guess], groups: dict[str, Guess], overview: str, min_group_size: Guess
) -> str:
    grouping = " and ".join(["label", *map(flow, _used(groups))])
    lines = [
        f"# Guessed: text {flow(data['text'].value)}, label {flow(data['label'].value)}, groups by {grouping}.",
        f"# {printable(overview)}",
        "",
        line("data", None),
        *_lines(data, 1),
        *([line("split", None, depth=1), *_lines(split, 2)] if split else []),
        line("limit", 2000, "rows of each split, for a pilot", depth=1, is_used=False),
        "",
        "# A group is a label and one value of every attribute; with no attribute, a label alone.",
        line("groups", None),
        *_lines(groups, 1),
        *_lines({"min_group_size": min_group_size}, 0),
    ]
    return "\n".join(lines) + "\n" + ENDING.format(model=Model())
