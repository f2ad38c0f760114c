"""Load a study's own metrics, and score its splits as its settings say."""

from collections.abc import Sequence
from dataclasses import dataclass

from jttm.trainables.data.split import Floats, Split
from jttm.trainables.errors import InputError
from jttm.trainables.methods.loading import ClassPath, import_module
from jttm.trainables.methods.study_methods import source_for
from jttm.trainables.metrics.named import BY_CLASS, GAPS, HEADLINE, OVERALL, Objective, SplitMetrics, UserMetric
from jttm.trainables.metrics.scores import score
from jttm.trainables.store.records import Scores
from jttm.trainables.store.store import Store

_BUILT_IN = {*HEADLINE, *OVERALL, *BY_CLASS, *GAPS, "accuracy", "confusion"}


@dataclass(frozen=True)
class Scorer:
    """Scores class probabilities on the validation split, with the search's objective if it is not the default."""

    split: Split
    objective: Objective | None = None

    def __call__(self, probabilities: Floats) -> Scores:
        scores = score(self.split, probabilities.argmax(axis=1))
        if self.objective:
            scores["objective"] = self.objective(probabilities)
        return scores


def load_metrics(sources: Sequence[str]) -> dict[str, UserMetric]:
    """Import the entries of `metrics`, and return them by the names of their functions."""
    metrics: dict[str, UserMetric] = {}
    for source in sources:
        path = ClassPath.parse(source)
        if path is None:
            raise InputError(f"metrics: {source!r} is not of the form module:function. Built-in metrics need no entry")
        function = getattr(import_module(path, "metric"), path.class_name, None)
        if not callable(function):
            raise InputError(f"metrics: {path.module} has no function {path.class_name!r}")
        if path.class_name in _BUILT_IN or path.class_name in metrics:
            raise InputError(f"metrics: another metric is named {path.class_name}; rename the function")
        metrics[path.class_name] = function
    return metrics


def split_metrics(store: Store, split: Split) -> SplitMetrics:
    manifest = store.manifest()
    sources = [source_for(store, source) for source in manifest.spec.metrics]
    return SplitMetrics(manifest.labels, split, load_metrics(sources))


def validation_scorer(store: Store) -> Scorer:
    split = store.split("validation")
    search = store.manifest().spec.search
    if search.maximises_worst_group:
        return Scorer(split)
    return Scorer(split, Objective(split_metrics(store, split), search.objective, search.direction))
