"""Combine a trial with its race runs, so that its scores are means over all of its seeds."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from jttm.trainables.metrics.scores import mean_scores, mean_values
from jttm.trainables.store.records import RowCounts, Trial

RunsByTrial = dict[tuple[str, int], list[Trial]]  # The key is a method and a trial's number.


def complete_runs_by_trial(race_runs: Iterable[Trial]) -> RunsByTrial:
    """Group the complete race runs by their trial, and sort each group by seed."""
    by_trial: RunsByTrial = defaultdict(list)
    for run in sorted(race_runs, key=lambda run: run["seeds"]):
        if run["state"] == "complete":
            by_trial[run["method"], run["number"]].append(run)
    return by_trial


def pooled_trials(trials: Iterable[Trial], race_runs: Iterable[Trial]) -> list[Trial]:
    """Return the trials, each pooled with its complete race runs."""
    by_trial = complete_runs_by_trial(race_runs)
    return [pooled(trial, by_trial[trial["method"], trial["number"]]) for trial in trials]


def pooled(trial: Trial, race_runs: Sequence[Trial]) -> Trial:
    """Return the trial as if it had been trained on the seeds of these complete race runs too."""
    if not race_runs or trial["state"] != "complete":
        return trial
    parts = [trial, *race_runs]
    by_seed = [scores for part in parts for scores in part["by_seed"]]
    metrics = [part["metrics"].get("validation", {}) for part in parts for _ in part["seeds"]]
    return trial | {
        "metrics": {"validation": mean_values(metrics)},
        "seeds": [seed for part in parts for seed in part["seeds"]],
        "runs": [key for part in parts for key in part["runs"]],
        "epochs": [epoch for part in parts for epoch in part["epochs"]],
        "by_seed": by_seed,
        "validation": mean_scores(by_seed),
        "errors": _sum_row_counts([part["errors"] for part in parts]),
        "outliers": _sum_row_counts([part["outliers"] for part in parts]),
    }


def _sum_row_counts(parts: Sequence[RowCounts | None]) -> RowCounts | None:
    counted = [counts for counts in parts if counts]
    if not counted:
        return None
    groups = {name: sum(counts["groups"][name] for counts in counted) for name in counted[0]["groups"]}
    return RowCounts(total=sum(counts["total"] for counts in counted), groups=groups)
