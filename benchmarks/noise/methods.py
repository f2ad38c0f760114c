"""Methods that only serve as controls and candidates in the noise studies."""

from collections.abc import Mapping
from typing import ClassVar

import numpy as np
from sklearn.covariance import LedoitWolf

from jttm.trainables.data.split import Flags
from jttm.trainables.methods.base import MethodContext
from jttm.trainables.methods.group_refit import GroupRefit, equalise
from jttm.trainables.methods.jtt import JTT
from jttm.trainables.methods.jtt_m import JTTm
from jttm.trainables.methods.last_layer import Embedded, LastLayer
from jttm.trainables.parameters import Float, Parameter, Params


class RandomByGroup(JTTm):
    """It leaves out as many errors of each group as JTT-m does, at random."""

    name = "random-by-group"
    needs_training_groups = True

    def _errors_to_leave_out(self, params: Params, context: MethodContext, errors: Flags) -> Flags:
        assert context.group_mask is not None
        outliers = super()._errors_to_leave_out(params, context, errors)
        generator = context.rng(self.name)
        left_out = np.zeros_like(errors)
        for group in context.group_mask.T:
            left_out[generator.choice(np.flatnonzero(errors & group), (outliers & group).sum(), replace=False)] = True
        return left_out


class KnownFlips(JTT):
    """It leaves out exactly the errors whose labels were flipped."""

    name = "known-flips"
    is_flipped: ClassVar[Flags]

    def _errors_to_leave_out(self, params: Params, context: MethodContext, errors: Flags) -> Flags:
        return errors & self.is_flipped


class RefitAfterJTTm(JTTm, GroupRefit):
    """JTT-m trains the model whose last layer is then refitted."""

    name = "jtt-m-refit"
    parameters: Mapping[str, Parameter] = {**JTTm.parameters, "refit_penalty": GroupRefit.parameters["refit_penalty"]}

    def _epoch_multiplier(self, params: Params) -> int:
        return 1


class FilteredRefit(GroupRefit):
    """The refit leaves out a share of each validation group: the rows that are farthest from their class."""

    name = "filtered-refit"
    parameters: Mapping[str, Parameter] = {**GroupRefit.parameters, "outlier_share": Float(0.05, 0.3, default=0.2)}
    refit_parameters = ("refit_penalty", "outlier_share")  # type: ignore[assignment]

    def _fit_parts(
        self, params: Params, rows: Embedded, parts: list[Flags], classes: int, rng: np.random.Generator, device: str
    ) -> list[LastLayer]:
        kept = [part & ~_outliers(rows, part, float(params["outlier_share"])) for part in parts]
        return equalise(rows, kept, classes, float(params["refit_penalty"]), device)


def _outliers(rows: Embedded, part: Flags, share: float) -> Flags:
    distances = np.zeros(len(part))
    for label in np.unique(rows.labels[part]):
        members = part & (rows.labels == label)
        covariance = LedoitWolf(store_precision=False).fit(rows.embeddings[members])
        centred = rows.embeddings[members] - covariance.location_
        distances[members] = (centred * np.linalg.solve(covariance.covariance_, centred.T).T).sum(axis=1)
    limits = [np.quantile(distances[group & part], 1 - share) for group in rows.group_mask.T]
    return np.asarray((rows.group_mask & (distances[:, None] > limits)).any(axis=1))
