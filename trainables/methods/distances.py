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
    pseudo-inverse. The work is in float64 on `device`, a block of rows at a time.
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
        whitening = _whitening(scatter / len(rows))
        whitened_mean = mean @ whitening
        for indices, block in _blocks(embeddings, rows, device):
            whitened = block.sub_(mean) @ whitening
            distance[indices] = whitened.norm(dim=1).cpu().numpy()
            paper_distance[indices] = whitened.sub_(whitened_mean).norm(dim=1).cpu().numpy()
    return distance, paper_distance


def _blocks(embeddings: Floats, rows: Ints, device: str) -> Iterator[tuple[Ints, Tensor]]:
    for start in range(0, len(rows), ROWS_PER_BLOCK):
        indices = rows[start : start + ROWS_PER_BLOCK]
        yield indices, torch.from_numpy(embeddings[indices]).to(device).double()


def _whitening(covariance: Tensor) -> Tensor:
    """Return W such that W W' is the pseudo-inverse of the covariance."""
    variances, directions = torch.linalg.eigh(covariance)
    # Embeddings are float32: a direction with less variance than their rounding error counts as constant.
    varies = variances > variances[-1] * len(variances) * torch.finfo(torch.float32).eps ** 2
    whitening: Tensor = directions[:, varies] / variances[varies].sqrt()
    return whitening
