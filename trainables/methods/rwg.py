from jttm.trainables.data.split import Floats
from jttm.trainables.methods.base import Method, MethodContext
from jttm.trainables.parameters import Params


class RWG(Method):
    """Reweighting by group: sample the training rows so that every group has an equal share of an epoch.

    The epoch has the usual length. A row in several groups is sampled for each of them, and a row in none keeps its
    weight of 1.
    """

    name = "rwg"
    needs_training_groups = True

    def sample_weights(self, params: Params, context: MethodContext) -> Floats:
        assert context.group_mask is not None
        is_grouped = context.group_mask.any(axis=1)
        rows, groups = int(is_grouped.sum()), context.group_mask.shape[1]
        weights = (~is_grouped).astype(float)
        for members in context.group_mask.T:
            weights += members * (rows / groups / members.sum())
        return weights
