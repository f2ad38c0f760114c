"""ERM: ordinary training."""

import numpy as np

from jttm.trainables.config.parameters import Params
from jttm.trainables.methods.base import Method, MethodContext, SampleWeights


def _weigh(params: Params, evidence: MethodContext) -> SampleWeights:
    return SampleWeights(np.ones(len(evidence.labels)))


ERM = Method("erm", rules=lambda scale: {}, weigh=_weigh, needs_stage1=False)
