from collections.abc import Mapping

import numpy as np
from scipy.special import softmax

from jttm.trainables.config.parameters import Float, Int, Parameter, Params
from jttm.trainables.data.split import Floats
from jttm.trainables.methods.base import BuiltInRefit
from jttm.trainables.methods.last_layer import Embedded, LastLayer, fit_standardised, logistic_regression

FIRST_NAME = "jtt-m-plus"
ROUNDS = 14
FIRST_STEP = 1.5


class GroupRefit(BuiltInRefit):
    """Train as usual, then refit the last layer on validation rows until the groups score about equally.

    `plus_length` multiplies the epochs of the training, and `plus_penalty` is the refit's L2 penalty.
    """

    name = "group-refit"
    parameters: Mapping[str, Parameter] = {
        "plus_length": Int(1, 2, default=2, minimum=1, maximum=100),
        "plus_penalty": Float(0.01, 0.5, log=True, default=0.1, minimum=1e-6, maximum=1e6),
    }
    refit_parameters = ("plus_penalty",)
    validation_folds = 5

    def refit_last_layer(self, params: Params, rows: Embedded, layer: LastLayer, rng: np.random.Generator) -> LastLayer:
        penalty = float(params["plus_penalty"])
        return fit_standardised(rows.embeddings, lambda features: equalise(features, rows, len(layer.bias), penalty))

    @property
    def _key_name(self) -> str:
        return FIRST_NAME if self.name == GroupRefit.name else self.name

    def _epoch_multiplier(self, params: Params) -> int:
        return int(params["plus_length"])


class JTTmPlus(GroupRefit):
    """The earlier name of group-refit: train as usual, then refit the last layer to even out the groups."""

    name = FIRST_NAME


def equalise(features: Floats, rows: Embedded, classes: int, penalty: float, rounds: int = ROUNDS) -> LastLayer:
    """Fit logistic regressions in turn, each with more weight on the groups that the previous one scored worst on.

    One group's gain is often another's loss, so the layers oscillate. The result is the mean of the second half.
    """
    weight_in_group = rows.group_mask / rows.group_mask.sum(axis=0)
    weight_if_ungrouped = ~rows.group_mask.any(axis=1) / len(features)
    log_group_weights = np.zeros(weight_in_group.shape[1])
    zeros = LastLayer.zeros(classes, features.shape[1])
    layers = [zeros]
    for index in range(rounds):
        weights = weight_in_group @ softmax(log_group_weights) + weight_if_ungrouped
        layer = logistic_regression(features, rows.labels, weights, penalty, zeros, start=layers[-1], free_bias=True)
        layers.append(layer)
        accuracies = (layer.logits(features).argmax(axis=1) == rows.labels) @ weight_in_group
        log_group_weights -= FIRST_STEP / np.sqrt(1 + index / 3) * accuracies
    return LastLayer.mean_of(layers[1 + rounds // 2 :])
