"""The models that `evaluate`, `predict` and `repair` take: a transformers classifier, or columns of the table."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np
import scipy

from jttm.analysis.evaluation import ModelOutputs, ModelReading
from jttm.study.data.categories import name_key
from jttm.study.data.label_matching import OTHER_ANSWER, LabelKind, score_labels
from jttm.study.data.prediction_columns import (
    ROUNDING,
    label_after,
    probability_columns,
    read_answers,
    read_probabilities,
)
from jttm.study.data.rule_offsets import add_offsets, rows_by_values
from jttm.study.data.texts import cleaned, is_null, texts
from jttm.study.io.chunks import column_key
from jttm.study.io.columns import Columns, require_columns
from jttm.study.results.export_description import DESCRIPTION, Description, read_description
from jttm.study.results.table_classifier import TableClassifier
from jttm.trainables.data.split import Floats
from jttm.trainables.errors import InputError
from jttm.trainables.methods.last_layer import LastLayer
from jttm.trainables.store.files import user_path

MIN_WRITTEN_PROBABILITY = 1e-6  # A written 0 counts as this, which is the last decimal that `predict` writes.


@dataclass(frozen=True)
class ModelSource:
    """What a MODEL argument names. Nothing is loaded yet."""

    name: str  # without the folder's path, because results get shared
    location: Path | str | None = None  # a folder, or a name on the hub
    description: Description | None = None
    label_column: str | None = None
    prefix: str | None = None  # of the columns with the probabilities
    trust_remote_code: bool = False

    @classmethod
    def of(cls, model: str, trust_remote_code: bool) -> Self:
        path = user_path(model)
        if model and path.is_dir():
            folder = path.resolve()
            description = read_description(folder, trust_remote_code) if (folder / DESCRIPTION).exists() else None
            prefix = description.columns.prefix if description and description.columns else None
            return cls(folder.name, folder, description, prefix=prefix, trust_remote_code=trust_remote_code)
        form, colon, name = model.partition(":")
        if colon and form in ("column", "columns") and name.strip():
            return cls(model, label_column=name) if form == "column" else cls(model, prefix=name)
        if not model or colon or path.exists() or model.startswith((".", "/", "~")) or model.count("/") > 1:
            raise InputError(
                f"{model!r} is not a model: give a model's folder, its name on the hub, column:NAME or columns:PREFIX"
            )
        return cls(model, model, trust_remote_code=trust_remote_code)

    @property
    def reads_text(self) -> bool:
        return self.label_column is None and self.prefix is None

    def is_own_column(self, name: str) -> bool:
        """Return whether a column holds this model's predictions."""
        if self.label_column is not None:
            return column_key(name) == column_key(self.label_column)
        return self.prefix is not None and bool(label_after(self.prefix, name))

    def open(
        self, names: Sequence[str], source: str, text: Sequence[str], clean: str | None, max_length: int | None = None
    ) -> "TableModel":
        """Return the model for a table with the columns `names`. Raise InputError if it lacks one that is read."""
        if self.label_column is not None:
            require_columns({self.label_column: f"the model is {self.name}"}, names, source)
            return AnswerColumn(self, self.label_column)
        rules = self.description.rule_attributes(text) if self.description else []
        require_columns({name: "the model's rules read it" for rule in rules for name in rule.columns}, names, source)
        if self.prefix is not None:
            return ProbabilityColumns(self, text, probability_columns(self.prefix, names, source))
        require_columns(dict.fromkeys(text, "the model reads it"), names, source)
        return TextModel(self, text, clean, max_length)


class TableModel(ABC):
    """A model that gives each row of a table one of its `labels`."""

    labels: list[str]
    kind: LabelKind
    inputs: list[str]  # the columns that it predicts from

    def __init__(self, source: ModelSource) -> None:
        self.source = source

    @property
    def columns(self) -> list[str]:
        """All columns that it reads."""
        return self.inputs

    def check(self, columns: Columns, rows: Sequence[int]) -> None:
        """Raise InputError if a row cannot be predicted. This is quick, and `labels` is complete after it."""
        self.outputs(columns, rows)

    @abstractmethod
    def outputs(self, columns: Columns, rows: Sequence[int]) -> ModelOutputs: ...

    def reading(self, matched: Sequence[str]) -> ModelReading:
        """Return how it read the table. `matched` has the class of each of its labels."""
        label_map = {label: name for label, name in zip(self.labels, matched, strict=True) if name != OTHER_ANSWER}
        return ModelReading(model=self.source.name, columns=self.columns, label_map=label_map, truncated_rows=0)

    def warnings(self) -> Iterator[str]:
        yield from ()


class AnswerColumn(TableModel):
    """The labels in one column. `labels` are those of the rows that were read last."""

    kind = "answers"

    def __init__(self, source: ModelSource, column: str) -> None:
        super().__init__(source)
        self.inputs = [column]

    def outputs(self, columns: Columns, rows: Sequence[int]) -> ModelOutputs:
        self.labels, predicted = read_answers(columns, self.inputs[0], rows)
        return ModelOutputs(predicted, None)


class LinearModel(TableModel):
    """A model whose logits come from a last linear layer, and then from any rules of a repair."""

    def __init__(self, source: ModelSource, text: Sequence[str]) -> None:
        super().__init__(source)
        description = source.description
        self._rules = description.rule_attributes(text) if description else []
        self._offsets = description.rules.entries() if description and description.rules else []
        if any(len(entry["offsets"]) != len(self.labels) for entry in self._offsets):
            raise InputError(f"the rules in the {DESCRIPTION} of {source.name} lack an offset for one of its labels")

    @property
    def columns(self) -> list[str]:
        return list(dict.fromkeys([*self.inputs, *(name for rule in self._rules for name in rule.columns)]))

    @abstractmethod
    def embed(self, columns: Columns, rows: Sequence[int]) -> tuple[Floats, LastLayer]:
        """Return the input of the last layer, and that layer."""

    def _with_rules(self, logits: Floats, columns: Columns, rows: Sequence[int]) -> Floats:
        return add_offsets(logits, self._offsets, rows_by_values(self._rules, columns, rows)) if self._rules else logits


class ProbabilityColumns(LinearModel):
    """The probabilities in some columns. Their logarithms are the input of its last layer."""

    def __init__(self, source: ModelSource, text: Sequence[str], by_label: dict[str, str]) -> None:
        stored = source.description.columns if source.description else None
        if stored:
            by_key = {name_key(label): column for label, column in by_label.items()}
            if by_key.keys() != set(map(name_key, stored.labels)):
                raise InputError(
                    f"{source.name} reads the probabilities of {', '.join(stored.labels)} from the columns "
                    f"{source.prefix}LABEL, but the table has those of {', '.join(by_label)}"
                )
            by_label = {label: by_key[name_key(label)] for label in stored.labels}
        self.column_labels = list(by_label)
        self.inputs = list(by_label.values())
        self.kind = "score" if len(by_label) == 1 else "classes"
        self.labels = score_labels(*by_label) if len(by_label) == 1 else list(by_label)
        classes = len(self.labels)
        self._layer = stored.layer() if stored else LastLayer(np.eye(classes), np.zeros(classes))
        self._has_short_rows = False
        super().__init__(source, text)

    def embed(self, columns: Columns, rows: Sequence[int]) -> tuple[Floats, LastLayer]:
        values = read_probabilities(columns, self.inputs, rows)
        sums = values.sum(axis=1, keepdims=True)
        self._has_short_rows |= bool((sums < 1 - ROUNDING * len(self.inputs)).any())
        return np.log(np.maximum(values / sums, MIN_WRITTEN_PROBABILITY)), self._layer

    def outputs(self, columns: Columns, rows: Sequence[int]) -> ModelOutputs:
        logits = self._with_rules(self._layer.logits(self.embed(columns, rows)[0]), columns, rows)
        return ModelOutputs(logits.argmax(axis=1), scipy.special.softmax(logits, axis=1))

    def warnings(self) -> Iterator[str]:
        if self._has_short_rows:
            yield "some rows' probabilities add up to less than 1, and were scaled up; check that no column is missing"


class TextModel(LinearModel):
    """A transformers classifier that reads one or two text columns. A null text is empty."""

    def __init__(self, source: ModelSource, text: Sequence[str], clean: str | None, max_length: int | None) -> None:
        assert source.location is not None
        self.classifier = TableClassifier(source.location, source.description, source.trust_remote_code, max_length)
        self.labels = self.classifier.labels
        self.kind = "score" if self.classifier.has_one_output else "classes"
        self.inputs = list(text)
        self.clean = clean
        super().__init__(source, text)

    def check(self, columns: Columns, rows: Sequence[int]) -> None:
        read_texts(columns, self.inputs, rows, self.clean)
        self._with_rules(np.zeros((len(rows), len(self.labels))), columns, rows)

    def outputs(self, columns: Columns, rows: Sequence[int]) -> ModelOutputs:
        outputs, _ = self.classifier.run(read_texts(columns, self.inputs, rows, self.clean))
        logits = np.log(np.maximum(outputs, np.finfo(np.float32).tiny), dtype=float)
        return ModelOutputs(self._with_rules(logits, columns, rows).argmax(axis=1), self.classifier.calibrated(outputs))

    def embed(self, columns: Columns, rows: Sequence[int]) -> tuple[Floats, LastLayer]:
        if layer := self.classifier.last_layer():
            text_columns = read_texts(columns, self.inputs, rows, self.clean)
            self.classifier.require_readable(text_columns)
            outputs, embeddings = self.classifier.run(text_columns, True)
            if np.allclose(layer.probabilities(embeddings), outputs, atol=1e-3):
                return embeddings, layer
        raise InputError(
            f"the logits of {self.source.name} do not come from a last linear layer with a bias, which a repair "
            "changes. Write its probabilities with `jttm predict --probabilities`, and repair columns:probability_"
        )

    def reading(self, matched: Sequence[str]) -> ModelReading:
        return {**super().reading(matched), "truncated_rows": self.classifier.truncated_rows}

    def warnings(self) -> Iterator[str]:
        return self.classifier.warnings()


def read_texts(columns: Columns, names: Sequence[str], rows: Sequence[int], clean: str | None) -> list[list[str]]:
    """Return the texts of these rows, by column, as a model reads them. A null text is empty."""
    filled = {name: ["" if is_null(cell) else cell for cell in columns.values[name]] for name in names}
    return [cleaned(texts(replace(columns, values=filled), name, rows), clean) for name in names]
