"""Read the labelled table of `evaluate` or `repair`, and open the models on it."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from jttm.study.config import defaults
from jttm.study.config.checks import check_data, check_encoding
from jttm.study.config.guess.columns import guess_columns
from jttm.study.config.guess.study_text import Guesses, used
from jttm.study.config.loading import Overrides, StudySource, Written, read_study
from jttm.study.config.study_keys import nested
from jttm.study.data.attribute_settings import parse_attributes
from jttm.study.data.label_matching import check_label_map, table_label_of_each
from jttm.study.data.labelled_table import LabelledTable, read_table
from jttm.study.data.multi_label import label_columns
from jttm.study.data.prediction_columns import CLASS_PREFIX, PREDICTION, PROBABILITY, label_after
from jttm.study.data.tables import Tables
from jttm.study.io.chunks import Chunk, ReadOptions, column_key
from jttm.study.io.columns import Columns
from jttm.study.io.in_memory import Source
from jttm.study.results.table_models import ModelSource, TableModel
from jttm.trainables.errors import InputError
from jttm.trainables.spec import Data, StudySpec, to_keys


@dataclass(frozen=True)
class ModelTable:
    """A labelled table, and how it was read.

    A model that is made of columns needs no texts. In a table without any, the label column stands in for them.
    """

    spec: StudySpec
    named: Written  # the keys that the user gave
    tables: Tables
    table: LabelledTable
    all_columns: Sequence[str]  # `table.rows.columns` lacks those that hold predictions
    has_text: bool
    warnings: list[str]  # beside the table's own

    @property
    def rows(self) -> list[int]:
        return list(self.table.rows.rows.tolist())

    @property
    def text(self) -> list[str]:
        return self.spec.data.text if self.has_text else []

    def columns(self, names: Sequence[str]) -> Columns:
        data = self.spec.data
        required = dict.fromkeys([*data.text, *label_columns(data.label)], "data")
        return self.tables.columns(data, data.train, required, names, [])

    def read_again(self, spec: StudySpec) -> "ModelTable":
        """Return the same rows in the groups of another spec."""
        table = read_table(spec.data.train, replace(spec, data=replace(spec.data, find_families=False)), self.tables)
        rows = replace(table.rows, columns=self.table.rows.columns)
        split = replace(table.split, families=self.table.split.families)
        return replace(self, spec=spec, table=replace(table, rows=rows, split=split))

    def open(self, models: Sequence[ModelSource]) -> list[TableModel]:
        """Load the models, and check that they can read every row."""
        max_length = self.spec.model.max_length if self.named.has("model.max_length") else None
        opened = []
        for model in models:
            text, clean = self._text_of(model, models[0])
            opened.append(model.open(self.all_columns, self.table.rows.source, text, clean, max_length))
            opened[-1].check(self.columns(opened[-1].columns), self.rows)
        return opened

    def match_labels(self, models: Sequence[TableModel], label_map: Mapping[str, str]) -> list[list[str]]:
        """Return the table's name for each label of each model."""
        labels = self.table.labels
        check_label_map(label_map, [label for model in models for label in model.labels], labels)
        return [
            table_label_of_each(each.source.name, each.labels, labels, label_map, kind=each.kind) for each in models
        ]

    def _text_of(self, model: ModelSource, first: ModelSource) -> tuple[list[str], str | None]:
        """Return the text columns that a model reads, and how it cleans them. `spec` has those of the first model."""
        data = self.spec.data
        named_clean = data.clean if self.named.has("data.clean") else None
        if own := model.description:
            is_as_first = model is first or (first.description and first.description.text == own.text)
            has_own = set(map(column_key, own.text)) <= set(map(column_key, self.all_columns))
            can_be_renamed = self.named.has("data.text") and not has_own
            return self.text if is_as_first or can_be_renamed else own.text, named_clean or own.clean
        if model.reads_text and not self.named.has("data.text") and (first.description or not self.has_text):
            written = self.named.with_defaults({"data": {"label": data.label}})
            hidden = set(self.all_columns) - set(self.table.rows.columns)
            guessed = _guess(written, data, _WithoutColumns(self.tables, hidden.__contains__))
            return guessed["data.text"].value, named_clean
        return self.text, named_clean


def read_model_table(
    models: Sequence[ModelSource], source: Source, study: StudySource | None, overrides: Overrides
) -> ModelTable:
    """Read a table with the keys that the user gives, else those of the first model, else those that are guessed."""
    named = read_study(study or {}, overrides)
    written = named
    if description := models[0].description:
        written = read_study(description.study_keys(), overrides) if study is None else named
        written = written.with_defaults({"data": {"text": description.text}} if description.text else {})
    tables = Tables({} if isinstance(source, str) else {source.name: source.table})

    def spec_of(written: Written) -> StudySpec:
        spec = written.spec(to_keys(defaults.FOR_ONE_TABLE))
        alone: dict[str, Any] = dict.fromkeys(["dataset", "subset", "revision", "validation", "test"])
        return replace(spec, data=replace(spec.data, train=str(source), **alone))

    data = spec_of(written).data
    check_encoding(data.encoding)
    keys = {"data.text": data.text, "data.label": label_columns(data.label)}
    given = [name for key, names in keys.items() if written.has(key) for name in names]
    if scored := [name for name in given for model in models if model.is_own_column(name)]:
        raise InputError(f"{scored[0]!r} holds the model's predictions, so it cannot be data.text or data.label")
    is_prediction = partial(_is_prediction, models, set(map(column_key, given)))
    without_predictions = _WithoutColumns(tables, is_prediction)
    no_text: InputError | None = None
    try:
        guesses = _guess(written, data, without_predictions)
    except InputError as error:
        if error.key != "data.text" or written.has("data.text") or any(model.reads_text for model in models):
            raise
        no_text = error
        guesses = _guess(written.with_defaults({"data": {"text": [PREDICTION]}}), data, without_predictions)
    spec = spec_of(written.with_defaults(nested(used(guesses))))
    warnings = []
    if no_text:
        spec = replace(spec, data=replace(spec.data, text=label_columns(spec.data.label)[:1], find_families=False))
        if any(spec.data.text[0] in attribute.columns for attribute in parse_attributes(spec)):
            raise no_text
        warnings.append("no single text column was found, so no texts are searched for shortcuts; set data.text")
    else:
        check_data(spec.data)

    table = read_table(spec.data.train, spec, tables)
    rows = replace(table.rows, columns=[name for name in table.rows.columns if not is_prediction(name)])
    return ModelTable(spec, named, tables, replace(table, rows=rows), table.rows.columns, not no_text, warnings)


def require_counted_group(read: ModelTable) -> None:
    groups = read.table.split.groups
    if not groups.counted.any():
        raise InputError(
            f"min_group_size is {groups.min_size:,}, but the largest group of {read.table.rows.source} has "
            f"{groups.sizes.max():,} rows; add --set min_group_size=1"
        )


def _guess(written: Written, data: Data, tables: Tables) -> Guesses:
    """Guess the keys that `written` leaves out, as `init` does. No split is drawn, so no split column is."""
    if written.has("data.text") and written.has("data.label"):
        return {}
    if written.has("data.text"):
        data = replace(data, text=written.keys["data"]["text"])
    undivided = written.with_defaults({"data": {"split": {"test": 0}}})
    return guess_columns(undivided, data, tables)[0]


def _is_prediction(models: Sequence[ModelSource], named: set[str], column: str) -> bool:
    """Return whether a column holds predictions, so that it must not be taken for a label or a shortcut."""
    is_written = column_key(column) in map(column_key, (PREDICTION, PROBABILITY)) or label_after(CLASS_PREFIX, column)
    return column_key(column) not in named and bool(is_written or any(each.is_own_column(column) for each in models))


class _WithoutColumns(Tables):
    """Yields the chunks of other `Tables` without some of their columns."""

    def __init__(self, tables: Tables, is_hidden: Callable[[str], bool]) -> None:
        super().__init__()
        self._tables = tables
        self._is_hidden = is_hidden

    def chunks(self, data: Data, source: Source, options: ReadOptions) -> Iterator[Chunk]:
        for chunk in self._tables.chunks(data, source, options):
            kept = [index for index, name in enumerate(chunk.names) if not self._is_hidden(name)]
            names = [chunk.names[index] for index in kept]
            yield replace(chunk, names=names, column=partial(_kept_column, chunk, kept), objects=None)


def _kept_column(chunk: Chunk, kept: Sequence[int], index: int) -> list[Any]:
    return chunk.column(kept[index])
