from collections.abc import Mapping

import numpy as np
import scipy

from jttm.trainables.data.split import Floats
from jttm.trainables.errors import InputError
from jttm.trainables.methods.base import Method, MethodContext, StudyData
from jttm.trainables.methods.last_layer import Embedded, LastLayer, logistic_regression, stratified_folds
from jttm.trainables.parameters import Float, Parameter, Params

FOLDS = 5  # One of them is held out.


class AFR(Method):
    """Automatic feature reweighting: refit the last layer on held-out rows, upweighting those that the model doubts.

    Qiu et al. 2023. The encoder is trained on four fifths of the training rows, and the layer on the other fifth.
    """

    name = "afr"
    parameters: Mapping[str, Parameter] = {
        "afr_gamma": Float(0.1, 12, log=True, default=1, minimum=0, maximum=1000),
        "afr_penalty": Float(0.0001, 0.3, log=True, default=0.01, minimum=0, maximum=1e6),
    }
    refit_parameters = ("afr_gamma", "afr_penalty")

    def check_data(self, data: StudyData) -> None:
        if len(data.train) < FOLDS:
            raise InputError(f"it holds out one training row in {FOLDS}, so it needs at least {FOLDS} training rows")

    def sample_weights(self, params: Params, context: MethodContext) -> Floats:
        folds = stratified_folds(context.labels, FOLDS, context.rng("held out"))
        return np.where(folds == 0, 0.0, 1.0)

    def refit_last_layer(self, params: Params, rows: Embedded, layer: LastLayer, rng: np.random.Generator) -> LastLayer:
        weights = row_weights(rows, layer, float(params["afr_gamma"]))
        return logistic_regression(rows.embeddings, rows.labels, weights, float(params["afr_penalty"]), anchor=layer)


def row_weights(rows: Embedded, layer: LastLayer, gamma: float) -> Floats:
    """Return exp(-gamma * the probability of the row's label) / the size of its class, scaled to a sum of 1."""
    probabilities = scipy.special.softmax(layer.logits(rows.embeddings), axis=1)
    label_probability = probabilities[np.arange(len(rows.labels)), rows.labels]
    class_size = np.bincount(rows.labels)[rows.labels]
    weights: Floats = scipy.special.softmax(-gamma * label_probability - np.log(class_size))
    return weights
