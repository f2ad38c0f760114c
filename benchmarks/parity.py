"""Test whether jttm's faster training loop loses accuracy: `python -m benchmarks.parity [--seeds 6]`.

jttm and transformers' Trainer both train ERM on fever-small, from the same weights. Trainer's batches are shuffled, and
padded to their longest row, which gives the same result as padding to 128.
"""

import argparse
import os
import tempfile
from functools import partial
from typing import Any

import numpy as np
import torch
from tabulate import tabulate

import jttm
from benchmarks.measuring import best_runtime, hardware, processes
from benchmarks.stock import examples, stock_trainer
from benchmarks.studies import prepared, study_on
from jttm.trainables.data.split import Ints
from jttm.trainables.models.loading import load_classifier
from jttm.trainables.store.store import Store
from jttm.trainables.training.trainer import Trainer

SPLITS = ("validation", "test")  # nothing is selected on either, so both are scored


def train_and_predict(store: Store, side: str, seed: int) -> list[Ints]:
    manifest = store.manifest()
    labels = store.split("train").labels
    runtime = best_runtime()
    model = load_classifier(manifest.spec.model, manifest.labels, seed).to(runtime.device)
    tokens = store.tokens("train")
    if side == "jttm":
        trainer = Trainer(model, tokens, labels, np.ones(len(labels)), manifest.spec.training, seed, runtime)
        list(trainer.epochs())
        return [trainer.predict(store.tokens(split)).labels for split in SPLITS]
    stock = stock_trainer(model.network, manifest.spec.training, examples(tokens, labels, None), seed)
    stock.train()
    held_out = (examples(store.tokens(split), store.split(split).labels, None) for split in SPLITS)
    return [stock.predict(rows).predictions.argmax(axis=1) for rows in held_out]


def results(folder: str, seed: int) -> list[dict[str, Any]]:
    torch.set_num_threads(1)
    store = Store(folder)
    records = []
    for side in ("Trainer", "jttm"):
        for name, labels in zip(SPLITS, train_and_predict(store, side, seed), strict=True):
            split = store.split(name)
            records += [
                {
                    "method": side,
                    "seed": seed,
                    "row": f"{name} {row}",
                    "group": split.groups.names[group],
                    "correct": right,
                }
                for row, (group, right) in enumerate(
                    zip(split.groups.mask.argmax(axis=1), (labels == split.labels).tolist(), strict=True)
                )
            ]
    return records


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=6)
    seeds = range(parser.parse_args().seeds)
    with tempfile.TemporaryDirectory() as folder, processes(min(os.cpu_count() or 1, len(seeds))) as workers:
        prepared(study_on("fever-small"), folder)
        records = [record for of_seed in workers.map(partial(results, folder), seeds) for record in of_seed]
    compared = jttm.compare(records, pairs=[("jttm", "Trainer")])
    table = []
    for comparison in compared["comparisons"]:
        scores = (compared["scores"][side][comparison["metric"]] for side in ("Trainer", "jttm"))
        table.append(
            [
                comparison["metric"].replace("_", " "),
                *(f"{100 * score['mean']:.1f} ± {100 * score['deviation']:.1f}" for score in scores),
                "{:+.1f} [{:+.1f}, {:+.1f}]".format(
                    *(100 * value for value in (comparison["difference"], *comparison["interval"]))
                ),
            ]
        )
    print(hardware(), tabulate(table, ["", "Trainer", "jttm", "difference, 95% interval"], "github"), sep="\n")


if __name__ == "__main__":
    main()
