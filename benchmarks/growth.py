"""Measure time and memory with ten times as many rows: `python -m benchmarks.growth [--rows 3000]`.

It measures a JTT-m trial on a sample of FEVER, with its stage 1 and distances. `benchmarks.check` times the reading.
"""

import argparse
import tempfile

import numpy as np
import torch
from tabulate import tabulate

from benchmarks.measuring import best_runtime, hardware, now, peak_gigabytes, processes, spread
from benchmarks.studies import prepared, study_on
from jttm.trainables.pipeline.pipeline import Pipeline

PARAMS = {"erm_epochs": 1, "upweight": 2, "mahalanobis_threshold": 0.95}


def measure(rows: int) -> tuple[float, float]:
    torch.set_num_threads(1)
    study = study_on("fever", training={"epochs": 1}, search={"space": PARAMS})
    study["data"]["limit"] = {"train": rows, "validation": rows // 10, "test": rows // 10}
    with tempfile.TemporaryDirectory() as folder:
        store = prepared(study, folder)
        started = now()
        Pipeline(store, best_runtime().device.type).run("jtt-m", PARAMS, seed=0)
        return now() - started, peak_gigabytes()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=3000)
    parser.add_argument("--repeats", type=int, default=2)
    arguments = parser.parse_args()
    sizes = (arguments.rows, 10 * arguments.rows)
    results = []
    for rows in sizes * arguments.repeats:
        with processes() as worker:
            results.append(worker.submit(measure, rows).result())
    small = np.transpose(results[::2])
    large = np.transpose(results[1::2])
    table = [
        [name, spread(few, digits), spread(many, digits), spread(many / few)]
        for name, digits, few, many in zip(("seconds", "peak GB"), (1, 2), small, large, strict=True)
    ]
    print(hardware(), tabulate(table, ["", *(f"{rows:,} rows" for rows in sizes), "ratio"], "github"), sep="\n")


if __name__ == "__main__":
    main()
