"""L2-penalised softmax regressions on several parts of the same rows, solved together on a CPU or GPU."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from jttm.trainables.data.split import Flags, Floats, Ints
from jttm.trainables.methods.last_layer import LastLayer, standardisation

MAX_ITERATIONS = 200
HISTORY = 10
TOLERANCE = 1e-5  # of the change in a regression's loss, whose row weights have a sum near 1


class L2Regressions:
    """One regression for each of `parts`, which are masks of rows. Each `solve` starts from the previous solution.

    A regression penalises the squared weights of features that are standardised on its own part, and not its bias.
    L-BFGS runs in coordinates in which the features are whitened, so correlated features do not slow it down.
    """

    def __init__(
        self, embeddings: Floats, labels: Ints, parts: Sequence[Flags], classes: int, penalty: float, device: str
    ) -> None:
        self._mean, self._scale = standardisation(embeddings)
        features = (embeddings - self._mean) / self._scale
        self._features = torch.from_numpy(features).float().to(device)
        self._labels = torch.tensor(labels, device=device).expand(len(parts), 1, -1)
        scales = np.stack([standardisation(embeddings[part])[1] / self._scale for part in parts])
        self._penalties = self._features.new_tensor(penalty * scales**2)[:, None]  # [parts, 1, width]

        curvature = 0.5 / classes  # about that of the loss in one logit
        variances, directions = torch.linalg.eigh((self._features.T @ self._features).double() / len(labels))
        self._to_weights = (directions / (curvature * variances.clamp(min=0) + 2 * penalty).sqrt()).T.float()
        self._to_bias = curvature**-0.5
        self._values = self._features.new_zeros(len(parts), classes, features.shape[1] + 1)

    def solve(self, row_weights: Floats) -> tuple[list[LastLayer], Ints]:
        """Return each part's layer on the raw embeddings, and its predictions [parts, rows].

        `row_weights` is [parts, rows], and 0 outside each part.
        """
        weights = self._features.new_tensor(row_weights)[:, None]
        optimizer = torch.optim.LBFGS(
            [self._values],
            max_iter=MAX_ITERATIONS,
            history_size=HISTORY,
            tolerance_change=TOLERANCE * len(weights),
            line_search_fn="strong_wolfe",
        )
        optimizer.step(lambda: self._compute_loss_and_gradient(weights))

        weight, bias = self._layers()
        predictions = self._logits(weight, bias).max(dim=1).indices.cpu().numpy()
        raw_weights = weight.cpu().double().numpy() / self._scale
        raw_biases = bias.cpu().double().numpy() - raw_weights @ self._mean
        return list(map(LastLayer, raw_weights, raw_biases)), predictions

    def _layers(self) -> tuple[Tensor, Tensor]:
        """Return the weights [parts, classes, width] and the biases [parts, classes]."""
        return self._values[..., :-1].contiguous() @ self._to_weights, self._values[..., -1] * self._to_bias

    def _logits(self, weight: Tensor, bias: Tensor) -> Tensor:
        """Return [parts, classes, rows], from one matrix product."""
        return (weight.flatten(0, 1) @ self._features.T).view(*bias.shape, -1).add_(bias[..., None])

    def _compute_loss_and_gradient(self, row_weights: Tensor) -> Tensor:
        weight, bias = self._layers()
        log_probabilities = self._logits(weight, bias).log_softmax(1)
        losses = -log_probabilities.gather(1, self._labels) * row_weights
        penalised = self._penalties * weight
        residuals = log_probabilities.exp_().mul_(row_weights).scatter_add_(1, self._labels, -row_weights)
        weight_gradient = (residuals.flatten(0, 1) @ self._features).view_as(weight) + 2 * penalised
        bias_gradient = residuals.sum(2, keepdim=True) * self._to_bias
        self._values.grad = torch.cat([weight_gradient @ self._to_weights.T, bias_gradient], dim=2)
        return losses.sum(dtype=torch.float64) + (penalised * weight).sum(dtype=torch.float64)
