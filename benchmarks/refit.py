"""Time one trial's last-layer fits on generated embeddings: `python -m benchmarks.refit [--seconds 600]`."""

import argparse
import multiprocessing
import time
from itertools import product

import numpy as np
from threadpoolctl import threadpool_limits

from jttm.trainables.methods.builtin import METHODS
from jttm.trainables.methods.last_layer import Embedded, LastLayer, cross_fitted_logits

PARAMS = {"group-refit": {"plus_penalty": 0.1}, "dfr": {"dfr_c": 3.0}}


def generate_rows(count: int, width: int, classes: int) -> Embedded:
    """Generate embeddings around one mean per class. A third of each class has an attribute, giving two groups."""
    generator = np.random.default_rng(0)
    labels = np.arange(count) % classes
    has_attribute = np.arange(count) // classes % 3 == 0
    means = generator.normal(size=(classes, width)) * 2 / np.sqrt(width)
    embeddings = means[labels] + generator.normal(size=(count, width))
    return Embedded(embeddings, labels, np.eye(2 * classes, dtype=bool)[2 * labels + has_attribute])


def time_trial(name: str, classes: int, count: int, width: int) -> float:
    """Fit on all rows and on each fold, on one thread, as a trial does."""
    rows = generate_rows(count, width, classes)
    method = METHODS[name]
    generator = np.random.default_rng(0)

    def fit(part: Embedded) -> LastLayer:
        return method.refit_last_layer(PARAMS[name], part, LastLayer.zeros(classes, width), generator)

    started = time.perf_counter()
    with threadpool_limits(1):
        fit(rows)
        cross_fitted_logits(rows, method.validation_folds, generator, fit)
    return time.perf_counter() - started


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=10_000)
    parser.add_argument("--width", type=int, default=768)
    parser.add_argument("--classes", type=int, nargs="+", default=[3, 77])
    parser.add_argument("--seconds", type=float, default=600, help="stop waiting after this long")
    arguments = parser.parse_args()
    print(f"{arguments.rows:,} generated validation rows of width {arguments.width}; all cases run at once")
    cases = list(product(PARAMS, arguments.classes))
    with multiprocessing.get_context("spawn").Pool(len(cases)) as pool:
        results = {case: pool.apply_async(time_trial, (*case, arguments.rows, arguments.width)) for case in cases}
        deadline = time.monotonic() + arguments.seconds
        for (name, classes), result in results.items():
            result.wait(max(0, deadline - time.monotonic()))
            seconds = f"{result.get():.1f}" if result.ready() else f"not done after {arguments.seconds:g}"
            print(f"{name}, {classes} classes: {seconds} s", flush=True)


if __name__ == "__main__":
    main()
