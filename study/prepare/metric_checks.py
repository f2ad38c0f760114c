"""Check the metrics that a study names, by computing them on made-up predictions."""

import numpy as np

from jttm.analysis.significance.declared import check_metrics
from jttm.analysis.significance.results import HEADLINE_METRICS, group_metric
from jttm.study.data.corpus import Corpus
from jttm.trainables.errors import InputError
from jttm.trainables.metrics.named import Objective, SplitMetrics
from jttm.trainables.metrics.study_metrics import load_metrics
from jttm.trainables.spec import StudySpec, to_keys

MAX_CLASSES_TRIED = 10


def check_study_metrics(spec: StudySpec, corpus: Corpus) -> None:
    """Raise InputError if a metric to compare, the objective, a constraint or a user's metric is invalid."""
    if "test" in corpus.splits:
        groups = [group_metric(name) for name, size in corpus.splits["test"].summary["groups"].items() if size]
        check_metrics(spec.confirm.metrics, [*HEADLINE_METRICS, *groups], "confirm.metrics")
    search = spec.search
    if search.maximises_worst_group and not search.constraints and not spec.metrics:
        return
    split = corpus.split("validation")
    user_metrics = load_metrics(spec.metrics)
    metrics = SplitMetrics(corpus.labels, split, user_metrics)
    probabilities = np.random.default_rng(0).dirichlet(np.ones(len(corpus.labels)), len(split))
    metrics.values(probabilities, by_value=True)
    if user_metrics:  # A model may also get every row right, or predict one class for all of them.
        classes = len(corpus.labels)
        constant = [np.full(len(split), label) for label in range(min(classes, MAX_CLASSES_TRIED))]
        for predicted in [split.labels, *constant]:
            metrics.values(0.6 * np.eye(classes)[predicted] + 0.4 * probabilities, by_value=predicted is split.labels)
    for key, name in [("objective", search.objective), *(("constraints", name) for name in search.constraints)]:
        try:
            if metrics.value(name, probabilities) is None:
                raise InputError(f"{name} is undefined on the validation split, which has too few such rows")
        except InputError as error:
            raise InputError(f"search.{key}: {error}") from error
    Objective(metrics, search.objective, search.direction)(probabilities)
    for name, constraint in search.constraints.items():
        is_fraction = not name.startswith("confusion/")
        if is_fraction and not all(0 <= bound <= 1 for bound in to_keys(constraint).values()):
            raise InputError(f"search.constraints.{name} takes fractions from 0 to 1; for 5 points, write 0.05")
