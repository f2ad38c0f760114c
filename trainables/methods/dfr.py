from collections.abc import Mapping

import numpy as np

from jttm.trainables.config.parameters import Float, Parameter, Params
from jttm.trainables.data.split import Flags, Ints
from jttm.trainables.methods.base import BatchedRefit
from jttm.trainables.methods.last_layer import Embedded, LastLayer, standardisation

SUBSAMPLES = 20
UNSEEN_CLASS_LOGIT = -100.0
MAX_LOGITS_AT_ONCE = 2**22  # rows times regressions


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


def fit_one_vs_rest(rows: Embedded, subsamples: list[Ints], classes: int, penalty: float, device: str) -> LastLayer:
    """Return the mean of L1 regressions of each class against the rest, on each subsample of standardised rows."""
    import torch  # the driver uses methods without importing torch

    from jttm.trainables.methods.l1_regression import L1Regressions

    mean, scale = standardisation(rows.embeddings)
    counts = np.column_stack([np.bincount(subsample, minlength=len(rows.labels)) for subsample in subsamples])
    is_drawn = counts.any(axis=1)
    features = np.column_stack([(rows.embeddings[is_drawn] - mean) / scale, np.ones(is_drawn.sum())])
    regressions = L1Regressions(torch.from_numpy(features).float().to(device))
    in_class = torch.from_numpy(rows.labels[is_drawn, None] == np.arange(classes)).float().to(device)

    weights = torch.zeros(features.shape[1], classes, device=device)
    at_once = max(1, MAX_LOGITS_AT_ONCE // in_class.numel())
    for chunk in torch.from_numpy(counts[is_drawn]).float().to(device).split(at_once, dim=1):
        solved = regressions.solve(in_class.repeat(1, chunk.shape[1]), chunk.repeat_interleave(classes, 1), penalty)
        solved = solved.unflatten(1, (-1, classes))  # [width + 1, subsamples, classes]
        class_sizes = chunk.T @ in_class
        solved *= (class_sizes > 0) & (class_sizes < chunk.sum(0)[:, None])
        solved[-1] += UNSEEN_CLASS_LOGIT * (class_sizes == 0)
        weights += solved.sum(1)

    standardised = weights.T.cpu().double().numpy() / len(subsamples)
    weight = standardised[:, :-1] / scale
    return LastLayer(weight, standardised[:, -1] - weight @ mean)
