from collections.abc import Mapping

from jttm.trainables.data.split import Flags
from jttm.trainables.methods.base import MethodContext
from jttm.trainables.methods.jtt import JTT
from jttm.trainables.methods.outliers import THRESHOLD_RULES, is_outlier
from jttm.trainables.parameters import Parameter, Params
from jttm.trainables.spec import ThresholdScale

THRESHOLDS = {
    "quantile": Parameter(THRESHOLD_RULES["quantile"], {"low": 0.8, "high": 1.0}, default=0.95),
    "error_share": Parameter(THRESHOLD_RULES["error_share"], {"low": 0.0, "high": 0.4}, default=0.1),
    "paper": Parameter(THRESHOLD_RULES["paper"], {"low": 3, "high": 8}, default=5),
    # A raw distance has no default range, because its size depends on the model's width.
    "distance": Parameter(THRESHOLD_RULES["distance"], None, default=None),
}


class JTTm(JTT):
    """Train twice, upweighting the first model's errors unless they are outliers by Mahalanobis distance.

    Chen, Kruengkrai and Yamagishi 2022. An outlier stays in the training set, once.
    """

    name = "jtt-m"
    # The threshold's rule and range depend on `search.threshold_scale`, so searches call `_parameters_for`.
    parameters: Mapping[str, Parameter] = {**JTT.parameters, "mahalanobis_threshold": THRESHOLDS["error_share"]}

    def _parameters_for(self, scale: ThresholdScale) -> Mapping[str, Parameter]:
        return {**self.parameters, "mahalanobis_threshold": THRESHOLDS[scale]}

    def _errors_to_leave_out(self, params: Params, context: MethodContext, errors: Flags) -> Flags:
        stage1 = context.stage1(int(params["erm_epochs"]))
        threshold = float(params["mahalanobis_threshold"])
        return errors & is_outlier(stage1, context.labels, threshold, context.threshold_scale)
