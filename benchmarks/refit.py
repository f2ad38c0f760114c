"""Time one trial's last-layer fits on generated embeddings: `python -m benchmarks.refit`.

It uses one thread, and a GPU if there is one.
"""

import argparse

import numpy as np
import torch
from threadpoolctl import threadpool_limits

from benchmarks.measuring import best_runtime, hardware, now
from jttm.trainables.methods.base import Method
from jttm.trainables.methods.builtin import METHODS
from jttm.trainables.methods.hooks import refit_on_parts
from jttm.trainables.methods.last_layer import Embedded, LastLayer, cross_fitted_logits

PARAMS = {"refit_penalty": 0.1, "dfr_c": 3.0}
FRESH_ROWS = 50_000


def generate_rows(count: int, width: int, classes: int, seed: int = 0) -> Embedded:
    """Generate embeddings whose variance lies mostly in a few directions, as a fine-tuned encoder's does.

    A third of each class has an attribute, which moves its rows towards the next class. That gives two groups.
    """
    shared = np.random.default_rng(0)
    means = shared.normal(size=(classes, width)) * (np.arange(width) < max(4, classes // 2)) * 1.2
    mixing = shared.normal(size=(width, width)) / np.arange(1, width + 1)[:, None] ** 0.9
    labels = np.arange(count) % classes
    has_attribute = np.arange(count) // classes % 3 == 0
    centres = means[labels] + 0.3 * has_attribute[:, None] * (means[(labels + 1) % classes] - means[labels])
    embeddings = np.tanh(0.6 * (centres + np.random.default_rng([1, seed]).normal(size=(count, width))) @ mixing)
    return Embedded(embeddings, labels, np.eye(2 * classes, dtype=bool)[2 * labels + has_attribute])


def run_trial(method: Method, rows: Embedded, device: str = "cpu") -> tuple[LastLayer, np.ndarray]:
    """Return the layer of all rows, and the cross-fitted logits, as a trial computes them."""
    generator = np.random.default_rng(0)
    zeros = LastLayer.zeros(rows.labels.max() + 1, rows.embeddings.shape[1])

    def fit(parts: list[np.ndarray]) -> list[LastLayer]:
        return refit_on_parts(method, PARAMS, rows, parts, zeros, generator, device)

    [layer] = fit([np.ones(len(rows.labels), bool)])
    return layer, cross_fitted_logits(rows, method.validation_folds, generator, fit)


def worst_group(logits: np.ndarray, rows: Embedded) -> float:
    is_right = logits.argmax(axis=1) == rows.labels
    return min(is_right[members].mean() for members in rows.group_mask.T)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=10_000)
    parser.add_argument("--width", type=int, default=768)
    parser.add_argument("--classes", type=int, nargs="+", default=[3, 77])
    parser.add_argument("--methods", nargs="+", default=["group-refit", "dfr"])
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    threadpool_limits(1)
    device = best_runtime().device.type
    run_trial(METHODS["group-refit"], generate_rows(60, 8, 3), device)  # loads the libraries
    print(f"{hardware()}; {arguments.rows:,} generated validation rows of width {arguments.width}")
    for classes in arguments.classes:
        rows = generate_rows(arguments.rows, arguments.width, classes)
        fresh = generate_rows(min(FRESH_ROWS, 5 * arguments.rows), arguments.width, classes, seed=1)
        for name in arguments.methods:
            started = now()
            layer, logits = run_trial(METHODS[name], rows, device)
            print(
                f"{name}, {classes} classes: {now() - started:.1f} s; "
                f"worst group {worst_group(logits, rows):.1%} cross-fitted, "
                f"and {worst_group(layer.logits(fresh.embeddings), fresh):.1%} on fresh rows",
                flush=True,
            )


if __name__ == "__main__":
    main()
