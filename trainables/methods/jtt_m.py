"""JTT-m (Chen, Kruengkrai and Yamagishi 2022): JTT, but errors that are outliers in their class appear once."""

from jttm.trainables.config.parameters import Params, Rule
from jttm.trainables.config.study_config import ThresholdScale
from jttm.trainables.methods import jtt
from jttm.trainables.methods.base import Method, MethodContext, SampleWeights
from jttm.trainables.methods.outliers import THRESHOLD_RULES, is_outlier


def _rules(scale: ThresholdScale) -> dict[str, Rule]:
    return {**jtt.RULES, "mahalanobis_threshold": THRESHOLD_RULES[scale]}


def _weigh(params: Params, evidence: MethodContext) -> SampleWeights:
    rows = evidence.stage1(int(params["erm_epochs"]))
    outliers = is_outlier(rows, evidence.labels, float(params["mahalanobis_threshold"]), evidence.threshold_scale)
    return jtt.upweight_errors(params, evidence, left_out=outliers)


JTT_M = Method("jtt-m", rules=_rules, weigh=_weigh, needs_stage1=True)
