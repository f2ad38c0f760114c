import numpy as np

from jttm.trainables.data.split import Flags
from jttm.trainables.methods.base import MethodContext
from jttm.trainables.methods.jtt_m import JTTm
from jttm.trainables.parameters import Params


class JTTRandom(JTTm):
    """A control for JTT-m: it leaves out as many errors of each class, but picks them at random."""

    name = "jtt-random"

    def _errors_to_leave_out(self, params: Params, context: MethodContext, errors: Flags) -> Flags:
        labels = context.labels
        outliers = super()._errors_to_leave_out(params, context, errors)
        # The order depends on the seed alone, so a stricter threshold only adds rows, as it does in JTT-m.
        order = context.rng("left out").permutation(len(labels))
        shuffled_errors = order[errors[order]]
        left_out = np.zeros_like(errors)
        for label, count in enumerate(np.bincount(labels[outliers])):
            left_out[shuffled_errors[labels[shuffled_errors] == label][:count]] = True
        return left_out
