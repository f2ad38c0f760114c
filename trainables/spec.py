"""A study's settings, with every value resolved. The fields are the keys of a study file.

docs/study-file.md describes them, and `jttm.study.config.defaults` holds their defaults.
"""

from collections.abc import Mapping
from dataclasses import Field, dataclass, field, fields, is_dataclass, replace
from functools import cache
from pathlib import Path
from types import UnionType
from typing import Annotated, Any, Literal, Self, TypeVar, Union, cast, get_args, get_origin, get_type_hints

from jttm.trainables.parameters import POSITIVE, Number, OneOf, Rule

SplitName = Literal["train", "validation", "test"]
SPLITS: tuple[SplitName, ...] = ("train", "validation", "test")
ThresholdScale = Literal["quantile", "error_share", "distance", "paper"]
Head = Literal["stock", "relu"]
WordRule = Literal["unicode", "paper"]
TextFeature = Literal["capital word", "mostly capitals", "no capitals", "digits", "url", "emoji"]
DecimalMark = Literal[".", ",", "either"]  # "either" reads both as the decimal mark; a study file cannot ask for it

MAX_TRIALS = 100_000
# A search has at most 100 seeds, so the three sets of seeds never overlap.
RACE_SEED_OFFSET = 500
CONFIRM_SEED_OFFSET = 1000
# The metadata of a field that jttm works out, and that a study file cannot set.
DERIVED = {"derived": True}


@dataclass(frozen=True)
class Length:
    """The lengths that a text, a list or a mapping may have. Pydantic reads this from an annotation."""

    minimum: int = 1
    maximum: int | None = None

    def __get_pydantic_core_schema__(self, annotated: Any, schema_of: Any) -> Any:
        limits = {"min_length": self.minimum} | ({"max_length": self.maximum} if self.maximum else {})
        return schema_of(annotated) | limits


Name = Annotated[str, Length()]
Names = Annotated[list[Name], Length()]
Real = Annotated[float, Number()]
Bounds = Annotated[list[Real], Length()]
Count = Annotated[int, Number(1, whole=True)]
Seed = Annotated[int, Number(0, 2**31 - 1, whole=True)]
Positive = Annotated[float, POSITIVE]
NotNegative = Annotated[float, Number(0)]
Fraction = Annotated[float, Number(0, 1)]
FractionUnderOne = Annotated[float, Number(0, 1, includes_maximum=False)]


@dataclass(frozen=True)
class Attribute:
    """An entry of `groups`: an attribute given by the texts, by one column, or by several columns."""

    words: Any = None
    within: Names | None = field(default=None, metadata={"alias": "in"})
    rule: WordRule | None = None
    contains: Names | None = None
    has: TextFeature | None = None
    length: Bounds | None = None
    characters: Bounds | None = None
    overlap: Bounds | None = None
    column: Name | None = None
    several: bool | None = None
    values: Annotated[list[str], Length()] | None = None
    ranges: Bounds | None = None
    columns: Names | None = None
    threshold: Real | None = None
    each: dict[Name, "Attribute"] | None = None


@dataclass(frozen=True)
class ExtraTest:
    """An entry of `data.extra_tests`."""

    file: Name
    labels: dict[str, str] = field(default_factory=dict)  # the file's name for each of the study's labels that differs
    groups: dict[Name, Attribute] | None = None  # None for the study's own


@dataclass(frozen=True)
class Division:
    """`data.split`: how validation and test rows are taken from the training source."""

    column: Name | None
    values: dict[str, SplitName | None]
    validation: Annotated[float, Number(0, 1, includes_minimum=False, includes_maximum=False)] | None
    test: FractionUnderOne | None
    min_group_rows: Annotated[int, Number(0, whole=True)]
    keep_together: list[Name]


@dataclass(frozen=True)
class Data:
    """`data`: where the rows come from, and which columns hold the text and the label.

    A source is an absolute path, a split's name in `dataset`, or the name of a table in memory.
    """

    train: Name
    validation: Name | None
    test: Name | None
    dataset: Name | None
    subset: Name | None
    revision: Name | None
    encoding: Name | None
    columns: Names | None
    extra_fields: Literal["join", "ignore"] | None
    verbatim: bool  # whether every row and cell below the header is data as it is written
    decimal: DecimalMark | None
    text: Annotated[list[Name], Length(1, 2)]
    label: Name
    label_map: dict[str, Name | None]
    label_threshold: Real | None
    unlabelled: list[str] | None
    clean: Literal["fever"] | None
    corrections: Name | None
    extra_tests: dict[Name, ExtraTest]
    split: Division
    find_families: bool  # whether near-duplicates stay in one drawn split, and count as one piece of evidence
    keep_shared_rows: bool  # whether validation and test keep the rows that an earlier split also has
    limit: dict[SplitName, Count]
    seed: Seed

    def sources(self) -> dict[str, str]:
        """Return the source of each split that has one."""
        return {name: source for name in SPLITS if (source := getattr(self, name)) is not None}


@dataclass(frozen=True)
class Discovery:
    """`discovery`: how shortcuts are looked for."""

    ignore: list[Name]
    finds_groups: bool = field(metadata=DERIVED)  # whether `groups` has `auto`
    found_groups: dict[Name, Attribute] = field(metadata=DERIVED)


@dataclass(frozen=True)
class ModelSpec:
    """`model`: the pretrained encoder and its classification head."""

    name: Name  # a hub name, or a folder's absolute path
    freeze: bool  # whether only the head is trained
    revision: Name | None
    max_length: Annotated[int, Number(8, whole=True)]
    head: Head
    trust_remote_code: bool
    commit: str = field(metadata=DERIVED)  # the hub's commit, or a digest of the folder's files

    @property
    def is_folder(self) -> bool:
        return Path(self.name).is_absolute()

    @property
    def hub_revision(self) -> str | None:
        return None if self.is_folder else self.commit or None


@dataclass(frozen=True)
class TrainingConfig:
    """`training` or `stage1`: the settings of one training run."""

    epochs: Annotated[int, Number(1, 1000, whole=True)]
    batch_size: Count
    learning_rate: Positive
    optimizer: Literal["adamw", "sgd"]
    momentum: Fraction
    weight_decay: NotNegative
    schedule: Literal["linear", "constant"]
    warmup: Fraction
    max_grad_norm: NotNegative
    precision: Literal["auto", "fp32", "bf16", "fp16"]
    evaluations_per_epoch: Annotated[int, Number(1, 100, whole=True)]  # the weights of the best evaluation are kept
    patience: Annotated[int, Number(0, 1000, whole=True)]  # the epochs without progress that end a run; 0 for no limit

    def updated(self, values: Mapping[str, Any]) -> Self:
        """Return a copy with the training settings in `values`. Other keys are ignored."""
        return replace(self, **{name: value for name, value in values.items() if name in vars(self)})

    @classmethod
    def rules(cls) -> dict[str, Rule]:
        """Return the rule in each field's annotation. It also applies where the setting is searched."""
        return {
            name: OneOf(get_args(hint)) if get_origin(hint) is Literal else hint.__metadata__[0]
            for name, hint in get_type_hints(cls, include_extras=True).items()
        }


@dataclass(frozen=True)
class Constraint:
    """An entry of `search.constraints`: the bounds on one metric of a method's best trial."""

    min: Real | None = None
    max: Real | None = None
    max_below_erm: NotNegative | None = None
    max_above_erm: NotNegative | None = None


@dataclass(frozen=True)
class Search:
    """`search`: the hyperparameter search of each method."""

    strategy: Literal["single", "race"]
    trials: Annotated[int, Number(1, MAX_TRIALS, whole=True)] | None  # None for every cell of a grid
    seeds: Annotated[int, Number(1, 100, whole=True)]
    sampler: Literal["tpe", "random", "grid"]
    threshold_scale: ThresholdScale
    objective: Name
    direction: Literal["maximize", "minimize"]
    constraints: dict[Name, Constraint]
    max_average_drop: FractionUnderOne | None
    pruner: Literal["none", "median"]
    prune_at: Annotated[list[Annotated[float, Number(0.01, 0.99)]], Length()]
    space: dict[str, Any]  # as written; each method's SearchPlan holds its whole space

    @property
    def maximises_worst_group(self) -> bool:
        return (self.objective, self.direction) == ("worst_group", "maximize")


@dataclass(frozen=True)
class Confirm:
    """`confirm`: the runs that retrain each method's best trial on new seeds, and the comparisons between them."""

    seeds: Annotated[int, Number(0, 100, whole=True)]
    comparisons: list[Annotated[list[Name], Length(2, 2)]] | None
    metrics: Names


@dataclass(frozen=True)
class Resources:
    """`resources`: the CPUs and GPUs of one run, how many runs train at once, and the path that they take on a GPU."""

    cpus: Annotated[float, Number(0.01)]
    gpus: NotNegative | None
    slots: Count | None
    tuned: bool


@dataclass(frozen=True)
class Tracking:
    """`tracking`: the servers of MLflow and Optuna, or None for databases in the study folder."""

    mlflow: Name | None
    optuna: Name | None


@dataclass(frozen=True)
class StudySpec:
    """A whole study."""

    name: Annotated[str, Length(1, 200)]
    seed: Seed
    data: Data
    groups: dict[Name, Attribute]  # those that the user named
    discovery: Discovery
    min_group_size: Count
    count_missing_groups: bool  # whether the rows that lack an attribute's value can be the worst group
    model: ModelSpec
    training: TrainingConfig
    stage1: TrainingConfig  # its `epochs` is the largest `erm_epochs` of the search space
    methods: Names  # built-in names, entry points' names, or [/folder/]module:Class
    metrics: list[Name]
    search: Search
    confirm: Confirm
    resources: Resources
    tracking: Tracking
    max_hours: Positive | None
    checkpoint_minutes: Positive
    stage1_cache: Name | None

    @property
    def attributes(self) -> dict[str, Attribute]:
        """The attributes that make the groups: those that the user named, and then those that were found."""
        return self.groups | self.discovery.found_groups

    @property
    def seeds(self) -> list[int]:
        """The seeds of the search."""
        return [self.seed + index for index in range(self.search.seeds)]

    @property
    def confirm_seeds(self) -> list[int]:
        return [self.seed + CONFIRM_SEED_OFFSET + index for index in range(self.confirm.seeds)]


Section = TypeVar("Section")


def to_keys(value: Any) -> Any:
    """Return a spec, or a part of one, as JSON data with a study file's keys. Unset keys of an entry are left out."""
    if is_dataclass(value):
        values = ((each, getattr(value, each.name)) for each in fields(value))
        return {key_of(each): to_keys(item) for each, item in values if item is not None or each.default is not None}
    if isinstance(value, dict):
        return {key: to_keys(item) for key, item in value.items()}
    return list(map(to_keys, value)) if isinstance(value, list) else value


def from_keys(section: type[Section], keys: Mapping[str, Any]) -> Section:
    """Return the section that `to_keys` gave these keys for. Nothing is validated."""
    by_key = keys_of(cast(Any, section))
    return section(**{each.name: _build(hint, keys[key]) for key, (each, hint) in by_key.items() if key in keys})


def _build(hint: Any, value: Any) -> Any:
    hint = plain_type(hint)
    if value is not None and is_dataclass(hint):
        return from_keys(hint, value)  # type: ignore[arg-type]
    if value is not None and get_origin(hint) is dict:
        return {key: _build(get_args(hint)[1], item) for key, item in value.items()}
    return value


@cache
def keys_of(section: Any) -> dict[str, tuple[Field[Any], Any]]:
    """Return the field and the type of each key of a section."""
    hints = get_type_hints(section)
    return {key_of(each): (each, hints[each.name]) for each in fields(section)}


def key_of(spec_field: Field[Any]) -> str:
    return str(spec_field.metadata.get("alias", spec_field.name))


def plain_type(hint: Any) -> Any:
    """Return X for `X | None`, and any other type as it is."""
    is_optional = get_origin(hint) in (Union, UnionType) and type(None) in get_args(hint)
    return get_args(hint)[0] if is_optional else hint
