"""Choose the simplest of the methods that validation scores cannot tell apart."""

import math
from collections.abc import Sequence

import numpy as np

from jttm.trainables.metrics.scores import accuracy, counted_groups, mean_scores, objective
from jttm.trainables.store.records import MethodTraits, Scores

# A simpler method may be this far behind the leader even if that is all of the leader's gain over ERM.
SMALL_GAIN = 0.02
# Two methods mostly fail on the same rows. Their difference then has about this share of one accuracy's variance.
PAIRED_VARIANCE = 0.88


def complexity(method: str, traits: MethodTraits) -> tuple[bool, ...]:
    """Return a sort key: ERM, class offsets, other methods that train once, JTT, and other methods that train twice."""
    return method != "erm", method != "class-offsets", traits["needs_stage1"], method != "jtt"


def is_close(seeds: Sequence[Scores], leader: Sequence[Scores], erm: Scores | None, objective_name: str) -> bool:
    """Return whether a method is within one standard error of the leader, and has half of the leader's gain over ERM.

    `seeds` and `leader` are the scores on the same two or more seeds, and `erm` is a mean. On small groups the standard
    error is wide, and alone it would give up gains that the test split can confirm.
    """
    gaps = np.array([objective(ahead) - objective(behind) for ahead, behind in zip(leader, seeds, strict=True)])
    mean = mean_scores(leader)
    rows = _rows_behind(mean, objective_name) / len(leader)
    row_variance = PAIRED_VARIANCE * objective(mean) * (1 - objective(mean)) / rows
    margin = math.sqrt(gaps.var(ddof=1) / len(gaps) + row_variance)
    if erm:
        margin = min(margin, max(SMALL_GAIN, (objective(mean) - objective(erm)) / 2))
    return bool(round(gaps.mean() - margin, 12) <= 0)


def _rows_behind(scores: Scores, objective_name: str) -> int:
    """Count the rows that the objective rests on. For any other than these two, all rows give the smallest margin."""
    counts = sorted((scores["groups"][name] for name in counted_groups(scores)), key=accuracy)
    groups = {"worst_group": 1, "worst_quarter": math.ceil(len(counts) / 4)}.get(objective_name)
    return sum(count["total"] for count in counts[:groups])
