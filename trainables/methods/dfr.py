from collections.abc import Mapping

import numpy as np

from jttm.trainables.data.split import Flags, Ints
from jttm.trainables.methods.base import BatchedRefit
from jttm.trainables.methods.last_layer import Embedded, LastLayer
from jttm.trainables.parameters import Float, Parameter, Params

SUBSAMPLES = 20


class DFR(BatchedRefit):
    """Deep feature reweighting: train as usual, then refit the last layer on group-balanced validation rows.

    Kirichenko et al. 2023. The layer is the mean of L1 logistic regressions on several balanced subsamples. `dfr_c` is
    the inverse of the penalty, like scikit-learn's `C`.
    """

    name = "dfr"
    parameters: Mapping[str, Parameter] = {"dfr_c": Float(0.01, 30, log=True, default=3, minimum=1e-6, maximum=1e6)}
    refit_parameters = ("dfr_c",)
    validation_folds = 2
    refits_best_epoch = True

    def _fit_parts(
        self, params: Params, rows: Embedded, parts: list[Flags], classes: int, rng: np.random.Generator, device: str
    ) -> list[LastLayer]:
        from jttm.trainables.methods.l1_regression import fit_one_vs_rest  # the driver does not import torch

        layers = []
        for part in map(rows.take, parts):
            drawn = [balanced_subsample(part, rng) for _ in range(SUBSAMPLES)]
            # If the groups are of one size and do not overlap, every subsample is the same, and one fit is enough.
            subsamples = list({subsample.tobytes(): subsample for subsample in drawn}.values())
            layers.append(fit_one_vs_rest(part, subsamples, classes, 1 / float(params["dfr_c"]), device))
        return layers


def balanced_subsample(rows: Embedded, rng: np.random.Generator) -> Ints:
    """Draw as many rows from each group as the smallest group has."""
    size = rows.group_mask.sum(axis=0).min()
    drawn = [rng.choice(np.flatnonzero(members), size, replace=False) for members in rows.group_mask.T]
    return np.sort(np.concatenate(drawn))
