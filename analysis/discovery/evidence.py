"""Judge whether a rule may be real evidence for its label, and estimate what evening it out costs."""

import warnings
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse
from threadpoolctl import threadpool_limits

from jttm.analysis.discovery.association import z_scores
from jttm.analysis.discovery.forming import Features, FormedRule, WordVectors, unit_vectors
from jttm.trainables.data.split import Flags, Floats, Ints

MAX_Z = 4.0
MIN_WORDS = 20
MAX_WORDS = 5000
RIDGE = 2.0
MAX_PROBE_ROWS = 20_000
PROBE_FOLDS = 3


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


class Cost(NamedTuple):
    points: float  # the loss in average accuracy, as a fraction
    share_of_skill: float  # the share of the model's lead over random guessing, in the mean over classes, that is lost


def evening_out_costs(features: Features, targets: Ints, rules: Sequence[FormedRule]) -> list[Cost]:
    """Estimate each rule's cost with a bag-of-words model, from which the rule's own odds are then removed."""
    if not rules:
        return []
    targets = np.unique(targets[:MAX_PROBE_ROWS], return_inverse=True)[1]
    has_rules = [features.rows_with(rule.indices)[:MAX_PROBE_ROWS] for rule in rules]
    words = features.matrix[:, np.flatnonzero(features.is_word)][:MAX_PROBE_ROWS]
    logits = _probe_logits(sparse.hstack([words, 3.0 * np.transpose(has_rules)], format="csr"), targets)
    classes = logits.shape[1]
    sizes = np.bincount(targets)

    def cost(has_rule: Flags) -> Cost:
        counts = np.ones((2, classes))
        np.add.at(counts, (has_rule.astype(int), targets), 1)
        balanced = logits - np.log(counts)[has_rule.astype(int)]
        loss = (logits.argmax(axis=1) == targets).mean() - ((balanced + np.log(sizes)).argmax(axis=1) == targets).mean()
        return Cost(max(0.0, float(loss)), 1 - lead(balanced) / max(lead(logits - np.log(sizes)), 1e-9))

    def lead(scores: Floats) -> float:
        return float((np.bincount(targets, scores.argmax(axis=1) == targets) / sizes).mean() - 1 / classes)

    return list(map(cost, has_rules))


def _probe_logits(matrix: sparse.csr_array, targets: Ints) -> Floats:
    """Return each row's log probabilities, from a logistic regression that was not fitted on it."""
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.linear_model import LogisticRegression

    logits = np.full((len(targets), targets.max() + 1), -30.0)
    folds = np.arange(len(targets)) % PROBE_FOLDS
    for fold in range(PROBE_FOLDS):
        if len(set(targets[folds != fold])) > 1:
            with warnings.catch_warnings(action="ignore", category=ConvergenceWarning), threadpool_limits(1):
                model = LogisticRegression(C=0.3, max_iter=60).fit(matrix[folds != fold], targets[folds != fold])
            logits[np.ix_(folds == fold, model.classes_)] = np.log(model.predict_proba(matrix[folds == fold]) + 1e-13)
    return logits
