"""RWG: draw an epoch's rows with probability inverse to their group's size."""

import numpy as np

from jttm.trainables.config.parameters import Params
from jttm.trainables.data.split import Flags, Floats
from jttm.trainables.methods.base import Evidence, Method, Weighting


def group_balanced(membership: Flags) -> Floats:
    """Each group gets an equal share of an epoch of the usual length. A row in several groups is drawn for each."""
    rows, groups = membership.shape
    return sum((members * (rows / groups / members.sum()) for members in membership.T), np.zeros(rows))


def _weigh(params: Params, evidence: Evidence) -> Weighting:
    assert evidence.membership is not None
    return Weighting(group_balanced(evidence.membership))


RWG = Method("rwg", rules=lambda scale: {}, weigh=_weigh, needs_stage1=False, reads_training_groups=True)
