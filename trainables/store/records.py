"""The shapes of the JSON files in a study folder."""

import time
from typing import Any, Literal, NotRequired, TypedDict

from jttm.trainables.config.parameters import Params

StudyState = Literal["running", "finished", "interrupted", "failed"]
Phase = Literal["search", "race", "confirm"]
TrainingPath = Literal["plain", "tuned", "compiled"]  # "compiled" is the tuned path with torch.compile


class Count(TypedDict):
    correct: int
    total: int


class Scores(TypedDict):
    worst_group: float
    average: float
    groups: dict[str, Count]  # a group without rows is left out
    too_small: NotRequired[list[str]]  # groups that min_group_size keeps out of `worst_group`, if there are any
    objective: NotRequired[float]  # search.objective if it is not the default; 1 minus it, if it is minimised


class Evaluation(TypedDict):
    """The validation scores at the end of an epoch, or within one."""

    epoch: float  # the epochs trained so far: an int at the end of one, and a fraction such as 1.25 within one
    loss: float  # the epoch's mean training loss so far
    validation: Scores
    time: float


class IntermediateValue(TypedDict):
    """The validation scores at a fraction of a run's steps, for the pruner."""

    fraction: float
    validation: Scores
    seconds: float  # spent on the run so far
    time: float


class Run(TypedDict):
    """One finished run of either stage, or one refitted last layer."""

    seed: int
    evaluations: list[Evaluation]
    checks: list[IntermediateValue]
    test: Scores | None  # only for a confirmation run, at its best epoch
    seconds: float
    device: str
    precision: str
    borrowed: bool  # copied from the stage-1 cache, not trained by this study
    path: NotRequired[TrainingPath]  # plain if absent
    warnings: NotRequired[list[str]]  # why the run took a slower path than it could
    encoder: NotRequired[str]  # for a refitted last layer, the key of the run that trained its encoder


class Failure(TypedDict):
    message: str
    repeatable: bool  # a divergence would happen again; a lost worker or a lack of memory might not
    stops_study: NotRequired[bool]  # the trial is not at fault, as when the disk is full
    lacked_gpu_memory: NotRequired[bool]


class GpuUsage(TypedDict):
    """What one run used of its GPU."""

    busy: float  # the share of the run's time in which a kernel was running
    peak_bytes: int
    available_bytes: int  # the most that it could have used


class Tally(TypedDict):
    """A number of training rows, in all and by group."""

    total: int
    groups: dict[str, int]


class Trial(TypedDict):
    """A trial of the search. A race run or a confirmation run has the number of its trial, and one new seed."""

    phase: Phase
    method: str
    number: int
    params: Params
    state: Literal["running", "complete", "pruned", "failed"]
    seeds: list[int]
    runs: list[str]  # each seed's stage-2 key
    epochs: list[float]  # each seed's best epoch
    by_seed: list[Scores]  # each seed's validation scores at that epoch
    checks: list[IntermediateValue]  # of the first seed
    validation: Scores | None  # the mean over the seeds; None unless the trial is complete
    test: Scores | None
    metrics: NotRequired[
        dict[str, dict[str, float | None]]
    ]  # from format 3; by split and name, the mean over the seeds
    errors: Tally | None
    outliers: Tally | None
    failure: Failure | None
    started: float
    began: NotRequired[float | None]  # from format 3; when it left the queue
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
        began=None,
        ended=None,
    )


def trial_name(trial: Trial) -> str:
    name = f"{trial['method']} trial {trial['number']}"
    return name if trial["phase"] == "search" else f"{name} {trial['phase']} seed {trial['seeds'][0]}"


class Estimate(TypedDict):
    """An estimate of the objective's mean over all seeds, or of a difference between two."""

    mean: float
    deviation: float  # the standard deviation of the estimate


class Contender(Estimate):
    trial: int
    chance: float  # the probability that it is the best of the method's trials


class RaceResult(TypedDict):
    """How one method's race ended."""

    basis: str  # a digest of the results that decided it. If they change, the race is run again
    planned_trials: int
    trials: int  # those that were run
    stopped_early: bool  # more trials were unlikely to change the choice
    rounds: list[list[int]]  # the numbers of the trials in each round
    contenders: list[Contender]  # the trials of all rounds, the best trial first; none if no trial qualifies
    shortfall: float  # how far the best trial is expected to be below the best of all trials
    filter_gain: Estimate | None  # the best trial that leaves out errors, minus the same setting without the filter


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
    race: NotRequired[bool]  # from format 3; whether a race chooses the best trial


class MethodTraits(TypedDict):
    """What is known about a method without its code. The Method class explains the fields."""

    source: str  # a built-in name, an entry point's name, or [/folder/]module:Class
    version: int
    description: str  # the first paragraph of the class's docstring
    needs_stage1: bool
    needs_training_groups: bool
    has_refit: bool
    refit_parameters: list[str]
    validation_folds: int
    refits_best_epoch: bool


class Manifest(TypedDict):
    """The content of study.json."""

    format: int
    id: str  # tells studies of one name apart on a shared MLflow or Optuna server; format 1 has none
    name: str
    settings: dict[str, Any]  # the study file, with defaults filled in and without secrets
    recipe: dict[str, Any]  # a StudyConfig
    methods: NotRequired[dict[str, MethodTraits]]  # from format 3; read it with method_traits()
    seeds: list[int]  # those of the search
    race_seeds: NotRequired[list[int]]  # from format 3; one for each round of the race
    confirm_seeds: list[int]
    late_changes: list[str]  # what was changed after test scores existed
    searches: dict[str, SearchPlan]
    shortcuts: NotRequired[list[dict[str, Any]] | None]  # from format 3; what `groups: auto` found, else None
    splits: dict[str, SplitSummary]
    warnings: list[str]
    versions: dict[str, str]


def search_strategy(manifest: Manifest) -> str:
    """Return `search.strategy`. Folders before format 3 lack the key."""
    return str(manifest["settings"]["search"].get("strategy", "single"))


def has_stopped_early(result: RaceResult, plan: SearchPlan) -> bool:
    """Return whether the search stopped early, and `search.trials` has not changed since."""
    return result["stopped_early"] and result["planned_trials"] == plan["trials"]


class Activity(TypedDict):
    """What the driver is doing, or how it ended."""

    state: StudyState
    error: str | None
    bad_input: bool
    training: list[str]  # the titles of the jobs that are running
    seconds_left: float | None
    warnings: list[str]
    dashboard: NotRequired[str]  # how to open Ray's dashboard, while a study runs with --dashboard


def activity(state: StudyState, error: str | None = None) -> Activity:
    return Activity(state=state, error=error, bad_input=False, training=[], seconds_left=None, warnings=[])
