"""Convert the scores of trials and of the report into MLflow metrics. docs/tracking.md lists their names."""

import re
from collections.abc import Iterator, Mapping, Sequence
from statistics import fmean
from typing import NamedTuple

from jttm.analysis.results import Comparison, Report
from jttm.analysis.significance.results import HEADLINE_METRICS
from jttm.trainables.metrics.scores import accuracy, mean_scores
from jttm.trainables.store.files import digest
from jttm.trainables.store.records import Evaluation, Scores, SplitSummary, Trial

MAX_GROUP_KEY_LENGTH = 160
OUTCOME_METRIC_PREFIXES = ("best/", "test/", "compare/")
_INVALID_CHARACTER = re.compile(r"[^\w.\- ]")
_ENDS_IN_DIGEST = re.compile(r" [0-9a-f]{10}$")


class Point(NamedTuple):
    """One value of an MLflow metric."""

    name: str
    value: float
    time: float
    step: int


def group_key(name: str) -> str:
    """Return a group's name in a form that MLflow accepts. If it has to change, a digest keeps it unique."""
    parts = [_INVALID_CHARACTER.sub("_", part) if part.strip(".") else "_" for part in name.split("/")]
    cleaned = "/".join(parts)
    if cleaned == name and len(name) <= MAX_GROUP_KEY_LENGTH and not _ENDS_IN_DIGEST.search(name):
        return name
    return f"{cleaned[:MAX_GROUP_KEY_LENGTH]} {digest(name)[:10]}"


def score_values(prefix: str, scores: Scores, sizes: Mapping[str, int]) -> Iterator[tuple[str, float]]:
    yield f"{prefix}/worst_group", scores["worst_group"]
    yield f"{prefix}/average", scores["average"]
    for name, size in sizes.items():
        yield f"{prefix}/size/{group_key(name)}", size
        if size:
            yield f"{prefix}/accuracy/{group_key(name)}", accuracy(scores["groups"][name])


def history_points(
    stage: str, by_seed: Mapping[int, Sequence[Evaluation]], sizes: Mapping[str, int]
) -> Iterator[Point]:
    """Yield the mean over seeds for each evaluation that all have made. With several seeds, also yield each one's.

    The step is the epoch, or the evaluation's number if a run is also evaluated within its epochs.
    """
    is_by_epoch = all(evaluation["epoch"] % 1 == 0 for history in by_seed.values() for evaluation in history)
    for number, evaluations in enumerate(zip(*by_seed.values(), strict=False), start=1):
        step = int(evaluations[0]["epoch"]) if is_by_epoch else number
        scores = mean_scores([evaluation["validation"] for evaluation in evaluations])
        loss = fmean(evaluation["loss"] for evaluation in evaluations)
        time = max(evaluation["time"] for evaluation in evaluations)
        for name, value in [(f"{stage}/loss", loss), *score_values(stage, scores, sizes)]:
            yield Point(name, value, time, step)
    if len(by_seed) > 1:
        for seed, history in by_seed.items():
            yield from history_points(f"{stage}/seed{seed}", {seed: history}, sizes)


def result_points(trial: Trial, splits: Mapping[str, SplitSummary]) -> Iterator[Point]:
    """Yield the trial's error counts, intermediate values and final scores.

    The final scores are separate metrics, because the UI shows a curve's last value, which may not be the best epoch's.
    """
    for kind, counts in (("errors", trial["errors"]), ("outliers", trial["outliers"])):
        if counts:
            yield Point(kind, counts["total"], trial["started"], 0)
            for name, count in counts["groups"].items():
                yield Point(f"{kind}/{group_key(name)}", count, trial["started"], 0)
    for check in trial["checks"]:
        for name, value in score_values("check", check["validation"], splits["validation"]["groups"]):
            yield Point(name, value, check["time"], round(100 * check["fraction"]))
    yield from final_points(trial, splits, trial["ended"] or trial["started"], step=0)


def final_points(trial: Trial, splits: Mapping[str, SplitSummary], time: float, step: int) -> Iterator[Point]:
    """Yield the trial's scores at its best epoch."""
    values = [("validation/epoch", fmean(trial["epochs"]))] if trial["validation"] else []
    for split, scores in (("validation", trial["validation"]), ("test", trial["test"])):
        if scores:
            values += score_values(split, scores, splits[split]["groups"])
    for split, metrics in trial["metrics"].items():
        values += [
            (f"{split}/metrics/{group_key(name)}", value) for name, value in metrics.items() if value is not None
        ]
    yield from (Point(name, value, time, step) for name, value in values)


def outcome_values(report: Report) -> Iterator[tuple[str, float]]:
    """Yield the name and value of each method's scores and of each comparison's figures."""
    for method, result in report["methods"].items():
        for metric in HEADLINE_METRICS:
            if result["validation"]:
                yield f"best/{method}/{metric}", result["validation"][metric]
            if method in report["scores"]:
                yield f"test/{method}/{metric}", report["scores"][method][metric]["mean"]
    for comparison in report["comparisons"]:
        ends = dict(zip(("low", "high"), comparison["interval"] or (), strict=False))
        values = ends | {key: comparison[key] for key in ("difference", "p_adjusted", "paired_t_p")}
        prefix = comparison_key(comparison)
        yield from ((f"{prefix}/{key}", value) for key, value in values.items() if value is not None)


def comparison_key(comparison: Comparison) -> str:
    return f"compare/{comparison['a']} vs {comparison['b']}/{group_key(comparison['metric'])}"
