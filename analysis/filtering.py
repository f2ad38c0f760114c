"""Find which stage-1 errors JTT-m's best trial treats as outliers, and so does not upweight."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

from jttm.analysis.selection import Selection
from jttm.trainables.data.split import Flags, Floats, Ints
from jttm.trainables.data.stage1_rows import Stage1Rows
from jttm.trainables.keys import stage1_key
from jttm.trainables.methods.outliers import cutoffs
from jttm.trainables.metrics.scores import accuracy, counted_groups
from jttm.trainables.spec import ThresholdScale
from jttm.trainables.store.records import Scores, Trial
from jttm.trainables.store.store import Store

# The worst group gets a warning if its outliers reach all three of these.
MIN_OUTLIER_COUNT = 3
MIN_OUTLIER_SHARE = 0.1  # of the group's errors
MIN_OUTLIER_RATIO = 1.5  # that share, divided by the share among all other errors


@dataclass(frozen=True)
class Distances:
    """The label, stage-1 error flag and Mahalanobis distance of every training row, for one seed."""

    labels: Ints
    errors: Flags
    distances: Floats
    limits: Floats  # for each class, the distance above which an error is an outlier

    @classmethod
    def of(cls, rows: Stage1Rows, labels: Ints, threshold: float, scale: ThresholdScale) -> Self:
        distances, limits = cutoffs(rows, labels, threshold, scale)
        return cls(labels, rows.predicted != labels, distances, limits)

    @property
    def outliers(self) -> Flags:
        return self.errors & (self.distances > self.limits[self.labels])


def distances_by_seed(store: Store, trial: Trial) -> list[Distances]:
    """Return the distances for each seed of a JTT-m trial, at the trial's epoch and threshold."""
    manifest = store.manifest()
    labels = store.split("train").labels
    epoch = int(trial["params"]["erm_epochs"])
    threshold = float(trial["params"]["mahalanobis_threshold"])
    by_seed = [store.stage1(stage1_key(manifest, seed), epoch).stage1_rows(epoch) for seed in trial["seeds"]]
    return [Distances.of(rows, labels, threshold, manifest.spec.search.threshold_scale) for rows in by_seed]


def filter_warnings(selection: Selection) -> Iterator[str]:
    """Warn if JTT-m's outliers are concentrated in ERM's worst group or in JTT-m's."""
    trial = selection.best_trials.get("jtt-m")
    if trial is None:
        return
    errors = trial["errors"]
    outliers = trial["outliers"]
    assert errors and outliers
    scores = [best["validation"] for best in (selection.best_trials.get("erm"), trial) if best]
    for group in dict.fromkeys(map(_worst_group, filter(None, scores))):
        outlier_count = outliers["groups"].get(group, 0)
        if outlier_count < MIN_OUTLIER_COUNT:
            continue
        error_count = errors["groups"].get(group, 0)
        share = outlier_count / error_count
        share_elsewhere = (outliers["total"] - outlier_count) / max(1, errors["total"] - error_count)
        if share >= max(MIN_OUTLIER_SHARE, MIN_OUTLIER_RATIO * share_elsewhere):
            yield (
                f"jtt-m treats {share:.0%} of the stage-1 errors in the worst group, {group}, as outliers, and "
                f"{share_elsewhere:.0%} of the other errors; outliers are not upweighted, so that group may gain less "
                "than with jtt"
            )


def _worst_group(scores: Scores) -> str:
    return min(counted_groups(scores), key=lambda name: accuracy(scores["groups"][name]))
