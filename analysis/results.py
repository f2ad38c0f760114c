"""The result of each command, as its function returns it and as `--json` prints it.

docs/json.md is generated from these classes, and their comments: run `python -m tests.support.json_page`.
"""

from typing import TYPE_CHECKING, Any, Literal, NotRequired, TypedDict

from jttm.trainables.parameters import Params
from jttm.trainables.spec import ThresholdScale
from jttm.trainables.store.records import Contender, Estimate, Example, Scores, Shortcut, SplitSummary, StudyState

if TYPE_CHECKING:
    from jttm.analysis.evaluation import ModelDifference, ModelScores
    from jttm.analysis.trade_off import TradeOffPoint

Verdict = Literal["better", "worse", "inconclusive"]
Remedy = Literal["seeds", "rows", "both"]


class Check(TypedDict):
    """The result of `jttm check`."""

    labels: list[str]
    warnings: list[str]
    splits: "dict[str, CheckedSplit]"
    min_group_size: int
    attributes: "dict[str, Association | None]"  # None if the attribute has one value
    shortcuts: list[Shortcut] | None  # None without `groups: auto`
    shared: "list[SharedRows]"
    model: "CheckedModel"
    trials: dict[str, int]  # by method
    detectable: "Detectable | None"
    estimate: "CostEstimate | None"  # None without `--estimate`


class CheckedSplit(SplitSummary):
    margins: dict[str, float | None]  # the 95% margin of error of each group's accuracy
    cut: float  # the share of rows that are longer than `model.max_length`
    conflicts: int  # the rows that have a duplicate with another label
    no_value: list[str]  # the groups that do not count, because they lack an attribute's value


class Association(TypedDict):
    """The attribute value and the label that occur together most above chance."""

    split: str
    cramers_v: float
    value: str
    label: str
    share: float  # the label's share in the rows with that value
    share_overall: float


SharedRows = TypedDict(
    "SharedRows",
    {
        "split": str,
        "with": str,  # an earlier split that has the same texts
        "rows": int,
    },
)


class CheckedModel(TypedDict):
    """The model, or the first candidate if `jttm run` is to choose one."""

    name: str
    revision: str
    max_length: int
    freeze: bool
    candidates: list[str]  # empty if the model is named


class Detectable(TypedDict):
    """The smallest gain over ERM that the study can usually confirm, if that test group is the worst."""

    smallest_group: "DetectableGain"
    largest_group: "DetectableGain"


class DetectableGain(TypedDict):
    rows: int
    gain: float


class CostEstimate(TypedDict):
    device: str
    lacks_gpu: bool  # the study asks for a GPU, and this machine has none
    slots: int
    trainings: int
    rows_a_second: float
    seconds: list[float]  # a low and a high estimate
    slot_seconds: list[float]  # the same, with one run at a time
    bytes: int
    peak_bytes: int


class Discovered(TypedDict):
    """The result of `jttm discover`."""

    shortcuts: "list[DiscoveredShortcut]"  # the strongest first
    rows: int
    warnings: list[str]


class DiscoveredShortcut(Shortcut):
    yaml: str  # the line to put under `groups`


class Status(TypedDict):
    """The result of `jttm status`."""

    name: str
    state: StudyState
    error: str | None
    warnings: list[str]
    methods: "dict[str, MethodProgress]"
    confirmation: "ConfirmationProgress"
    race_runs: int  # those that have ended
    training: list[str]  # the runs in progress
    seconds_left: float | None
    dashboard: str | None  # where Ray's dashboard is, while a study runs with `--dashboard`


class MethodProgress(TypedDict):
    planned: int
    complete: int
    pruned: int
    failed: int
    best_worst_group: float | None


class ConfirmationProgress(TypedDict):
    planned: int
    ended: int


class Significance(TypedDict):
    comparisons: "list[Comparison]"
    scores: "dict[str, dict[str, MeanScore]]"  # by method and metric
    t_tests: "list[TTest]"


class Compared(Significance):
    """The result of `jttm compare`."""

    warnings: list[str]


class Comparison(TypedDict):
    a: str
    b: str
    metric: str  # `worst_group`, `average` or a group. A group named `average` appears as `average (group)`
    difference: float  # a minus b
    interval: list[float] | None
    p_value: float | None
    detectable: float | None  # the smallest true difference that would be detected four times in five
    more: Remedy | None  # what would narrow the interval most, if the verdict is inconclusive
    p_adjusted: float | None
    paired_t_p: float | None
    verdict: Verdict
    seeds: list[int]  # the number of seeds of a and of b
    paired: bool
    resampled_rows: bool
    same_runs: bool  # whether both methods trained the same models; reports do not show such a comparison


class MeanScore(TypedDict):
    mean: float
    deviation: float | None
    seeds: int


class TTest(TypedDict):
    a: str
    b: str
    p: dict[str, float | None]  # by metric


class Report(Significance):
    """The result of `jttm report`, and of the functions `run` and `demo`."""

    name: str
    state: StudyState
    error: str | None
    recommendation: "Recommendation | None"  # None until a trial is complete
    baselines: dict[str, Scores]  # `tf-idf`, once the study has finished; on the test split, unless it is `untested`
    model: "StudyModel"
    warnings: list[str]
    labels: list[str]
    groups: dict[str, int]  # each group's validation rows
    guessing: float  # the accuracy of a random guess
    work: "Work"
    gpu_hours: float
    trials: "list[TrialResult]"  # those that have ended
    front: "list[TrialId]"  # the trials that no other beats on both worst-group and average accuracy
    methods: "dict[str, MethodResult]"
    objective: "Objective"
    metrics: "FinalMetrics"
    trade_off: "dict[str, list[TradeOffPoint]]"  # by method
    shortcuts: list[Shortcut] | None  # None without `groups: auto`
    reliance: "Reliance | None"  # of ERM's model, on the validation split
    extra_tests: "dict[str, ExtraTestResult]"
    untested: str | None  # why there are no test results to compare
    looks: int  # 1, or more if the study changed after its test scores were seen; it multiplies each `p_adjusted`


class AgainstErm(TypedDict):
    """One method's figures against ERM's."""

    method: str
    confirmed: bool  # whether it beats both ERM in the worst group and guessing
    split: Literal["test", "validation"]
    seeds: int
    looks: int
    worst_group: "Change"
    average: "Change"
    average_at_training_mix: "Change | None"  # None if the split has the training rows' mix of groups
    test: "PrimaryTest | None"  # of the gain in the worst group
    against_guessing: "GuessingTest | None"  # None without test results
    losers: "list[GroupChange]"  # the groups that lose a point or more, the largest loss first
    losing_classes: "list[ClassChange]"


class Recommendation(AgainstErm):
    summary: str
    next_step: str
    worst_group_name: str  # the group with the lowest mean accuracy over the seeds
    missed_classes: "list[MissedClass]"
    alternative: "Alternative | None"  # None unless the model beats guessing, and costs over 2 points of ERM's average
    over_class_offsets: "OverOffsets | None"  # None if `class-offsets` has no result, or is the recommended method
    below_worst_group: "Reliance | None"  # where the exported seed fails on validation, and scores below `worst_group`


class OverOffsets(TypedDict):
    """What the recommended method adds to one offset for each class."""

    worst_group: "Addition"
    average: "Addition"


class Addition(TypedDict):
    class_offsets: float  # that method's accuracy
    difference: float
    interval: list[float] | None


class Alternative(TypedDict):
    """The best model within 2 points of ERM's validation average. Its scores are means over the seeds."""

    method: str
    share: float  # of the refitted last layer; 1 for the method as it is
    split: Literal["test", "validation"]
    worst_group: float
    worst_group_name: str
    average: float
    missed_classes: "list[MissedClass]"
    default_cost: float  # how far the recommended model's validation average is below ERM's
    command: str  # exports it


class StudyModel(TypedDict):
    name: str
    freeze: bool  # whether only the head is trained
    choice: str | None  # why it was chosen; None if the user named it


class Change(TypedDict):
    accuracy: float
    erm: float | None  # ERM's accuracy
    difference: float | None
    interval: list[float] | None


class GroupChange(Change):
    group: str
    rows: int


_ClassName = TypedDict("_ClassName", {"class": str})


class ClassChange(Change, _ClassName):
    rows: int


class MissedClass(_ClassName):
    """A class that a model almost never predicts: its recall is under 10%."""

    recall: float  # the mean over the seeds, or that of the exported seed if it is lower
    rows: int


class PrimaryTest(TypedDict):
    p_value: float | None
    p_adjusted: float | None  # for choosing the best of the methods, and for the looks
    verdict: Verdict
    more: Remedy | None


class GuessingTest(TypedDict):
    """Whether a method's balanced accuracy on the test split is above that of guessing."""

    balanced_accuracy: float
    guessing: float
    p_adjusted: float  # one-sided, and adjusted for the looks
    learnt: bool


class Work(TypedDict):
    """The finished runs. ERM's count as stage 2, and refits of a last layer are not counted."""

    stage1_runs: int
    stage2_runs: int


class TrialId(TypedDict):
    method: str
    number: int


class TrialResult(TrialId):
    params: Params
    state: Literal["complete", "pruned", "failed"]
    validation: Scores | None  # None unless the trial is complete
    epochs: list[float]  # each seed's best epoch
    checks: "list[PrunerCheck]"
    errors: int | None  # stage 1's errors, for `jtt`, `jtt-m` and `jtt-random`
    outliers: int | None
    failure: str | None


class PrunerCheck(TypedDict):
    fraction: float  # of the run's steps
    validation: Scores


class MethodResult(TypedDict):
    description: str
    group_labels: dict[str, Literal["fit", "select"]]  # by split, whether its groups shape the model or only choose it
    validation_folds: int  # 0 unless the validation scores are cross-fitted
    trial: int | None  # the best trial, which has these `params` and scores
    params: Params | None
    validation: Scores | None
    fresh_validation: "list[SeedScores]"  # of its confirmation runs
    test: "list[SeedScores]"
    race: "Race | None"


class SeedScores(Scores):
    seed: int


class Race(TypedDict):
    planned_trials: int
    trials: int
    stopped_early: bool
    rounds: list[list[int]]  # the trials of each round
    contenders: "list[RacedTrial]"  # the winner first
    shortfall: float  # how far the winner is expected to be below the best of all trials
    filter_gain: Estimate | None  # what the outlier filter adds


class RacedTrial(Contender):
    runs: "list[RacedRun]"


class RacedRun(TypedDict):
    seed: int
    worst_group: float
    average: float
    objective: NotRequired[float]


class Objective(TypedDict):
    metric: str
    direction: Literal["maximize", "minimize"]


class FinalMetrics(TypedDict):
    split: Literal["test", "validation"]
    methods: dict[str, dict[str, float | None]]  # by method and metric, the mean over the seeds


class Reliance(TypedDict):
    """The kinds of row on which a model fails."""

    rules: "list[FailedRule]"
    slices: "list[FailedSlice]"


class FailedRows(TypedDict):
    label: str
    rows: int
    accuracy: float
    others: float  # the accuracy on other rows with the same labels
    p_adjusted: float
    examples: list[Example]


class FailedRule(FailedRows):
    name: str
    attribute: dict[str, Any]  # what goes under a key of `groups`
    doubt: str | None  # why it may be real evidence
    has_rule: bool  # true if the rows have the rule and another label, false if they have its label without it


class FailedSlice(FailedRows):
    words: list[str]


class ExtraTestResult(TypedDict):
    basis: str  # a digest of the rows and the models
    rows: int
    labels: list[str]
    methods: "dict[str, ExtraTestScores]"


if TYPE_CHECKING:

    class ExtraTestScores(ModelScores):
        against_erm: list[ModelDifference] | None


class Audited(TypedDict):
    """The result of `jttm audit`."""

    seed: int
    epoch: int
    threshold: float
    threshold_scale: ThresholdScale
    rows: int
    outliers: int
    errors: "list[Stage1Error]"  # the least plausible label first
    sampled: int | None  # the rows of the sheet that `--sample` wrote
    review: "Review | None"
    warnings: list[str]


class Stage1Error(TypedDict):
    """A training row that stage 1 gets wrong. Each text column is also a key."""

    row: int
    label: str
    predicted: str
    group: str
    distance: float
    outlier: bool
    score: float  # how plausible the label is, from 0 to 1


class Review(TypedDict):
    outliers: "WrongLabelRate"
    other_errors: "WrongLabelRate"
    p_value: float | None  # of Fisher's two-sided exact test


class WrongLabelRate(TypedDict):
    reviewed: int
    wrong: int
    rate: float | None
    interval: list[float] | None
