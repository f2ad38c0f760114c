"""Check the metrics that a study's settings name, by computing them on random predictions."""

import numpy as np

from jttm.study.config.schema import Settings
from jttm.study.data.corpus import Corpus
from jttm.trainables.errors import InputError
from jttm.trainables.metrics.named import HEADLINE, Objective, SplitMetrics, default_direction
from jttm.trainables.metrics.study_metrics import load_metrics


def checked_objective(settings: Settings, corpus: Corpus) -> list[str] | None:
    """Return `StudyConfig.objective`. Raise InputError if the objective, a constraint or a user's metric is invalid."""
    search = settings.search
    direction = search.direction or default_direction(search.objective)
    objective = None if (search.objective, direction) == ("worst_group", "maximize") else [search.objective, direction]
    if not (objective or search.constraints or settings.metrics):
        return None
    split = corpus.split("validation")
    user_metrics = load_metrics(settings.metrics)
    metrics = SplitMetrics(corpus.labels, split, user_metrics)
    probabilities = np.random.default_rng(0).dirichlet(np.ones(len(corpus.labels)), len(split))
    metrics.values(probabilities, by_value=True)
    for key, name in [("objective", search.objective), *(("constraints", name) for name in search.constraints)]:
        try:
            if metrics.value(name, probabilities) is None:
                raise InputError(f"{name} is undefined on the validation split, which has too few such rows")
        except InputError as error:
            raise InputError(f"search.{key}: {error}") from error
    Objective(metrics, search.objective, direction)(probabilities)
    for name, constraint in search.constraints.items():
        is_fraction = name in HEADLINE or not name.startswith(("confusion/", *user_metrics))
        if is_fraction and not all(0 <= bound <= 1 for bound in constraint.model_dump(exclude_none=True).values()):
            raise InputError(f"search.constraints.{name} takes fractions from 0 to 1; for 5 points, write 0.05")
    return objective
