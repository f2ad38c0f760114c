"""RWG: draw an epoch's rows with probability inverse to their group's size."""

import numpy as np

from jttm.trainables.config.parameters import Params
from jttm.trainables.data.split import Flags, Floats
from jttm.trainables.methods.base import Method, MethodContext, SampleWeights


def group_balanced(group_mask: Flags) -> Floats:
    """Each group gets an equal share of an epoch of the usual length. A row in several groups is drawn for each."""
    rows, groups = group_mask.shape
    return sum((members * (rows / groups / members.sum()) for members in group_mask.T), np.zeros(rows))


def _weigh(params: Params, evidence: MethodContext) -> SampleWeights:
    assert evidence.group_mask is not None
    return SampleWeights(group_balanced(evidence.group_mask))


RWG = Method("rwg", rules=lambda scale: {}, weigh=_weigh, needs_stage1=False, reads_training_groups=True)
