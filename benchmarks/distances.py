"""Mahalanobis distances against scikit-learn's: `python -m benchmarks.distances [--rows 400000] [--width 768]`.

The embeddings are generated, in three classes. scikit-learn's own `mahalanobis` takes minutes, so it is timed on
every hundredth row and extrapolated.
"""

import argparse
from collections import defaultdict

import numpy as np
from sklearn.covariance import EmpiricalCovariance
from tabulate import tabulate

from benchmarks.measuring import hardware, now, peak_gigabytes, processes, spread
from jttm.trainables.data.split import Floats, Ints
from jttm.trainables.methods.distances import mahalanobis

EVERY = 100
SIDES = ("jttm", "scikit-learn", "its fit, then one float32 product")


def by_scikit_learn(embeddings: Floats, labels: Ints, is_stock: bool) -> tuple[Floats, float]:
    """The distances, and the seconds that the rows left out would have taken."""
    squared, spared = np.full(len(labels), np.nan), 0.0
    for label in np.unique(labels):
        rows = np.flatnonzero(labels == label)
        fitted, started = EmpiricalCovariance().fit(own := embeddings[rows]), now()
        if is_stock:
            squared[rows[::EVERY]] = fitted.mahalanobis(own[::EVERY])
            spared += (now() - started) * (EVERY - 1)
        else:
            own -= fitted.location_
            squared[rows] = np.einsum("ij,ij->i", own @ fitted.precision_.astype(np.float32), own)
    return np.sqrt(squared), spared


def measure(side: str, rows: int, width: int) -> tuple[float, float, Floats]:
    """Seconds, gigabytes beyond the embeddings, and the distances."""
    embeddings, labels = np.random.default_rng(0).standard_normal((rows, width), np.float32), np.arange(rows) % 3
    before, started = peak_gigabytes(), now()
    if side == "jttm":
        distances, spared = mahalanobis(embeddings, labels)[0], 0.0
    else:
        distances, spared = by_scikit_learn(embeddings, labels, is_stock=side == "scikit-learn")
    return now() - started + spared, peak_gigabytes() - before, distances


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=400_000)
    parser.add_argument("--width", type=int, default=768)
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    seconds, peaks, distances = defaultdict(list), {}, {}
    for _ in range(arguments.repeats):
        for side in SIDES:
            with processes() as worker:
                job = worker.submit(measure, side, arguments.rows, arguments.width)
                taken, peaks[side], distances[side] = job.result()
            seconds[side].append(taken)
    table = [
        [
            side,
            spread(own),
            spread(np.divide(own, seconds["jttm"])),
            f"{peaks[side]:.2f}",
            f"{np.nanmax(np.abs(distances[side] / distances['jttm'] - 1)):.0e}",
        ]
        for side, own in seconds.items()
    ]
    columns = ["side", "seconds", "jttm is faster by", "GB beyond the embeddings", "largest relative difference"]
    print(hardware(), tabulate(table, columns, "github", disable_numparse=True), sep="\n")


if __name__ == "__main__":
    main()
