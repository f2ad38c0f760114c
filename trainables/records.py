"""The shapes of the JSON files in a study folder."""

from typing import Any, Literal, TypedDict

from jttm.trainables.parameters import Params

StudyState = Literal["running", "finished", "interrupted", "failed"]


class Count(TypedDict):
    correct: int
    total: int


class Scores(TypedDict):
    worst_group: float
    average: float
    groups: dict[str, Count]  # a group without rows is left out


class Evaluation(TypedDict):
    epoch: int
    loss: float  # the epoch's mean training loss
    validation: Scores
    time: float


class Run(TypedDict):
    """One finished training, of either stage."""

    seed: int
    evaluations: list[Evaluation]
    seconds: float
    device: str
    precision: str


class Failure(TypedDict):
    message: str
    repeatable: bool  # a divergence would happen again; a lost worker or a lack of memory might not


class Tally(TypedDict):
    total: int
    groups: dict[str, int]


class Trial(TypedDict):
    method: str
    number: int
    params: Params
    state: Literal["running", "complete", "failed"]
    runs: list[str]  # the stage-2 key of each search seed
    validation: Scores | None
    epochs: list[int]  # the chosen epoch of each search seed
    errors: Tally | None
    outliers: Tally | None
    failure: Failure | None
    started: float
    ended: float | None


class SplitSummary(TypedDict):
    rows: int
    dropped: int
    groups: dict[str, int]
    fingerprint: str


class SearchPlan(TypedDict):
    """One method's search."""

    space: dict[str, Any]
    first: Params
    trials: int


class Manifest(TypedDict):
    format: int
    name: str
    settings: dict[str, Any]  # the study file, with defaults filled in
    recipe: dict[str, Any]
    seeds: list[int]  # those of the search
    searches: dict[str, SearchPlan]
    splits: dict[str, SplitSummary]
    warnings: list[str]
    versions: dict[str, str]


class Activity(TypedDict):
    """What the driver is doing, or how it ended."""

    state: StudyState
    error: str | None
    bad_input: bool
    training: list[str]
    seconds_left: float | None
    warnings: list[str]


def activity(state: StudyState, error: str | None = None) -> Activity:
    return Activity(state=state, error=error, bad_input=False, training=[], seconds_left=None, warnings=[])
