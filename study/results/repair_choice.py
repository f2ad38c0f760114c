"""Choose a repair by cross-fitting, and predict each row with a repair that was chosen and fitted without it."""

from collections.abc import Mapping
from itertools import combinations
from typing import NamedTuple

import numpy as np
from scipy import sparse

from jttm.analysis.trade_off import SHARES
from jttm.trainables.data.split import Flags, Floats, Ints
from jttm.trainables.methods.repairs import Change, Kind, RepairRows, fit_changes

FOLDS = 5


class Choice(NamedTuple):
    kind: Kind
    share: float  # of the fitted change


class CrossFitted(NamedTuple):
    choice: Choice | None  # made on all rows; None leaves the model alone
    change: Change | None  # the choice, fitted on all rows
    logits: Floats  # Each fold's come from a repair that was chosen and fitted on the other folds.
    without_rules: Floats  # the same, without the offsets of any rules
    held_out_change: Floats  # what `choice` adds to each row's logits if it is fitted on the other folds


def cross_fit(rows: RepairRows, fold_of_row: Ints, max_average_drop: float | None) -> CrossFitted:
    """Run nested cross-fitting, so that every row judges a repair in whose choice it played no part.

    The repair for fold i is chosen by predicting each other fold j from a fit without i and j. That fit also serves the
    choice for fold j, so five folds need 16 fits of each kind and not 31.
    """
    folds = np.unique(fold_of_row).tolist()
    left_out = [frozenset(each) for size in range(3) for each in combinations(folds, size)]
    fitted = fit_changes(rows, [~np.isin(fold_of_row, list(each)) for each in left_out])
    changes = {kind: dict(zip(left_out, by_part, strict=True)) for kind, by_part in fitted.items()}

    def added_without(excluded: frozenset[int], kind: Kind) -> Floats:
        added = np.zeros_like(rows.logits)
        for fold in set(folds) - excluded:
            added[fold_of_row == fold] = changes[kind][excluded | {fold}].added_logits(rows, fold_of_row == fold)
        return added

    def choose_without(excluded: frozenset[int]) -> Choice | None:
        added = {kind: added_without(excluded, kind) for kind in changes}
        return _choose(rows, added, ~np.isin(fold_of_row, list(excluded)), max_average_drop)

    logits, without_rules = rows.logits.copy(), rows.logits.copy()
    for fold in folds:
        if choice := choose_without(frozenset([fold])):
            change = changes[choice.kind][frozenset([fold])].times(choice.share)
            logits[fold_of_row == fold] += change.added_logits(rows, fold_of_row == fold)
            without_rules[fold_of_row == fold] += change._replace(by_rule=None).added_logits(rows, fold_of_row == fold)
    final = choose_without(frozenset())
    if final is None:
        return CrossFitted(None, None, logits, without_rules, np.zeros_like(logits))
    change = changes[final.kind][frozenset()].times(final.share)
    return CrossFitted(final, change, logits, without_rules, final.share * added_without(frozenset(), final.kind))


def _choose(
    rows: RepairRows, added: Mapping[Kind, Floats], among: Flags, max_average_drop: float | None
) -> Choice | None:
    """Return the choice whose gain in the worst group, less one standard error, is largest.

    It therefore does not lower a group that may be the worst one, or lower others to the level of a few noisy rows.
    A tie goes to the better average, and then to the simpler choice.
    """
    group_mask = rows.embedded.group_mask[among]
    members = sparse.csr_array(group_mask[:, group_mask.any(axis=0)].T).astype(float)
    if not members.shape[0]:
        return None
    logits, labels, sizes = rows.logits[among], rows.embedded.labels[among], members.sum(axis=1)
    added = {kind: values[among] for kind, values in added.items()}

    def mean_and_variance(values: Floats) -> tuple[Floats, Floats]:
        mean = members @ values / sizes
        return mean, np.maximum(members @ values**2 / sizes - mean**2, 1 / sizes) / sizes

    was_correct = (logits.argmax(axis=1) == labels).astype(float)
    before, variances_before = mean_and_variance(was_correct)
    worst = np.argmin(before + np.sqrt(variances_before))

    def rank(choice: Choice) -> tuple[float, float]:
        is_correct = ((logits + choice.share * added[choice.kind]).argmax(axis=1) == labels).astype(float)
        after, variances = mean_and_variance(is_correct)
        gains, gain_variances = mean_and_variance(is_correct - was_correct)
        # A group ends above the old worst one by at least its own gain, and by its lead over any other group.
        leads = after - before[worst] - np.sqrt(variances + variances_before[worst])
        return float(np.maximum(gains - np.sqrt(gain_variances), leads).min()), float(is_correct.mean())

    choices = [Choice(kind, share) for kind in added for share in SHARES[1:]]
    ranks = {None: (0.0, float(was_correct.mean()))} | dict(zip(choices, map(rank, choices), strict=True))
    floor = 0 if max_average_drop is None else was_correct.mean() - max_average_drop
    allowed = [choice for choice, (_, average) in ranks.items() if round(average - floor, 12) >= 0]
    return max(allowed, key=ranks.__getitem__)
