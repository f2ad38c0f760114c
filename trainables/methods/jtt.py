from collections.abc import Mapping

import numpy as np

from jttm.trainables.data.split import Flags
from jttm.trainables.methods.base import Method, MethodContext, SampleWeights
from jttm.trainables.parameters import Float, Int, Parameter, Params


class JTT(Method):
    """Just Train Twice: train once, then train a new model with the first one's errors upweighted.

    Liu et al. 2021. Each error appears `upweight` times in an epoch.
    """

    name = "jtt"
    needs_stage1 = True
    parameters: Mapping[str, Parameter] = {
        "erm_epochs": Int(1, 2, default=2, minimum=1, maximum=1000),
        "upweight": Float(1.5, 8, log=True, default=4, minimum=1, maximum=1000),
    }

    def sample_weights(self, params: Params, context: MethodContext) -> SampleWeights:
        errors = context.stage1(int(params["erm_epochs"])).predicted != context.labels
        left_out = self._errors_to_leave_out(params, context, errors)
        weights = np.where(errors & ~left_out, float(params["upweight"]), 1.0)
        return SampleWeights(weights, errors, left_out)

    def _errors_to_leave_out(self, params: Params, context: MethodContext, errors: Flags) -> Flags:
        """Return a mask of the errors that are not upweighted."""
        return np.zeros_like(errors)
