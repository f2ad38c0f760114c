"""A control for JTT-m: it leaves out as many errors of each class, but at random."""

import numpy as np

from jttm.trainables.config.parameters import Params
from jttm.trainables.methods import jtt
from jttm.trainables.methods.base import Method, MethodContext, SampleWeights, random_stream
from jttm.trainables.methods.jtt_m import JTT_M


def _weigh(params: Params, evidence: MethodContext) -> SampleWeights:
    filtered, labels = JTT_M.weigh(params, evidence), evidence.labels
    assert filtered.errors is not None and filtered.outliers is not None
    # One order for a seed, so that a stricter threshold adds to the rows left out, as it does in JTT-m.
    order = random_stream(evidence.seed, "left out").permutation(len(labels))
    errors, left_out = order[filtered.errors[order]], np.zeros(len(labels), bool)
    for label, count in enumerate(np.bincount(labels[filtered.outliers])):
        left_out[errors[labels[errors] == label][:count]] = True
    return jtt.upweight_errors(params, evidence, left_out)


JTT_RANDOM = Method("jtt-random", rules=JTT_M.rules, weigh=_weigh, needs_stage1=True)
