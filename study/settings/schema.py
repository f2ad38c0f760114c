"""The keys of a study file. docs/study-file.md describes them."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

from jttm.search_spaces.plans import MOST_TRIALS
from jttm.trainables.recipe import Head, ThresholdScale


def _as_text(value: object) -> object:
    return str(value) if isinstance(value, int) and not isinstance(value, bool) else value


def _as_list(value: object) -> object:
    return value if isinstance(value, list) else [value]


# YAML reads a name such as 2024 as a number.
Text = Annotated[str, BeforeValidator(_as_text)]
Name = Annotated[str, Field(min_length=1), BeforeValidator(_as_text)]
Names = Annotated[list[Name], Field(min_length=1), BeforeValidator(_as_list)]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, frozen=True, allow_inf_nan=False, serialize_by_alias=True)


class Data(Section):
    train: Name
    validation: Name
    test: Name | None = None
    dataset: Name | None = None
    subset: Name | None = None
    revision: Name | None = None
    text: Annotated[Names, Field(max_length=2)] = ["text"]
    label: Name = "label"
    unlabelled: list[Text] | None = None
    clean: Literal["fever"] | None = None

    def sources(self) -> dict[str, str]:
        """Each split's file, or its name on the hub."""
        return {"train": self.train, "validation": self.validation} | ({"test": self.test} if self.test else {})


class Attribute(Section):
    words: Any = None
    within: Names | None = Field(default=None, alias="in")
    column: Name | None = None


class Model(Section):
    name: Name = "google/bert_uncased_L-2_H-128_A-2"
    revision: Name | None = None
    max_length: int = Field(default=128, ge=8)
    head: Head = "stock"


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
