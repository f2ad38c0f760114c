"""Compute a trial's metrics from the class probabilities that its runs stored."""

from collections.abc import Iterable
from functools import cache

from jttm.trainables.methods.loading import ClassPath
from jttm.trainables.metrics.named import Values
from jttm.trainables.metrics.scores import mean_values
from jttm.trainables.metrics.study_metrics import split_metrics
from jttm.trainables.store.records import Trial
from jttm.trainables.store.store import Store


class TrialMetrics:
    """Only confirmation runs get the metrics of each attribute value, because there can be thousands."""

    def __init__(self, store: Store) -> None:
        spec = store.manifest().spec
        self._store = store
        # A split is read when it is first needed, so that the search reads no test rows.
        self._metrics_of = cache(lambda split: split_metrics(store, store.split(split)))
        objective = [] if spec.search.maximises_worst_group else [spec.search.objective]
        user_metrics = [path.class_name for path in map(ClassPath.parse, spec.metrics) if path]
        self._required = [*objective, *spec.search.constraints, *user_metrics]

    def of(self, trial: Trial) -> dict[str, Values]:
        """Return, by split, the means over the seeds of a trial whose runs are stored."""
        runs = list(map(self._store.stage2, trial["runs"]))
        by_value = trial["phase"] == "confirm"
        required = {"validation": self._required}
        if trial["test"]:
            required["test"] = []
        return {
            split: mean_values(
                [self._metrics_of(split).values(run.probabilities(split), by_value, names) for run in runs]
            )
            for split, names in required.items()
        }

    def fill_in(self, trials: Iterable[Trial]) -> None:
        """Update the complete trials that lack a metric, as they do after the study file has gained one."""
        for trial in trials:
            stored = trial["metrics"].get("validation", {})
            if trial["state"] == "complete" and not stored.keys() >= {"accuracy", *self._required}:
                trial["metrics"] = self.of(trial)
                self._store.write_trial(trial)
