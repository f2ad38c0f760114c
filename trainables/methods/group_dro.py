"""Group DRO (Sagawa et al. 2020): draw as RWG does, and step on a sum of group losses that leans to the highest."""

from dataclasses import dataclass
from typing import Any

from jttm.trainables.config.parameters import Number, Params, Rule
from jttm.trainables.data.split import Flags
from jttm.trainables.methods.base import Method, MethodContext, SampleWeights
from jttm.trainables.methods.rwg import group_balanced

RULES: dict[str, Rule] = {"dro_step": Number(0, 100)}


@dataclass(frozen=True)
class RobustLoss:
    group_mask: Flags
    step: float

    def identity(self) -> dict[str, Any]:
        return {"dro_step": self.step}

    def __call__(self, losses: Any, members: Any, state: Any) -> Any:
        """`state` is the logarithm of each group's weight. A group that the batch lacks has a loss of 0."""
        by_group = losses @ members / members.sum(0).clamp(min=1)
        state.copy_((state + self.step * by_group.detach()).log_softmax(0))
        return by_group @ state.exp()


def _weigh(params: Params, evidence: MethodContext) -> SampleWeights:
    assert evidence.group_mask is not None
    loss = RobustLoss(evidence.group_mask, float(params["dro_step"]))
    return SampleWeights(group_balanced(evidence.group_mask), group_loss=loss)


GROUP_DRO = Method("group-dro", rules=lambda scale: RULES, weigh=_weigh, needs_stage1=False, reads_training_groups=True)
