"""Many L1-penalised logistic regressions on the same features, solved together on a CPU or GPU.

The solver is ADMM (Boyd et al. 2011), with copies of both the logits and the weights. Its linear system depends on
neither the labels nor the choice of rows, so one eigendecomposition serves every regression, and an iteration is two
matrix products. Correlated features, which slow coordinate descent down, do not affect it.
"""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from jttm.trainables.data.split import Ints
from jttm.trainables.methods.last_layer import Embedded, LastLayer, standardisation

UNSEEN_CLASS_LOGIT = -100.0
MAX_LOGITS_AT_ONCE = 2**22  # rows times regressions
MAX_ITERATIONS = 300
ITERATIONS_BETWEEN_CHECKS = 5
TOLERANCE = 3e-4  # of the objective's relative change between two checks
RELAXATION = 1.6
# ADMM's two penalties, relative to the mean curvature of the loss, and to that of the L1 term at a typical weight.
LOGIT_PENALTY = 0.7
WEIGHT_PENALTY = 0.6


def fit_one_vs_rest(rows: Embedded, subsamples: list[Ints], classes: int, penalty: float, device: str) -> LastLayer:
    """Return the mean of L1 regressions of each class against the rest, on each subsample of standardised rows."""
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


class L1Regressions:
    """`features` is [rows, width]. An intercept is a column of ones, and is penalised, as in liblinear."""

    def __init__(self, features: Tensor) -> None:
        self._features = features
        variances, directions = torch.linalg.eigh((features.T @ features).double())
        self._variances = variances.clamp(min=0).float()[:, None]
        self._directions = directions.float()

    def solve(self, targets: Tensor, counts: Tensor, penalty: float) -> Tensor:
        """Return the weights [width, regressions] that minimise the summed log loss plus `penalty` times their L1 norm.

        `targets` (0 or 1) and `counts` (how often a regression uses a row) are [rows, regressions].
        """
        features, directions = self._features, self._directions
        logits, logit_duals = torch.zeros_like(targets), torch.zeros_like(targets)
        sparse = features.new_zeros(features.shape[1], targets.shape[1])
        weight_duals = torch.zeros_like(sparse)
        rho = LOGIT_PENALTY * counts.mean(0) / 4
        sigma = torch.full_like(rho, WEIGHT_PENALTY * penalty * 30)
        is_used = counts > 0
        last_objective = torch.inf
        for iteration in range(1, MAX_ITERATIONS + 1):
            right_side = features.T @ (rho * logits).sub_(logit_duals) + sigma * sparse - weight_duals
            weights = directions @ (directions.T @ right_side / (rho * self._variances + sigma))

            centre = torch.addmm(logits, features, weights, beta=1 - RELAXATION, alpha=RELAXATION)
            centre.addcdiv_(logit_duals, rho)
            for _ in range(2):  # Newton steps on the loss plus rho / 2 * (logits - centre) ** 2
                probabilities = logits.sigmoid()
                curvature = (1 - probabilities).mul_(probabilities).mul_(counts)
                gradient = probabilities.sub_(targets).mul_(counts).addcmul_(logits - centre, rho)
                logits -= gradient.div_(curvature + rho).clamp_(-1, 1)
            logits = torch.where(is_used, logits, centre)
            logit_duals = centre.sub_(logits).mul_(rho)

            centre = torch.lerp(sparse, weights, RELAXATION) + weight_duals / sigma
            sparse = centre.sign() * (centre.abs() - penalty / sigma).clamp(min=0)
            weight_duals = sigma * (centre - sparse)

            if iteration % ITERATIONS_BETWEEN_CHECKS == 0:
                loss = functional.binary_cross_entropy_with_logits(features @ sparse, targets, counts, reduction="sum")
                objective = float(loss + penalty * sparse.abs().sum())
                if abs(last_objective - objective) <= TOLERANCE * objective:
                    break
                last_objective = objective
                rho = (LOGIT_PENALTY * curvature.mean(0)).clamp(min=1e-6)
                sigma = WEIGHT_PENALTY * penalty / weights.abs().mean(0).clamp(min=1e-5)
        return sparse
