"""Judge a repair: one model's predictions before it, against cross-fitted ones after it."""

from collections.abc import Sequence
from typing import TypedDict

import numpy as np

from jttm.analysis.evaluation import ModelOutputs, ModelReading, compare_models
from jttm.analysis.recommendation import MIN_LOSS
from jttm.analysis.significance.guessing import against_guessing
from jttm.analysis.significance.inference import ALPHA
from jttm.analysis.significance.results import group_metric
from jttm.analysis.significance.worst_group_gain import worst_group_gain_p
from jttm.trainables.data.split import Floats, Split
from jttm.trainables.metrics.scores import accuracy, score
from jttm.trainables.store.records import Scores

NEAR_PERFECT = 0.97  # A model that scores this on average may have been trained on the rows.


class GroupLoss(TypedDict):
    group: str
    rows: int
    before: float
    after: float
    interval: list[float]  # of the difference


class TriedRepair(TypedDict):
    """The best repair, confirmed or not. Each row is scored by a repair that was made from the other folds."""

    name: str  # class-offsets, group-refit or rule-offsets
    share: float  # how much of the fitted change is applied
    scores: Scores
    p_value: float  # one-sided, of the gain in the worst group
    beats_guessing: bool  # whether the model does, both before and after
    average_interval: list[float]  # of the change in the average
    losers: list[GroupLoss]  # the groups that lose a point or more, the largest loss first


class Repaired(ModelReading):
    """The result of `jttm repair`."""

    repair: str | None  # the name of the repair that was written; None if the model was left as it is
    confirmed: bool
    summary: str
    before: Scores
    after: Scores  # the same as `before` if the model was left as it is
    without_rules: Scores | None  # what plain transformers gives, if the repair has rules
    tried: TriedRepair | None  # None if no repair raised the worst group even on the rows that chose it
    found_groups: list[str]  # the shortcuts that groups were made of
    rules: list[str]  # the attributes that the written model needs when it predicts
    warnings: list[str]


def judge_repair(name: str, share: float, split: Split, before: Floats, after: Floats) -> TriedRepair:
    """Compare the logits [rows, classes] before a repair with the cross-fitted ones after it."""
    old, new = before.argmax(axis=1), after.argmax(axis=1)
    old_scores, scores = score(split, old), score(split, new)
    differences = compare_models(split, ModelOutputs(new, None), ModelOutputs(old, None))
    by_metric = {each["metric"]: each for each in differences}
    losers = [
        GroupLoss(
            group=group,
            rows=count["total"],
            before=accuracy(old_scores["groups"][group]),
            after=accuracy(count),
            interval=by_metric[group_metric(group)]["interval"],
        )
        for group, count in scores["groups"].items()
        if by_metric[group_metric(group)]["difference"] <= -MIN_LOSS
    ]
    counted = split.groups.mask[:, split.groups.counted]
    # Centring the logits uses no labels, and lets a model that always predicts one class show what it can tell apart.
    centred = (before - before.mean(axis=0)).argmax(axis=1)
    return TriedRepair(
        name=name,
        share=share,
        scores=scores,
        p_value=worst_group_gain_p(old == split.labels, new == split.labels, counted, split.families),
        beats_guessing=all(
            against_guessing(each[None], split.labels, families=split.families)["learnt"] for each in (centred, new)
        ),
        average_interval=by_metric["average"]["interval"],
        losers=sorted(losers, key=lambda loser: loser["after"] - loser["before"]),
    )


def is_confirmed(tried: TriedRepair | None) -> bool:
    return bool(tried and tried["p_value"] < ALPHA and tried["beats_guessing"])


def class_logits(logits: Floats, class_of_label: Sequence[int]) -> Floats:
    """Return each class's logit, which is the largest among the model's labels that count as that class."""
    classes = np.array(class_of_label)
    return np.column_stack([logits[:, classes == index].max(axis=1) for index in range(classes.max() + 1)])
