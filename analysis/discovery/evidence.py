"""Judge whether a rule may be real evidence for its label, and estimate what evening it out costs."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from jttm.analysis.discovery.association import z_scores
from jttm.analysis.discovery.forming import Features, FormedRule, WordVectors, unit_vectors
from jttm.analysis.discovery.out_of_fold import RULE_WEIGHT, fit_bag_of_words, out_of_fold
from jttm.trainables.data.split import Flags, Ints

MAX_Z = 4.0
MIN_WORDS = 20
MAX_WORDS = 5000
RIDGE = 2.0
MAX_PROBE_ROWS = 20_000


def family_score(rule: FormedRule, features: Features, targets: Ints, vectors: WordVectors) -> float:
    """Return how much the words that resemble the rule's point to its class too, in standard deviations.

    Evidence comes in families: if "awful" means negative, so do "dreadful" and "poor". A word that marks a label by
    accident has no such family. Each word's z-score is predicted from its vector, by a ridge regression without it.
    """
    words = np.flatnonzero(features.terms_in(features.all[rule.indices[0]].columns) & features.is_word)
    words = words[np.argsort(-features.matrix[:, words].sum(axis=0), kind="stable")[:MAX_WORDS]]
    terms = [str(features.all[index].value) for index in rule.indices]
    # The words of a phrase would only repeat it.
    others = [index for index in words if not any(str(features.all[index].value) in term.split() for term in terms)]
    if len(others) < MIN_WORDS:
        return 0.0
    indices = [*rule.indices, *map(int, others)]
    is_target = (targets == rule.target).astype(np.int64)
    z = z_scores(features.matrix[:, indices], is_target, 2, np.zeros_like(is_target))[:, 1].clip(-MAX_Z, MAX_Z)
    z -= z.mean()
    inputs = vectors([str(features.all[index].value) for index in indices])
    inputs = unit_vectors(inputs, inputs.mean(axis=0))
    solved = np.linalg.solve(inputs.T @ inputs + RIDGE * np.eye(inputs.shape[1]), inputs.T)
    leverage = np.einsum("wd,dw->w", inputs, solved)
    left_out = (inputs @ (solved @ z) - leverage * z) / (1 - leverage)
    scores = left_out[: len(terms)] / max(left_out.std(), 1e-9)
    return float(np.average(scores, weights=features.matrix[:, rule.indices].sum(axis=0)))


def guessing_error_ratio(values: Ints, targets: Ints) -> float:
    """Return the errors of guessing each value's commonest class, as a share of those of guessing the commonest."""
    counts = sparse.coo_array((np.ones(len(targets)), (values, targets))).toarray()
    return float((len(targets) - counts.max(axis=1).sum()) / max(1, len(targets) - counts.sum(axis=0).max()))


def evening_out_costs(features: Features, targets: Ints, rules: Sequence[FormedRule]) -> list[float]:
    """Return the average accuracy that a bag-of-words model loses when each rule's own odds are removed from it."""
    if not rules:
        return []
    targets = np.unique(targets[:MAX_PROBE_ROWS], return_inverse=True)[1]
    has_rules = [features.rows_with(rule.indices)[:MAX_PROBE_ROWS] for rule in rules]
    words = features.matrix[:, np.flatnonzero(features.is_word)][:MAX_PROBE_ROWS]
    inputs = sparse.hstack([words, RULE_WEIGHT * np.transpose(has_rules)], format="csr")
    sizes = np.bincount(targets)
    probabilities = out_of_fold(fit_bag_of_words, inputs, targets, len(sizes), np.arange(len(targets)), len(targets))

    def cost(has_rule: Flags) -> float:
        counts = np.ones((2, len(sizes)))
        np.add.at(counts, (has_rule.astype(int), targets), 1)
        evened = probabilities * sizes / counts[has_rule.astype(int)]
        before, after = ((each.argmax(axis=1) == targets).mean() for each in (probabilities, evened))
        return max(0.0, float(before - after))

    return list(map(cost, has_rules))
