"""The methods, one file each."""

from jttm.trainables.config.parameters import Rule
from jttm.trainables.config.study_config import TRAINING_RULES, ThresholdScale
from jttm.trainables.methods.afr import AFR
from jttm.trainables.methods.dfr import DFR
from jttm.trainables.methods.erm import ERM
from jttm.trainables.methods.group_dro import GROUP_DRO
from jttm.trainables.methods.jtt import JTT
from jttm.trainables.methods.jtt_m import JTT_M
from jttm.trainables.methods.jtt_m_plus import JTT_M_PLUS
from jttm.trainables.methods.jtt_random import JTT_RANDOM
from jttm.trainables.methods.rwg import RWG

METHODS = {method.name: method for method in (ERM, JTT, JTT_M, JTT_M_PLUS, JTT_RANDOM, RWG, GROUP_DRO, DFR, AFR)}


def all_rules(scale: ThresholdScale) -> dict[str, Rule]:
    """Every value that can be searched: any method's parameters, and stage 2's training settings."""
    return {name: rule for method in METHODS.values() for name, rule in method.rules(scale).items()} | TRAINING_RULES
