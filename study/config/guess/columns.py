"""Guess the keys of `data` that name a table's columns and say how to read them."""

from dataclasses import replace

from jttm.study.config.guess.label_column import guess_label, guess_label_reading
from jttm.study.config.guess.profile import Sample, sample_table
from jttm.study.config.guess.splits import guess_keep_together, guess_split_column, guess_split_values
from jttm.study.config.guess.study_text import Guess, Guesses, used
from jttm.study.config.guess.text_columns import guess_text
from jttm.study.config.guess.usual_names import USUAL_NAMES
from jttm.study.config.loading import Written
from jttm.study.data.tables import Tables
from jttm.study.io.chunks import ReadOptions
from jttm.trainables.spec import Data

LABEL_READING_KEYS = ("data.label_threshold", "data.unlabelled", "data.label_map")


def guess_columns(written: Written, data: Data, tables: Tables) -> list[Guesses]:
    """Return guesses for the keys that `written` leaves out, and then simpler ones in case those do not work."""
    given_text = data.text if written.has("data.text") else []
    given_label = data.label if written.has("data.label") else None
    expected = [*USUAL_NAMES, *given_text, *filter(None, [given_label])]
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

    split_column = guess_split_column(train)
    if not given_label:
        guesses["data.label"] = guess_label(train, [*text, *([split_column.value] if split_column else [])])
    label = given_label or guesses["data.label"].value
    if not any(map(written.has, LABEL_READING_KEYS)):
        guesses |= guess_label_reading(train.column(label, "data.label"))
    if not train.has_header and not data.columns:
        train, guesses = _name_columns(train, guesses)

    data = replace(data, **{key.removeprefix("data."): value for key, value in used(guesses).items()})
    splits = []
    if split_column and len(data.sources()) == 1 and not _has_division(written):
        columns = tables.columns(data, data.train, dict.fromkeys([split_column.value, data.label], "guessed"), (), [])
        values = guess_split_values(columns, split_column.value, data.label)
        splits.append({"data.split.column": split_column} | values)
    if not (data.validation or data.split.column or written.has("data.split.keep_together")):
        splits += filter(None, [guess_keep_together(train, data.text)])
    return [guesses | split for split in [*splits, {}]]


def _has_division(written: Written) -> bool:
    return any(written.has(f"data.split.{key}") for key in ("column", "validation", "test", "keep_together"))


def _guess_extra_fields(train: Sample) -> Guess:
    reason = "join: the cells in unnamed columns are the rest of the text; ignore: they are notes"
    if not train.extra_fields.look_like_text:
        return Guess("join", reason, is_used=False)
    doubt = f"{train.extra_fields.first} in unnamed columns; such cells are joined to the text (data.extra_fields)"
    return Guess("join", reason, doubt=doubt)


def _name_columns(train: Sample, guesses: Guesses) -> tuple[Sample, Guesses]:
    """Name the guessed columns of a table that has no header, so that a model can read other files too."""
    new_names: dict[str, str] = {}
    renamed = {}
    if text := guesses.get("data.text"):
        new_names |= dict(zip(text.value, ["text", "second text"], strict=False))
        renamed["data.text"] = replace(text, value=list(new_names.values()))
    if label := guesses.get("data.label"):
        new_names[label.value] = "label"
        renamed["data.label"] = replace(label, value="label")
    train = train.renamed(new_names)
    doubt = "the first row is read as data; if it is a header, give its names in data.text and data.label"
    names = Guess([column.name for column in train.columns], "the file has no header, so these are new", doubt=doubt)
    return train, {"data.columns": names} | guesses | renamed
