"""JTT-m-plus: train plainly, then refit the last layer on validation, upweighting the groups that it gets wrong."""

import numpy as np
from scipy.special import softmax

from jttm.trainables.config.parameters import Number, Params, Rule
from jttm.trainables.data.split import Floats
from jttm.trainables.methods.base import Method, MethodContext, Refit, SampleWeights
from jttm.trainables.methods.last_layer import Embedded, LastLayer, logistic_regression, on_standardised

REFIT_RULES: dict[str, Rule] = {"plus_penalty": Number(1e-6, 1e6)}
RULES: dict[str, Rule] = {"plus_length": Number(1, 100, whole=True), **REFIT_RULES}

ROUNDS = 14
FIRST_STEP = 1.5


def _weigh(params: Params, evidence: MethodContext) -> SampleWeights:
    return SampleWeights(np.ones(len(evidence.labels)), times_the_epochs=int(params["plus_length"]))


def equalised(units: Floats, rows: Embedded, classes: int, penalty: float, rounds: int = ROUNDS) -> LastLayer:
    """Logistic regressions in turn, each with more weight on the groups that the last one scored worst on.

    One group's gain is often another's loss, so the layers swing; the mean of the later ones has settled.
    """
    within_group = rows.group_mask / rows.group_mask.sum(axis=0)
    of_ungrouped = ~rows.group_mask.any(axis=1) / len(units)
    log_shares, zeros = np.zeros(within_group.shape[1]), LastLayer.zeros(classes, units.shape[1])
    layers = [zeros]
    for done in range(rounds):
        weights = within_group @ softmax(log_shares) + of_ungrouped
        layers.append(logistic_regression(units, rows.labels, weights, penalty, zeros, layers[-1], free_bias=True))
        accuracies = (layers[-1].logits(units).argmax(axis=1) == rows.labels) @ within_group
        log_shares -= FIRST_STEP / np.sqrt(1 + done / 3) * accuracies
    return LastLayer.mean_of(layers[1 + rounds // 2 :])


def _fit(params: Params, rows: Embedded, old: LastLayer, generator: np.random.Generator) -> LastLayer:
    penalty = float(params["plus_penalty"])
    return on_standardised(rows.embeddings, lambda units: equalised(units, rows, len(old.bias), penalty))


JTT_M_PLUS = Method(
    "jtt-m-plus",
    rules=lambda scale: RULES,
    weigh=_weigh,
    needs_stage1=False,
    refit=Refit(REFIT_RULES, _fit, validation_folds=5),
)
