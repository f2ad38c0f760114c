"""Each row's Mahalanobis distance from its own class."""

from collections.abc import Iterator

import numpy as np

from jttm.trainables.data.split import Floats, Ints

ROWS_PER_BLOCK = 8192


def mahalanobis(embeddings: Floats, labels: Ints) -> tuple[Floats, Floats]:
    """Return each row's Mahalanobis distance from its class, and the authors' variant, which subtracts the mean twice.

    Mean and covariance (divided by n) come from all rows of the class. A singular covariance gets its
    pseudo-inverse. The work is in float64, a block of rows at a time.
    """
    distance = np.empty(len(labels))
    paper_distance = np.empty(len(labels))
    for label in np.unique(labels):
        rows = np.flatnonzero(labels == label)
        mean = sum(block.sum(axis=0) for _, block in _blocks(embeddings, rows)) / len(rows)
        scatter = np.zeros((embeddings.shape[1],) * 2)
        for _, block in _blocks(embeddings, rows):
            block -= mean
            scatter += block.T @ block
        whitening = _whitening(scatter / len(rows))
        whitened_mean = mean @ whitening
        for indices, block in _blocks(embeddings, rows):
            whitened = (block - mean) @ whitening
            distance[indices] = np.linalg.norm(whitened, axis=1)
            paper_distance[indices] = np.linalg.norm(whitened - whitened_mean, axis=1)
    return distance, paper_distance


def _blocks(embeddings: Floats, rows: Ints) -> Iterator[tuple[Ints, Floats]]:
    for start in range(0, len(rows), ROWS_PER_BLOCK):
        indices = rows[start : start + ROWS_PER_BLOCK]
        yield indices, embeddings[indices].astype(np.float64)


def _whitening(covariance: Floats) -> Floats:
    """Return W such that W W' is the pseudo-inverse of the covariance."""
    variances, directions = np.linalg.eigh(covariance)
    # Embeddings are float32: a direction with less variance than their rounding error counts as constant.
    varies = variances > variances[-1] * len(variances) * float(np.finfo(np.float32).eps) ** 2
    return np.asarray(directions[:, varies] / np.sqrt(variances[varies]))
