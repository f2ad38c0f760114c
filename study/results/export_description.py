"""jttm.json, the file from which `jttm predict` and `jttm evaluate` learn how an exported model reads a table."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, Literal, NotRequired, Self, TypedDict

import numpy as np
from pydantic import BaseModel, Field, FiniteFloat, ValidationError, model_validator

from jttm.analysis.calibration import Calibration
from jttm.analysis.results import AgainstErm
from jttm.study.config.loading import table_spec
from jttm.study.data.attribute_settings import parse_attributes
from jttm.study.data.attributes import GroupAttribute
from jttm.study.data.rule_offsets import ValueOffsets
from jttm.trainables.errors import InputError
from jttm.trainables.methods.last_layer import LastLayer
from jttm.trainables.parameters import Params
from jttm.trainables.spec import Name, StudySpec, to_keys
from jttm.trainables.store.files import read_json
from jttm.trainables.store.records import Scores

EXPORT_FORMAT = 1
# A model with rules, or one that is made of columns, has this format. An earlier release would predict wrongly with it.
NEWEST_FORMAT = 2
LABEL_KEYS = ("label", "label_map", "label_threshold", "unlabelled")
DESCRIPTION = "jttm.json"


class Registered(TypedDict):
    """A version of a model in MLflow's registry."""

    name: str
    version: int
    uri: str  # what `mlflow.pyfunc.load_model` takes


class Exported(TypedDict):
    """The contents of an exported model's jttm.json, which `export` returns."""

    format: int
    study: str  # its name
    method: str
    trial: int
    params: Params
    seed: int
    refit_share: float | None  # of the refitted layer in the last layer; None without a refit
    text: list[str]  # the columns that the model reads
    clean: str | None  # the study's `data.clean`
    table: dict[str, Any]  # the study-file keys with which `evaluate` finds a table's labels and groups
    max_length: int  # in tokens
    trust_remote_code: bool  # whether loading the model runs its own code
    calibration: Calibration | None  # None leaves the softmax of the logits as it is
    validation: Scores
    test: Scores | None  # None without a confirmation run on a test split
    against_erm: AgainstErm | None
    registered: NotRequired[Registered]  # returned with `register`, and not in the file


class _ValidCalibration(BaseModel):
    temperature: Annotated[FiniteFloat, Field(gt=0)]
    offsets: dict[str, FiniteFloat]

    def as_dict(self) -> Calibration:
        return {"temperature": self.temperature, "offsets": self.offsets}


class _ValidOffsets(BaseModel):
    values: list[str]
    offsets: list[FiniteFloat]


class Rules(BaseModel):
    """The offsets that `repair --with-rules` adds to the logits."""

    groups: Annotated[dict[str, dict[str, Any]], Field(min_length=1)]  # the attributes, as in a study file
    offsets: list[_ValidOffsets]

    def entries(self) -> list[ValueOffsets]:
        return [ValueOffsets(values=entry.values, offsets=entry.offsets) for entry in self.offsets]


class ColumnLayer(BaseModel):
    """A repaired `columns:` model, whose logits are a linear function of the logarithms of those probabilities."""

    prefix: Name
    labels: Annotated[list[Name], Field(min_length=1)]  # one for each column
    weight: list[list[FiniteFloat]]
    bias: list[FiniteFloat]

    @model_validator(mode="after")
    def _has_a_value_for_each_class(self) -> Self:
        if {len(self.bias), len(self.weight), *map(len, self.weight)} != {max(2, len(self.labels))}:
            raise ValueError("its weight and bias do not fit its labels")
        return self

    def layer(self) -> LastLayer:
        return LastLayer(np.array(self.weight), np.array(self.bias))


class Description(BaseModel):
    """The keys of jttm.json that predicting and evaluating need. The others are ignored."""

    text: Annotated[list[Name], Field(max_length=2)]  # Only a model that is made of columns can do without.
    max_length: int = Field(ge=8)
    clean: Literal["fever"] | None
    trust_remote_code: bool
    table: dict[str, Any]
    calibration: _ValidCalibration | None = None
    rules: Rules | None = None
    columns: ColumnLayer | None = None

    def study_keys(self) -> dict[str, Any]:
        """Return the study-file keys of the columns and groups that the model was made with."""
        columns = {"text": self.text, "clean": self.clean} if self.text else {}
        return self.table | {"data": self.table.get("data", {}) | columns}

    def rule_attributes(self, text: Sequence[str]) -> list[GroupAttribute]:
        """Return the readers of the attributes that the rules depend on. `text` names the columns of the texts."""
        if self.rules is None:
            return []
        return parse_attributes(table_spec({"groups": self.rules.groups, "data": {"text": list(text)} if text else {}}))


def table_keys(spec: StudySpec) -> dict[str, Any]:
    """Return the keys with which `evaluate` finds the same labels and groups in another table."""
    return {
        "data": {key: getattr(spec.data, key) for key in LABEL_KEYS},
        "groups": to_keys(spec.attributes),
        "min_group_size": spec.min_group_size,
        "count_missing_groups": spec.count_missing_groups,
    }


def read_description(folder: Path, trust_remote_code: bool) -> Description:
    """Return an exported model's jttm.json.

    Raise InputError if it is absent, invalid or of a newer format, or if the model has code that is not trusted.
    """
    path = folder / DESCRIPTION
    content = read_json(path) if path.is_file() else None
    if not isinstance(content, dict) or not isinstance(content.get("format"), int):
        raise InputError(f"{folder} is not a model written by `jttm export`: it has no valid {DESCRIPTION}")
    if content["format"] > NEWEST_FORMAT:
        raise InputError(
            f"{folder} has format version {content['format']}, and this jttm reads up to {NEWEST_FORMAT}; upgrade jttm"
        )
    try:
        # The exports of earlier releases lack these keys.
        description = Description.model_validate({"clean": None, "trust_remote_code": False, "table": {}} | content)
    except ValidationError as error:
        problem = error.errors()[0]
        raise InputError(
            f"{path}: {problem['loc'][0]}: {problem['msg'].lower()}; correct it, or export the model again"
        ) from error
    if not (description.text or description.columns) or not isinstance(description.table.get("data", {}), dict):
        key = "table" if description.text or description.columns else "text"
        raise InputError(f"{path}: {key}: it does not name the columns; correct it, or export the model again")
    if description.trust_remote_code and not trust_remote_code:
        raise InputError(f"the model in {folder} needs its own code to run; if you trust it, add --trust-remote-code")
    return description
