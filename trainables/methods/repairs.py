"""The changes to a trained model's last layer that `jttm repair` chooses from. Each is fitted on several parts."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from jttm.trainables.data.split import Flags, Floats, Ints
from jttm.trainables.methods.class_offsets import ClassOffsets, fit_offsets
from jttm.trainables.methods.group_refit import GroupRefit, equalise
from jttm.trainables.methods.last_layer import Embedded, LastLayer

RULE_OFFSETS = "rule-offsets"
OFFSET_PENALTY = 3.0
REFIT_PENALTIES = (0.1, 0.01)
SWEEPS_IF_OVERLAPPING = 2


@dataclass(frozen=True)
class RepairRows:
    """A trained model's outputs on labelled rows."""

    embedded: Embedded  # the input of the last layer, the classes, and the groups that count
    logits: Floats  # [rows, classes]
    layer: LastLayer | None  # None if the model's labels are not the table's classes, one for one
    rules: Sequence[Ints]  # the rows of each attribute value that may get offsets of its own
    min_group_size: int


class Kind(NamedTuple):
    name: str
    penalty: float


class Change(NamedTuple):
    """What a repair adds to the last layer, and to the logits of each attribute value's rows."""

    weight: Floats | None  # [classes, width]
    bias: Floats  # [classes]
    by_rule: Floats | None = None  # [rules, classes]

    def times(self, share: float) -> Self:
        weight, by_rule = (None if each is None else share * each for each in (self.weight, self.by_rule))
        return type(self)(weight, share * self.bias, by_rule)

    def added_logits(self, rows: RepairRows, chosen: Flags) -> Floats:
        """Return what it adds to the logits of the chosen rows."""
        added = np.tile(self.bias, (len(chosen), 1))
        if self.by_rule is not None:
            for members, offsets in zip(rows.rules, self.by_rule, strict=True):
                added[members] += offsets
        return added[chosen] + (0 if self.weight is None else rows.embedded.embeddings[chosen] @ self.weight.T)


def fit_changes(rows: RepairRows, parts: list[Flags]) -> dict[Kind, list[Change]]:
    """Return each kind of repair that these rows allow, the simplest first, with one change for each mask of rows."""
    labels, group_mask = rows.embedded.labels, rows.embedded.group_mask
    classes = rows.logits.shape[1]
    # `fit_offsets` takes steps of a fixed size, so its unit is the usual lead of a row's largest centred logit.
    two_largest = np.sort(rows.logits - rows.logits.mean(axis=0), axis=1)[:, -2:]
    scale = max(float(np.ptp(two_largest, axis=1).mean()), 1e-6)
    scaled = Embedded(rows.logits / scale, labels, group_mask)
    offsets = [fit_offsets(scaled.take(part), OFFSET_PENALTY) for part in parts]
    changes = {Kind(ClassOffsets.name, OFFSET_PENALTY): [Change(None, scale * each) for each in offsets]}

    # A refit gives up a class that has no group, or no rows in a part.
    is_grouped = group_mask.any(axis=1)
    if rows.layer and all(len(np.unique(labels[part & is_grouped])) == classes for part in parts):
        old = rows.layer
        for penalty in REFIT_PENALTIES:
            layers = equalise(rows.embedded, parts, classes, penalty)
            changes[Kind(GroupRefit.name, penalty)] = [Change(w - old.weight, b - old.bias) for w, b in layers]
    if rows.rules:
        changes[Kind(RULE_OFFSETS, OFFSET_PENALTY)] = [
            Change(None, scale * each, scale * _rule_offsets(rows, scaled.embeddings + each, part))
            for part, each in zip(parts, offsets, strict=True)
        ]
    return changes


def _rule_offsets(rows: RepairRows, logits: Floats, part: Flags) -> Floats:
    """Even out the classes among each attribute value's rows in turn. A class with too few of them keeps its offset."""
    labels = rows.embedded.labels
    offsets = np.zeros((len(rows.rules), logits.shape[1]))
    do_overlap = np.bincount(np.concatenate(rows.rules)).max() > 1
    for _ in range(SWEEPS_IF_OVERLAPPING if do_overlap else 1):
        for index, members in enumerate(rows.rules):
            counted = np.flatnonzero(np.bincount(labels[members]) >= rows.min_group_size)
            if len(counted) > 1:
                logits[members] -= offsets[index]
                among = Embedded(logits[members], labels[members], labels[members, None] == counted)
                offsets[index] = fit_offsets(among.take(part[members]), OFFSET_PENALTY)
                logits[members] += offsets[index]
    return offsets
