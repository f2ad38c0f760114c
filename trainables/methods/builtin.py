"""The built-in methods, by name."""

from jttm.trainables.methods.afr import AFR
from jttm.trainables.methods.base import Method
from jttm.trainables.methods.class_offsets import ClassOffsets
from jttm.trainables.methods.dfr import DFR
from jttm.trainables.methods.erm import ERM
from jttm.trainables.methods.group_dro import GroupDRO
from jttm.trainables.methods.group_refit import GroupRefit
from jttm.trainables.methods.jtt import JTT
from jttm.trainables.methods.jtt_m import JTTm
from jttm.trainables.methods.jtt_random import JTTRandom
from jttm.trainables.methods.rwg import RWG
from jttm.trainables.parameters import Rule
from jttm.trainables.spec import ThresholdScale, TrainingConfig

METHODS: dict[str, Method] = {
    method.name: method
    for method in (ERM(), ClassOffsets(), JTT(), JTTm(), GroupRefit(), JTTRandom(), RWG(), GroupDRO(), DFR(), AFR())
}


def parameter_rules(scale: ThresholdScale, *methods: Method) -> dict[str, Rule]:
    """Return the rule of every key that a search space may hold.

    Those are the parameters of `methods` and of all built-in methods, and the training settings of stage 2. Where
    several methods have a parameter of one name, the last of `methods` gives the rule.
    """
    rules = {
        name: parameter.rule
        for method in [*METHODS.values(), *methods]
        for name, parameter in method._parameters_for(scale).items()
    }
    return rules | TrainingConfig.rules()
