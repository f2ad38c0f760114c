"""AFR (Qiu et al. 2023): ERM on four fifths of the rows; on the rest, refit the last layer to those it doubts."""

import numpy as np
from scipy.special import softmax

from jttm.trainables.config.parameters import Number, Params, Rule
from jttm.trainables.data.split import Floats
from jttm.trainables.methods.base import Method, MethodContext, Refit, SampleWeights, random_stream
from jttm.trainables.methods.last_layer import Embedded, LastLayer, deal, logistic_regression

RULES: dict[str, Rule] = {"afr_gamma": Number(0, 1000), "afr_penalty": Number(0, 1e6)}

PARTS = 5  # of which one is held out


def _weigh(params: Params, evidence: MethodContext) -> SampleWeights:
    part = deal(evidence.labels, PARTS, random_stream(evidence.seed, "held out"))
    return SampleWeights((part != 0).astype(float))


def row_weights(rows: Embedded, old: LastLayer, gamma: float) -> Floats:
    """exp(-gamma * the probability of the row's label) / the size of its class, scaled to a sum of 1."""
    own = softmax(old.logits(rows.embeddings), axis=1)[np.arange(len(rows.labels)), rows.labels]
    weights: Floats = softmax(-gamma * own - np.log(np.bincount(rows.labels)[rows.labels]))
    return weights


def _fit(params: Params, rows: Embedded, old: LastLayer, generator: np.random.Generator) -> LastLayer:
    weights = row_weights(rows, old, float(params["afr_gamma"]))
    return logistic_regression(rows.embeddings, rows.labels, weights, float(params["afr_penalty"]), anchor=old)


AFR = Method("afr", rules=lambda scale: RULES, weigh=_weigh, needs_stage1=False, refit=Refit(RULES, _fit))
