"""The shapes of the JSON files in a study folder."""

import time
from dataclasses import dataclass
from typing import Any, Literal, NotRequired, TypedDict

from jttm.trainables.parameters import Params
from jttm.trainables.spec import StudySpec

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
    no_value: NotRequired[list[str]]  # groups that are kept out of it because they lack an attribute's value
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
    path: TrainingPath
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


class RowCounts(TypedDict):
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
    metrics: dict[str, dict[str, float | None]]  # by split and name, the mean over the seeds
    errors: RowCounts | None
    outliers: RowCounts | None
    failure: Failure | None
    started: float  # when it was planned
    left_queue: float | None  # when its first run reached a worker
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
        metrics={},
        errors=None,
        outliers=None,
        failure=None,
        started=time.time(),
        left_queue=None,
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

    space: dict[str, Any]  # for each parameter, {"low", "high", "log", "step"} or a list of choices
    first: Params
    trials: int
    race: bool  # whether a race chooses the best trial


class MethodTraits(TypedDict):
    """What is known about a method without its code. The Method class explains the fields."""

    source: str  # a built-in name, an entry point's name, or [/folder/]module:Class
    is_built_in: bool
    version: int
    description: str  # the first paragraph of the class's docstring
    needs_stage1: bool
    needs_training_groups: bool
    has_refit: bool
    refit_parameters: list[str]
    validation_folds: int
    refits_best_epoch: bool


class Example(TypedDict):
    texts: dict[str, str]  # by column
    label: str


class Shortcut(TypedDict):
    """A rule that goes with one label in the training rows."""

    name: str
    label: str
    attribute: dict[str, Any]  # what goes under a key of `groups`
    key: str  # a name for that key
    value: str  # the attribute's value in the rule's rows
    rows: int
    against: int  # the rule's rows that have another label
    share: float  # the label's share in the rule's rows
    share_without: float  # its share in the other rows
    z: float
    p_adjusted: float
    cost: float  # the average accuracy that a bag-of-words model loses when the rule is evened out
    doubt: str | None  # why it may be real evidence
    used: bool  # whether `groups: auto` takes it
    reason: NotRequired[str]  # why it is used or not; a folder of an earlier format has none
    examples: list[Example]


class HeadLayout(TypedDict):
    """The head of a frozen encoder: the names of its two layers in the model, and the function between them."""

    dense: str
    activation: str
    output: str


@dataclass(frozen=True)
class Manifest:
    """A study's settings, and what was worked out from them and from its data. It is stored as study.json."""

    id: str  # tells studies of one name apart on a shared MLflow or Optuna server
    folder: str  # where the study folder was when the paths in `spec` were resolved
    spec: StudySpec  # without secrets
    guesses: dict[str, Any]  # the values in `spec` that were guessed from the data, by dotted key
    model_choice: str | None  # why the model was chosen; None if the user named it
    head: HeadLayout | None  # None unless the encoder is frozen
    labels: list[str]
    splits: dict[str, SplitSummary]
    methods: dict[str, MethodTraits]  # by name
    searches: dict[str, SearchPlan]  # by method
    race_seeds: list[int]  # one for each round of the race
    shortcuts: list[Shortcut] | None  # None without `groups: auto`
    late_changes: list[str]  # what was changed after test scores existed
    warnings: list[str]
    versions: dict[str, str]

    @property
    def fingerprints(self) -> dict[str, str]:
        return {name: split["fingerprint"] for name, split in self.splits.items()}

    @property
    def needs_stage1(self) -> bool:
        return any(traits["needs_stage1"] for traits in self.methods.values())

    def searched_dimensions(self) -> dict[str, Any]:
        """Return every range or list that the study searches, by the parameter's name.

        The built-in methods agree on each name. A user's method has its own defaults, so its names are METHOD.NAME.
        """
        return {
            name if self.methods[method]["is_built_in"] else f"{method}.{name}": dimension
            for method, plan in self.searches.items()
            for name, dimension in plan["space"].items()
        }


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
