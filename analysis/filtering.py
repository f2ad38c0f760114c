"""Whose errors a winner's outlier filter leaves out."""

from dataclasses import dataclass

from jttm.analysis.selection import Selection
from jttm.trainables.data.split import Flags, Floats, Ints
from jttm.trainables.methods.outliers import cutoffs
from jttm.trainables.metrics.scores import accuracy, counted_groups
from jttm.trainables.store.records import Scores, Trial
from jttm.trainables.store.store import Store

# The filter "falls on" a group when it takes this much of its errors, and this many times as much as of the others'.
TELLING_SHARE = 0.1
TELLING_RATIO = 1.5
TELLING_ROWS = 3


@dataclass(frozen=True)
class Distances:
    """Every training row, as stage 1 of one seed left it."""

    labels: Ints
    errors: Flags
    distances: Floats
    limits: Floats  # by class

    @property
    def outliers(self) -> Flags:
        return self.errors & (self.distances > self.limits[self.labels])


def best_jtt_m_trials(selection: Selection) -> list[Trial]:
    return [trial for method, trial in selection.best_trials.items() if method == "jtt-m"]


def distances_by_seed(store: Store, trial: Trial) -> list[Distances]:
    study_config, labels, params = store.study_config(), store.split("train").labels, trial["params"]
    epoch, threshold = int(params["erm_epochs"]), float(params["mahalanobis_threshold"])
    by_seed = [store.stage1(study_config.stage1_key(seed), epoch).stage1_rows(epoch) for seed in trial["seeds"]]
    return [
        Distances(labels, rows.predicted != labels, *cutoffs(rows, labels, threshold, study_config.threshold_scale))
        for rows in by_seed
    ]


def filter_warnings(selection: Selection) -> list[str]:
    """The worst group is ERM's, which the method should help, or the winner's own."""
    warnings = []
    for trial in best_jtt_m_trials(selection):
        errors, outliers = trial["errors"], trial["outliers"]
        assert errors and outliers
        suspects = [own["validation"] for own in (selection.best_trials.get("erm"), trial) if own]
        for group in dict.fromkeys(_worst_group(scores) for scores in suspects if scores):
            dropped, wrong = outliers["groups"].get(group, 0), errors["groups"].get(group, 0)
            others = (outliers["total"] - dropped) / max(1, errors["total"] - wrong)
            if dropped >= TELLING_ROWS and dropped / wrong >= max(TELLING_SHARE, TELLING_RATIO * others):
                warnings.append(
                    f"{trial['method']}'s filter falls on the worst group: it leaves out {dropped / wrong:.0%} of the "
                    f"errors in {group}, and {others:.0%} of the others"
                )
    return warnings


def _worst_group(scores: Scores) -> str:
    return min(counted_groups(scores), key=lambda name: accuracy(scores["groups"][name]))
