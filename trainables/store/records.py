"""The shapes of the JSON files in a study folder."""

import time
from typing import Any, Literal, NotRequired, TypedDict

from jttm.trainables.config.parameters import Params

StudyState = Literal["running", "finished", "interrupted", "failed"]
Phase = Literal["search", "confirm"]


class Count(TypedDict):
    correct: int
    total: int


class Scores(TypedDict):
    worst_group: float
    average: float
    groups: dict[str, Count]  # a group without rows is left out
    too_small: NotRequired[list[str]]  # groups that min_group_size keeps out of `worst_group`, if there are any


class Evaluation(TypedDict):
    epoch: int
    loss: float  # the epoch's mean training loss
    validation: Scores
    time: float


class IntermediateValue(TypedDict):
    """A score for the pruner, at a fraction of a training's steps."""

    fraction: float
    validation: Scores
    seconds: float  # that the training has taken by then
    time: float


class Run(TypedDict):
    """One finished training of either stage, or a refitted last layer."""

    seed: int
    evaluations: list[Evaluation]
    checks: list[IntermediateValue]
    test: Scores | None  # of a confirmation run, at its chosen epoch
    seconds: float
    device: str
    precision: str
    borrowed: bool  # copied from the stage-1 cache, not trained by this study
    encoder: NotRequired[str]  # of a refitted last layer: the key of the training under it


class Failure(TypedDict):
    message: str
    repeatable: bool  # a divergence would happen again; a lost worker or a lack of memory might not
    stops_study: NotRequired[bool]  # the trial is not at fault, as when the disk is full


class Tally(TypedDict):
    total: int
    groups: dict[str, int]


class Trial(TypedDict):
    """A trial of the search, or a winner's confirmation on one fresh seed, which carries the winner's number."""

    phase: Phase
    method: str
    number: int
    params: Params
    state: Literal["running", "complete", "pruned", "failed"]
    seeds: list[int]
    runs: list[str]  # each seed's stage-2 key
    epochs: list[int]  # each seed's chosen epoch
    by_seed: list[Scores]  # and its validation scores
    checks: list[IntermediateValue]  # of the first seed
    validation: Scores | None  # of a complete trial alone
    test: Scores | None
    errors: Tally | None
    outliers: Tally | None
    failure: Failure | None
    started: float
    ended: float | None


def new_trial(phase: Phase, method: str, number: int, params: Params, seeds: list[int]) -> Trial:
    return Trial(
        phase=phase,
        method=method,
        number=number,
        params=params,
        state="running",
        seeds=seeds,
        runs=[],
        epochs=[],
        by_seed=[],
        checks=[],
        validation=None,
        test=None,
        errors=None,
        outliers=None,
        failure=None,
        started=time.time(),
        ended=None,
    )


def trial_name(trial: Trial) -> str:
    name = f"{trial['method']} trial {trial['number']}"
    return name if trial["phase"] == "search" else f"{name} confirm seed {trial['seeds'][0]}"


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
    id: str  # tells studies of one name apart on a shared MLflow or Optuna server; format 1 has none
    name: str
    settings: dict[str, Any]  # the study file, with defaults filled in and without secrets
    recipe: dict[str, Any]
    seeds: list[int]  # those of the search
    confirm_seeds: list[int]
    late_changes: list[str]  # what was changed after test scores existed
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
