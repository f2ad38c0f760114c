"""JTT (Liu et al. 2021): train again, with each of stage 1's errors `upweight` times."""

import numpy as np

from jttm.trainables.config.parameters import Number, Params, Rule
from jttm.trainables.data.split import Flags
from jttm.trainables.methods.base import Method, MethodContext, SampleWeights

RULES: dict[str, Rule] = {"erm_epochs": Number(1, 1000, whole=True), "upweight": Number(1, 1000)}


def upweight_errors(params: Params, evidence: MethodContext, left_out: Flags) -> SampleWeights:
    errors = evidence.stage1(int(params["erm_epochs"])).predicted != evidence.labels
    weights = np.where(errors & ~left_out, float(params["upweight"]), 1.0)
    return SampleWeights(weights, errors, errors & left_out)


def _weigh(params: Params, evidence: MethodContext) -> SampleWeights:
    return upweight_errors(params, evidence, left_out=np.zeros(len(evidence.labels), bool))


JTT = Method("jtt", rules=lambda scale: RULES, weigh=_weigh, needs_stage1=True)
