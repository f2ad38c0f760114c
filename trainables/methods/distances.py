"""Each row's Mahalanobis distance from its own class."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from jttm.trainables.data.split import Floats, Ints

ROWS_PER_BLOCK = 8192


def mahalanobis(embeddings: Floats, labels: Ints, device: str = "cpu") -> tuple[Floats, Floats]:
    """Return each row's Mahalanobis distance from its class, and the authors' variant, which subtracts the mean twice.

    Mean and covariance (divided by n) come from all rows of the class. A singular covariance gets its
    pseudo-inverse. In a class with no more rows than dimensions plus one, that would make every row equally far, so
    the first distance shrinks the covariance there. The work is in float64 on `device`, a block of rows at a time.
    """
    distance = np.empty(len(labels))
    paper_distance = np.empty(len(labels))
    for label in np.unique(labels):
        rows = np.flatnonzero(labels == label)
        mean = torch.stack([block.sum(0) for _, block in _blocks(embeddings, rows, device)]).sum(0) / len(rows)
        scatter = mean.new_zeros(len(mean), len(mean))
        for _, block in _blocks(embeddings, rows, device):
            block -= mean
            scatter.addmm_(block.T, block)
        variances, directions = torch.linalg.eigh(scatter / len(rows))
        shrinkage = _ledoit_wolf(embeddings[rows]) if 2 < len(rows) <= len(mean) + 1 else 0.0
        scales = _inverse_deviations(torch.lerp(variances, variances.mean(), shrinkage))
        paper_scales = _inverse_deviations(variances)
        rotated_mean = mean @ directions
        for indices, block in _blocks(embeddings, rows, device):
            rotated = block.sub_(mean) @ directions
            distance[indices] = (rotated * scales).norm(dim=1).cpu().numpy()
            paper_distance[indices] = rotated.sub_(rotated_mean).mul_(paper_scales).norm(dim=1).cpu().numpy()
    return distance, paper_distance


def _blocks(embeddings: Floats, rows: Ints, device: str) -> Iterator[tuple[Ints, Tensor]]:
    for start in range(0, len(rows), ROWS_PER_BLOCK):
        indices = rows[start : start + ROWS_PER_BLOCK]
        yield indices, torch.from_numpy(embeddings[indices]).to(device).double()


def _ledoit_wolf(embeddings: Floats) -> float:
    """Return how far to move the covariance's eigenvalues towards their mean (Ledoit and Wolf 2004)."""
    from sklearn.covariance import ledoit_wolf_shrinkage  # Most workers do without scikit-learn.

    return float(ledoit_wolf_shrinkage(embeddings.astype(np.float64)))


def _inverse_deviations(variances: Tensor) -> Tensor:
    """Return 1 / sqrt(variance) for a covariance's ascending eigenvalues, and 0 for each constant direction."""
    # Embeddings are float32: a direction with less variance than their rounding error counts as constant.
    varies = variances > variances[-1] * len(variances) * torch.finfo(torch.float32).eps ** 2
    return torch.where(varies, variances.rsqrt(), 0)
