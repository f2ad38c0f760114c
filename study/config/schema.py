"""The keys of a study file. docs/study-file.md describes them."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, PlainSerializer, PlainValidator, model_validator

from jttm.search_spaces.plans import MOST_TRIALS
from jttm.study.io.in_memory import InMemory, Source
from jttm.trainables.config.study_config import Head, ThresholdScale

SplitName = Literal["train", "validation", "test"]
SPLITS: tuple[str, ...] = ("train", "validation", "test")


def _as_text(value: object) -> object:
    return str(value) if isinstance(value, int) and not isinstance(value, bool) else value


def _as_label(value: object) -> object:
    return str(value) if isinstance(value, int | float) else value


def _as_source(value: object) -> Source:
    if not (value := _as_text(value)) or not isinstance(value, str | InMemory):
        raise ValueError("should be one path, a glob such as part-*.csv, or a split's name")
    return value


def _as_label_map(value: object) -> object:
    return {str(number): name for number, name in enumerate(value)} if isinstance(value, list) else value


def _for_each_split(value: object) -> object:
    return value if isinstance(value, dict) else dict.fromkeys(SPLITS, value)


def _as_list(value: object) -> object:
    return value if isinstance(value, list) else [value]


# YAML reads a name such as 2024 as a number.
Label = Annotated[str, BeforeValidator(_as_label)]
Table = Annotated[Source, PlainValidator(_as_source), PlainSerializer(str)]
Name = Annotated[str, Field(min_length=1), BeforeValidator(_as_text)]
Names = Annotated[list[Name], Field(min_length=1), BeforeValidator(_as_list)]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, frozen=True, allow_inf_nan=False, serialize_by_alias=True)


class DataSection(Section):
    @model_validator(mode="before")
    @classmethod
    def _without_empty_keys(cls, keys: object) -> object:
        """As when the lines below a key are commented out."""
        if not isinstance(keys, dict):
            return keys
        return {key: value for key, value in keys.items() if value is not None or key not in cls.model_fields}


class Division(DataSection):
    column: Name | None = None
    values: dict[str, SplitName | None] = {}
    validation: float | None = Field(default=None, gt=0, lt=1)
    test: float | None = Field(default=None, ge=0, lt=1)
    keep_together: Annotated[list[Name], BeforeValidator(_as_list)] = []


class Data(DataSection):
    train: Table
    validation: Table | None = None
    test: Table | None = None
    dataset: Name | None = None
    subset: Name | None = None
    revision: Name | None = None
    text: Annotated[Names, Field(max_length=2)] = ["text"]
    label: Name = "label"
    label_map: Annotated[dict[str, Annotated[Label, Field(pattern=r"\S")] | None], BeforeValidator(_as_label_map)] = {}
    label_threshold: float | None = None
    unlabelled: Annotated[list[Label], BeforeValidator(_as_list)] | None = None
    clean: Literal["fever"] | None = None
    split: Division = Division()
    limit: Annotated[dict[str, Annotated[int, Field(ge=1)]], BeforeValidator(_for_each_split)] = {}
    seed: int = Field(default=0, ge=0, lt=2**31)

    def sources(self) -> dict[str, Source]:
        """Of the splits that have one of their own. With `dataset`, their names there."""
        return {name: source for name in SPLITS if (source := getattr(self, name)) is not None}


class Attribute(Section):
    words: Any = None
    within: Names | None = Field(default=None, alias="in")
    column: Name | None = None
    columns: Names | None = None
    threshold: float | None = None


class Model(Section):
    name: Name = "google/bert_uncased_L-2_H-128_A-2"
    revision: Name | None = None
    max_length: int = Field(default=128, ge=8)
    head: Head = "stock"
    trust_remote_code: bool = False


class Search(Section):
    trials: int | None = Field(default=None, ge=1, le=MOST_TRIALS)
    seeds: int = Field(default=1, ge=1, le=100)
    sampler: Literal["tpe", "random", "grid"] = "tpe"
    threshold_scale: ThresholdScale = "quantile"
    max_average_drop: float | None = Field(default=None, ge=0, lt=1)
    pruner: Literal["none", "median"] = "none"
    prune_at: Annotated[
        list[Annotated[float, Field(ge=0.01, le=0.99)]], Field(min_length=1), BeforeValidator(_as_list)
    ] = [0.25, 0.5, 0.75]
    space: dict[str, Any] = {}


class Confirm(Section):
    seeds: int = Field(default=5, ge=0, le=100)
    comparisons: list[Annotated[list[Name], Field(min_length=2, max_length=2)]] | None = None
    metrics: Names = ["worst_group", "average"]


class Resources(Section):
    cpus: float = Field(default=1, ge=0.01)
    gpus: float | None = Field(default=None, ge=0)
    slots: int | None = Field(default=None, ge=1)


class Tracking(Section):
    mlflow: Name | None = None
    optuna: Name | None = None


class Settings(Section):
    name: Annotated[Name, Field(max_length=200)]
    seed: int = Field(default=0, ge=0, lt=2**31)
    data: Data
    groups: dict[Name, Attribute] = {}
    min_group_size: int = Field(default=1, ge=1)
    model: Model = Model()
    # These two, and the search space, are checked by the rules in jttm.trainables, which a user's Tuner shares.
    training: dict[str, Any] = {}
    stage1: dict[str, Any] = {}
    methods: Names = ["erm", "jtt", "jtt-m"]
    search: Search = Search()
    confirm: Confirm = Confirm()
    resources: Resources = Resources()
    tracking: Tracking = Tracking()
    max_hours: float | None = Field(default=None, gt=0)
    checkpoint_minutes: float = Field(default=10, gt=0)
    stage1_cache: Name | None = None
