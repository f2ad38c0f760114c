"""The methods, one file each."""

from jttm.trainables.methods.erm import ERM
from jttm.trainables.methods.jtt import JTT
from jttm.trainables.methods.jtt_m import JTT_M
from jttm.trainables.parameters import Rule
from jttm.trainables.recipe import TRAINING_RULES, ThresholdScale

METHODS = {method.name: method for method in (ERM, JTT, JTT_M)}


def all_rules(scale: ThresholdScale) -> dict[str, Rule]:
    """Every value that can be searched: any method's parameters, and stage 2's training settings."""
    return {name: rule for method in METHODS.values() for name, rule in method.rules(scale).items()} | TRAINING_RULES
