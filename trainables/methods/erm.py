"""ERM: ordinary training."""

import numpy as np

from jttm.trainables.methods.base import Evidence, Method, Weighting
from jttm.trainables.parameters import Params


def _weigh(params: Params, evidence: Evidence) -> Weighting:
    return Weighting(np.ones(len(evidence.labels)))


ERM = Method("erm", rules=lambda scale: {}, weigh=_weigh, needs_stage1=False)
