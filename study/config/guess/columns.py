"""Guess the keys of `data` that name a table's columns and say how to read them."""

from dataclasses import replace

from jttm.study.config.guess.label_column import guess_label, guess_label_reading
from jttm.study.config.guess.profile import Sample, sample_table
from jttm.study.config.guess.splits import guess_keep_together, guess_split_column, guess_split_values
from jttm.study.config.guess.study_text import Guess, Guesses, used
from jttm.study.config.guess.text_columns import guess_text, require_only_text
from jttm.study.config.guess.usual_names import USUAL_NAMES
from jttm.study.config.loading import Written
from jttm.study.data.categories import name_key, spelling
from jttm.study.data.multi_label import label_columns
from jttm.study.data.tables import Tables
from jttm.study.io.chunks import ReadOptions
from jttm.trainables.errors import InputError
from jttm.trainables.spec import Data

LABEL_READING_KEYS = ("data.label_threshold", "data.unlabelled", "data.label_map")


def guess_columns(written: Written, data: Data, tables: Tables) -> list[Guesses]:
    """Return guesses for the keys that `written` leaves out, with those for the splits and then without them.

    Raise InputError, with the candidates, if the texts or the labels could be other ones.
    """
    given_text = data.text if written.has("data.text") else []
    given_label = label_columns(data.label) if written.has("data.label") else []
    expected = [*USUAL_NAMES, *given_text, *given_label]
    column_names = data.columns or (None if written.has_header else ())
    options = ReadOptions(expected, encoding=data.encoding, column_names=column_names, decimal=data.decimal)

    def sample(options: ReadOptions) -> Sample:
        return sample_table(tables.chunks(data, data.train, options), data.train)

    guesses: Guesses = {}
    train = sample(replace(options, extra_fields=data.extra_fields))
    if not given_text:
        guesses["data.text"] = guess_text(train, given_label)
    text = given_text or guesses["data.text"].value
    if train.extra_fields.may_be_text and not data.extra_fields:
        guesses["data.extra_fields"] = _guess_extra_fields(train)
    if extra_fields := data.extra_fields or used(guesses).get("data.extra_fields"):
        train = sample(replace(options, text_column=text[-1], extra_fields=extra_fields))

    split_column = guess_split_column(train, given_label)
    split_names = [name for name in (data.split.column, split_column and split_column.value) if name]
    if not given_label:
        guesses["data.label"] = guess_label(train, [*text, *split_names])
    label = given_label or label_columns(guesses["data.label"].value)
    if not given_text and len(text) == 1:
        require_only_text(train, text[0], label)
    if len(label) == 1 and not any(map(written.has, LABEL_READING_KEYS)):
        guesses |= guess_label_reading(train, train.column(label[0], "data.label"))
    if not train.has_header and not data.columns:
        if written.has_header:
            _require_no_header(train, label[0])
        train, guesses = _name_columns(train, guesses)

    data = replace(data, **{key.removeprefix("data."): value for key, value in used(guesses).items()})
    split: Guesses = {}
    if split_column and len(data.sources()) == 1 and not _has_division(written):
        required = dict.fromkeys([split_column.value, *label_columns(data.label)], "guessed")
        columns = tables.columns(data, data.train, required, (), [])
        split = {"data.split.column": split_column} | guess_split_values(columns, split_column.value, data.label)
    elif not (data.validation or data.split.column or written.has("data.split.keep_together")):
        split = guess_keep_together(train, data.text)
    return [guesses | split, guesses]


def _has_division(written: Written) -> bool:
    return any(written.has(f"data.split.{key}") for key in ("column", "validation", "test", "keep_together"))


def _guess_extra_fields(train: Sample) -> Guess:
    reason = "join: the cells in unnamed columns are the rest of the text; ignore: they are notes"
    return Guess("join", reason, is_used=train.extra_fields.look_like_text)


def _require_no_header(train: Sample, label: str) -> None:
    """Raise InputError if the first row, which is read as data, has a label that no other row has."""
    column = train.column(label, "data.label")
    first = column.cells[0]
    if not column.numbers and column.counts.get(name_key(spelling(first) or "")) == 1:
        raise InputError(
            f"{train.source}: the first row may be a header, as no other row has the label {str(first)[:60]!r}; "
            "if it is, give its names in data.text and data.label, and if not, name the columns in data.columns",
            "data.columns",
        )


def _name_columns(train: Sample, guesses: Guesses) -> tuple[Sample, Guesses]:
    """Name the guessed columns of a table that has no header, so that a model can read other files too."""
    new_names: dict[str, str] = {}
    renamed = {}
    if text := guesses.get("data.text"):
        new_names |= dict(zip(text.value, ["text", "second text"], strict=False))
        renamed["data.text"] = replace(text, value=list(new_names.values()))
    if (label := guesses.get("data.label")) and len(label_columns(label.value)) == 1:
        new_names[label.value] = "label"
        renamed["data.label"] = replace(label, value="label")
    train = train.renamed(new_names)
    names = Guess([column.name for column in train.columns], "the file has no header, so these are new")
    return train, {"data.columns": names} | guesses | renamed
