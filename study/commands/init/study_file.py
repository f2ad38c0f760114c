"""Guess the study file that `jttm init` prints."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from jttm.study.commands.init.acceptance import accepted
from jttm.study.commands.init.draft import Draft, Guess, Guesses
from jttm.study.commands.init.group_attributes import choose_attributes, column_candidates, negation_candidate
from jttm.study.config.guess.label_column import guess_label, guess_label_reading, row_labels
from jttm.study.config.guess.profile import Sample, sample_table
from jttm.study.config.guess.splits import (
    expand_split_folders,
    guess_drawn_splits,
    guess_split_column,
    guess_split_values,
)
from jttm.study.config.guess.text_columns import guess_text
from jttm.study.config.guess.usual_names import USUAL_NAMES
from jttm.study.config.loading import load_settings
from jttm.study.data.corpus import DEFAULT_SHARE
from jttm.study.io.chunks import ReadOptions
from jttm.study.io.columns import Columns
from jttm.study.io.in_memory import InMemory, Source
from jttm.study.io.reading import read_chunks
from jttm.trainables.store.files import user_path


@dataclass
class _Tables:
    """The user's tables, and how to read them as far as that is known."""

    paths: dict[str, str]  # by split, as the user wrote them
    in_memory: dict[str, Any]  # by split; its entry in `paths` only names it
    request: ReadOptions

    def sample(self, split: str) -> Sample:
        return sample_table(self._source(split), self.paths[split], self.request)

    def read_all(self, split: str, names: Sequence[str]) -> Columns:
        source = self._source(split)
        return Columns.of(str(source), read_chunks(source, self.request), dict.fromkeys(names, "guessed"))

    def _source(self, split: str) -> Source:
        if split in self.in_memory:
            return InMemory(self.in_memory[split], self.paths[split])
        return str(user_path(self.paths[split]).absolute())


def starter_study(
    given: dict[str, Any], text: str | Sequence[str] | None, label: str | None, header: bool, encoding: str | None
) -> Draft:
    """Return a study that `check` accepts, or raise InputError. `given` maps splits to paths, tables or None."""
    given = {split: source for split, source in given.items() if source is not None}
    in_memory = {split: source for split, source in given.items() if not isinstance(source, str | os.PathLike)}
    paths = {split: f"the {split} table" if split in in_memory else os.fspath(given[split]) for split in given}
    paths = expand_split_folders(paths)
    data = {split: Guess(path, "") for split, path in paths.items()}
    data["train"] = Guess(paths["train"], "paths are relative to this file")
    if encoding is not None:
        load_settings({"data": {"train": paths["train"], "encoding": encoding}})  # refuses an unknown one
        data["encoding"] = Guess(encoding, "as given")

    text_names = [text] if isinstance(text, str) else list(text or ())
    expected = [*USUAL_NAMES, *text_names, *([label] if label else [])]
    tables = _Tables(paths, in_memory, ReadOptions(expected, encoding=encoding, column_names=None if header else ()))
    train, column_keys = _guess_columns(tables, text_names, label)
    data |= column_keys

    drawn_splits = {}
    if "validation" not in paths:
        drawn_splits = guess_drawn_splits(train, data["text"].value, has_test="test" in paths)
    split = drawn_splits
    if len(paths) == 1 and (column := guess_split_column(train)):
        names = [column.value, data["label"].value]
        split = {"column": column} | guess_split_values(tables.read_all("train", names), *names)
    return accepted(Draft(data, split, _guess_groups(tables, train, data), tables=in_memory), drawn_splits)


def _guess_columns(tables: _Tables, text_names: list[str], label_name: str | None) -> tuple[Sample, Guesses]:
    """Return the training sample, and the keys of `data` that name and read its columns. Update `tables` with them."""
    train = tables.sample("train")
    if text_names:
        text = Guess([train.column(name).name for name in text_names], "as given")
    else:
        text = guess_text(train, label_name)

    data: Guesses = {}
    if train.extra_fields.may_be_text:
        reason = "join: the cells in unnamed columns are the rest of the text; ignore: they are notes"
        data["extra_fields"] = Guess("join", reason, is_used=train.extra_fields.look_like_text)
        if train.extra_fields.look_like_text:
            doubt = f"{train.extra_fields.first} in unnamed columns; such cells are joined to the text (extra_fields)"
            data["extra_fields"] = replace(data["extra_fields"], doubt=doubt)
            tables.request = replace(tables.request, text_column=text.value[-1], extra_fields="join")
            train = tables.sample("train")

    if label_name:
        label = Guess(train.column(label_name).name, "as given")
    else:
        label = guess_label(train, [*text.value, *_split_column_names(train)])
    data |= {"text": text, "label": label} | guess_label_reading(train.column(label.value))
    return (train, data) if train.has_header else _name_columns(tables, train, data)


def _name_columns(tables: _Tables, train: Sample, data: Guesses) -> tuple[Sample, Guesses]:
    """Name the text and label columns of a table that has no header, so that a model can read other files too."""
    text_names = ["text", "second text"][: len(data["text"].value)]
    new_names = dict(zip(data["text"].value, text_names, strict=False)) | {data["label"].value: "label"}
    train = train.renamed(new_names)
    names = [column.name for column in train.columns]
    expected = [*text_names, "label"]
    tables.request = replace(tables.request, expected=expected, column_names=names, text_column=text_names[-1])
    doubt = "the first row is read as data; if it is a header, name its columns with --text and --label"
    columns = Guess(names, "the file has no header, so these names are new", doubt=doubt)
    text = replace(data["text"], value=[new_names[name] for name in data["text"].value])
    return train, {"columns": columns} | data | {"text": text, "label": replace(data["label"], value="label")}


def _split_column_names(sample: Sample) -> list[str]:
    column = guess_split_column(sample)
    return [column.value] if column else []


def _guess_groups(tables: _Tables, train: Sample, data: Guesses) -> Guesses:
    """Return the entries of `groups`. Training rows need no attribute column, but validation and test rows do."""
    text = data["text"].value
    label = data["label"].value
    sample = train
    validation_rows = DEFAULT_SHARE * len(train.column(label).cells)
    if "validation" in tables.paths:
        sample = tables.sample("validation")
        validation_rows = len(sample.column(label).cells)
    free = sample.columns_except([*text, label, *_split_column_names(sample)])
    if "test" in tables.paths:
        test_keys = {column.key for column in tables.sample("test").columns}
        free = [column for column in free if column.key in test_keys]
    columns = column_candidates(free, row_labels(sample.column(label), data), validation_rows)
    # A shortcut is learnt from the training rows, and the validation rows may be balanced.
    negation = negation_candidate(train, text, row_labels(train.column(label), data), validation_rows)
    return choose_attributes([*columns, negation])
