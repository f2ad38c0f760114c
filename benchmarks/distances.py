"""Time Mahalanobis distances against scikit-learn's: `python -m benchmarks.distances [--rows N] [--width N]`.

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

STRIDE = 100
SIDES = ("jttm", "scikit-learn", "its fit, then one float32 product")


def by_scikit_learn(embeddings: Floats, labels: Ints, is_stock: bool) -> tuple[Floats, float]:
    """Return the distances, and the seconds that the skipped rows would have taken."""
    squared = np.full(len(labels), np.nan)
    skipped_seconds = 0.0
    for label in np.unique(labels):
        rows = np.flatnonzero(labels == label)
        in_class = embeddings[rows]
        fitted = EmpiricalCovariance().fit(in_class)
        started = now()
        if is_stock:
            squared[rows[::STRIDE]] = fitted.mahalanobis(in_class[::STRIDE])
            skipped_seconds += (now() - started) * (STRIDE - 1)
        else:
            in_class -= fitted.location_
            squared[rows] = np.einsum("ij,ij->i", in_class @ fitted.precision_.astype(np.float32), in_class)
    return np.sqrt(squared), skipped_seconds


def measure(side: str, rows: int, width: int) -> tuple[float, float, Floats]:
    """Return the seconds, the peak GB in addition to the embeddings, and the distances."""
    embeddings = np.random.default_rng(0).standard_normal((rows, width), np.float32)
    labels = np.arange(rows) % 3
    before = peak_gigabytes()
    started = now()
    if side == "jttm":
        distances = mahalanobis(embeddings, labels)[0]
        skipped_seconds = 0.0
    else:
        distances, skipped_seconds = by_scikit_learn(embeddings, labels, is_stock=side == "scikit-learn")
    return now() - started + skipped_seconds, peak_gigabytes() - before, distances


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=400_000)
    parser.add_argument("--width", type=int, default=768)
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    seconds = defaultdict(list)
    peaks = {}
    distances = {}
    for _ in range(arguments.repeats):
        for side in SIDES:
            with processes() as worker:
                job = worker.submit(measure, side, arguments.rows, arguments.width)
                taken, peaks[side], distances[side] = job.result()
            seconds[side].append(taken)
    table = [
        [
            side,
            spread(times),
            spread(np.divide(times, seconds["jttm"])),
            f"{peaks[side]:.2f}",
            f"{np.nanmax(np.abs(distances[side] / distances['jttm'] - 1)):.0e}",
        ]
        for side, times in seconds.items()
    ]
    columns = ["side", "seconds", "jttm is faster by", "GB beyond the embeddings", "largest relative difference"]
    print(hardware(), tabulate(table, columns, "github", disable_numparse=True), sep="\n")


if __name__ == "__main__":
    main()
