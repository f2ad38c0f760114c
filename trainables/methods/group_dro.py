from collections.abc import Mapping
from typing import TYPE_CHECKING

from jttm.trainables.methods.base import LossBatch
from jttm.trainables.methods.rwg import RWG
from jttm.trainables.parameters import Float, Parameter, Params

if TYPE_CHECKING:
    from torch import Tensor


class GroupDRO(RWG):
    """Group distributionally robust optimisation: train with more weight on the groups whose loss is high.

    Sagawa et al. 2020. Rows are sampled as in RWG. At each step a group's weight is multiplied by
    exp(dro_step * its mean loss in the batch). A group that is absent from the batch has a loss of 0. Rows
    in no group keep their ordinary share of the loss.
    """

    name = "group-dro"
    parameters: Mapping[str, Parameter] = {
        "dro_step": Float(0.001, 0.1, log=True, default=0.01, minimum=0, maximum=100)
    }

    def loss(self, params: Params, batch: LossBatch) -> "Tensor":
        group_losses = batch.losses @ batch.group_mask / batch.group_mask.sum(0).clamp(min=1)
        log_weights = batch.group_state
        log_weights.copy_((log_weights + float(params["dro_step"]) * group_losses.detach()).log_softmax(0))
        is_ungrouped = 1 - batch.group_mask.amax(1)
        return group_losses @ log_weights.exp() * (1 - is_ungrouped.mean()) + (batch.losses * is_ungrouped).mean()
