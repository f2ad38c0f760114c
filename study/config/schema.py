"""The keys of a study file, with their types and defaults. docs/study-file.md describes them."""

from typing import Annotated, Any, Literal

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainSerializer,
    PlainValidator,
    model_validator,
)

from jttm.search_spaces.plans import MAX_TRIALS
from jttm.study.data.words import WordRule
from jttm.study.io.in_memory import InMemory, Source
from jttm.trainables.spec import Head, ThresholdScale

SplitName = Literal["train", "validation", "test"]
SPLITS: tuple[str, ...] = ("train", "validation", "test")
DecimalMark = Literal[".", ",", "either"]
TextFeature = Literal["capital word", "mostly capitals", "no capitals", "digits", "url", "emoji"]


def _as_text(value: object) -> object:
    """Turn a whole number into text, since YAML reads a name such as 2024 as a number."""
    return str(value) if isinstance(value, int) and not isinstance(value, bool) else value


def _as_label(value: object) -> object:
    """Turn a number or a boolean into text."""
    return str(value) if isinstance(value, int | float) else value


def _as_source(value: object) -> Source:
    value = _as_text(value)
    if not value or not isinstance(value, str | InMemory):
        raise ValueError("should be one path, a glob such as part-*.csv, or a split's name")
    return value


def _check_encoding(name: str) -> str:
    """Raise ValueError unless Python has a text codec of this name. Codecs such as base64 do not count."""
    try:
        "a".encode(name)
    except (LookupError, ValueError) as error:
        raise ValueError("should be a text encoding that Python knows, such as utf-8 or windows-1250") from error
    return name


def _as_label_map(value: object) -> object:
    """Turn a list of names into a map from each position to its name."""
    return {str(number): name for number, name in enumerate(value)} if isinstance(value, list) else value


def _for_each_split(value: object) -> object:
    """Apply a single value to every split."""
    return value if isinstance(value, dict) else dict.fromkeys(SPLITS, value)


def _as_extra_test(value: object) -> object:
    return value if isinstance(value, dict) else {"file": value}


def _as_list(value: object) -> object:
    return value if isinstance(value, list) else [value]


Label = Annotated[str, BeforeValidator(_as_label)]
Table = Annotated[Source, PlainValidator(_as_source), PlainSerializer(str)]
Name = Annotated[str, Field(min_length=1), BeforeValidator(_as_text)]
Bounds = Annotated[list[float], Field(min_length=1), BeforeValidator(_as_list)]
Names = Annotated[list[Name], Field(min_length=1), BeforeValidator(_as_list)]


class Section(BaseModel):
    """A section of the study file. Unknown keys and values of the wrong type are errors."""

    model_config = ConfigDict(extra="forbid", strict=True, frozen=True, allow_inf_nan=False, serialize_by_alias=True)


class DataSection(Section):
    """A section in which a key without a value gets its default."""

    @model_validator(mode="before")
    @classmethod
    def _drop_empty_keys(cls, keys: object) -> object:
        """Drop known keys whose value is None, as it is when the lines below a key are commented out."""
        if not isinstance(keys, dict):
            return keys
        return {key: value for key, value in keys.items() if value is not None or key not in cls.model_fields}


class Division(DataSection):
    """`data.split`: how validation and test rows are taken from the training source."""

    column: Name | None = None
    values: dict[str, SplitName | None] = {}
    validation: float | None = Field(default=None, gt=0, lt=1)
    test: float | None = Field(default=None, ge=0, lt=1)
    min_group_rows: int | None = Field(default=None, ge=1)
    keep_together: Annotated[list[Name], BeforeValidator(_as_list)] = []


class Attribute(Section):
    """An entry of `groups`: an attribute given by the texts, by one column, or by several columns."""

    words: Any = None
    within: Names | None = Field(default=None, alias="in")
    rule: WordRule | None = None
    contains: Names | None = None
    has: TextFeature | None = None
    length: Bounds | None = None
    characters: Bounds | None = None
    overlap: Bounds | None = None
    column: Name | None = None
    several: bool | None = None
    values: Annotated[list[Label], Field(min_length=1), BeforeValidator(_as_list)] | None = None
    ranges: Bounds | None = None
    columns: Names | None = None
    threshold: float | None = None
    each: Annotated[dict[Name, "Attribute"], Field(min_length=1)] | None = None


class ExtraTest(Section):
    """An entry of `data.extra_tests`. `labels` gives the file's name for each of the study's labels that differs."""

    file: Name
    labels: dict[Label, Label] = {}
    groups: dict[Name, Attribute] | None = None  # the default is the study's


class Data(DataSection):
    """`data`: where the rows come from, and which columns hold the text and the label."""

    train: Table
    validation: Table | None = None
    test: Table | None = None
    dataset: Name | None = None
    subset: Name | None = None
    revision: Name | None = None
    encoding: Annotated[Name, AfterValidator(_check_encoding)] | None = None
    columns: Names | None = None
    extra_fields: Literal["join", "ignore"] | None = None
    decimal: DecimalMark | None = None
    text: Annotated[Names, Field(max_length=2)] = ["text"]
    label: Name = "label"
    label_map: Annotated[dict[str, Annotated[Label, Field(pattern=r"\S")] | None], BeforeValidator(_as_label_map)] = {}
    label_threshold: float | None = None
    unlabelled: Annotated[list[Label], BeforeValidator(_as_list)] | None = None
    clean: Literal["fever"] | None = None
    corrections: Name | None = None
    extra_tests: dict[Name, Annotated[ExtraTest, BeforeValidator(_as_extra_test)]] = {}
    split: Division = Division()
    limit: Annotated[dict[str, Annotated[int, Field(ge=1)]], BeforeValidator(_for_each_split)] = {}
    seed: int = Field(default=0, ge=0, lt=2**31)

    def sources(self) -> dict[str, Source]:
        """Return the source of each split that has one. With `dataset`, a source is a split's name in that data set."""
        return {name: source for name in SPLITS if (source := getattr(self, name)) is not None}


class Discovery(DataSection):
    """`discovery`: how shortcuts are looked for."""

    ignore: Annotated[list[Annotated[Label, Field(min_length=1)]], BeforeValidator(_as_list)] = []


class Model(Section):
    """`model`: the pretrained encoder and its classification head."""

    name: Name = "google/bert_uncased_L-2_H-128_A-2"
    revision: Name | None = None
    max_length: int = Field(default=128, ge=8)
    head: Head = "stock"
    trust_remote_code: bool = False


class Constraint(Section):
    """An entry of `search.constraints`: the bounds on one metric of a method's best trial."""

    min: float | None = None
    max: float | None = None
    max_below_erm: float | None = Field(default=None, ge=0)
    max_above_erm: float | None = Field(default=None, ge=0)


class Search(Section):
    """`search`: the hyperparameter search of each method."""

    strategy: Literal["single", "race"] = "single"
    trials: int | None = Field(default=None, ge=1, le=MAX_TRIALS)
    seeds: int = Field(default=1, ge=1, le=100)
    sampler: Literal["tpe", "random", "grid"] = "tpe"
    threshold_scale: ThresholdScale = "quantile"
    objective: Name = "worst_group"
    direction: Literal["maximize", "minimize"] | None = None
    constraints: dict[Name, Constraint] = {}
    max_average_drop: float | None = Field(default=None, ge=0, lt=1)
    pruner: Literal["none", "median"] = "none"
    prune_at: Annotated[
        list[Annotated[float, Field(ge=0.01, le=0.99)]], Field(min_length=1), BeforeValidator(_as_list)
    ] = [0.25, 0.5, 0.75]
    space: dict[str, Any] = {}


class Confirm(Section):
    """`confirm`: the runs that retrain each method's best trial on new seeds, and the comparisons between them."""

    seeds: int = Field(default=5, ge=0, le=100)
    comparisons: list[Annotated[list[Name], Field(min_length=2, max_length=2)]] | None = None
    metrics: Names = ["worst_group", "average"]


class Resources(Section):
    """`resources`: the CPUs and GPUs of one run, how many runs train at once, and the path that they take on a GPU."""

    cpus: float = Field(default=1, ge=0.01)
    gpus: float | None = Field(default=None, ge=0)
    slots: int | None = Field(default=None, ge=1)
    tuned: bool = False


class Tracking(Section):
    """`tracking`: where to log to MLflow and Optuna."""

    mlflow: Name | None = None
    optuna: Name | None = None


class Settings(Section):
    """A whole study file."""

    name: Annotated[Name, Field(max_length=200)]
    seed: int = Field(default=0, ge=0, lt=2**31)
    data: Data
    groups: dict[Name, Attribute] = {}
    discovery: Discovery = Discovery()
    min_group_size: int = Field(default=1, ge=1)
    model: Model = Model()
    # jttm.trainables validates `training`, `stage1` and `search.space`, so that a user's Tuner gets the same checks.
    training: dict[str, Any] = {}
    stage1: dict[str, Any] = {}
    methods: Names = ["erm", "jtt", "jtt-m"]
    metrics: Annotated[list[Name], BeforeValidator(_as_list)] = []
    search: Search = Search()
    confirm: Confirm = Confirm()
    resources: Resources = Resources()
    tracking: Tracking = Tracking()
    max_hours: float | None = Field(default=None, gt=0)
    checkpoint_minutes: float = Field(default=10, gt=0)
    stage1_cache: Name | None = None

    _has_preset_strategy: bool = False
    _has_default_name: bool = False
    _finds_groups: bool = False  # `groups` has `auto`
