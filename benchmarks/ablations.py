"""Compare ways to fit the last layer after ordinary training: `python -m benchmarks.ablations SET [--seeds 4]`.

Only validation rows are scored, and a layer that is fitted on them is cross-fitted.
"""

import argparse
import multiprocessing
import tempfile
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
import torch
from tabulate import tabulate

from benchmarks.data import SETS
from benchmarks.studies import prepared, study_on
from jttm.trainables.data.split import Flags
from jttm.trainables.methods.dfr import DFR
from jttm.trainables.methods.group_refit import equalise
from jttm.trainables.methods.last_layer import Embedded, LastLayer, cross_fitted_logits
from jttm.trainables.metrics.scores import score
from jttm.trainables.models.loading import load_classifier
from jttm.trainables.runtime import Runtime
from jttm.trainables.store.store import Store
from jttm.trainables.training.trainer import Trainer

EPOCHS = (2, 4)
PENALTY = 0.1
DFR_C = 3
FOLDS = 5


def with_offsets(old: LastLayer, rows: Embedded) -> LastLayer:
    """Add to the bias the best of 300 random offsets, by worst-group accuracy."""
    offsets = np.random.default_rng(0).normal(0, 1, (300, len(old.bias)))
    logits = old.logits(rows.embeddings)
    within_group = rows.group_mask / rows.group_mask.sum(axis=0)
    worst = [(((logits + offset).argmax(axis=1) == rows.labels) @ within_group).min() for offset in offsets]
    return LastLayer(old.weight, old.bias + offsets[np.argmax(worst)])


def last_layer_variants(old: LastLayer) -> dict[str, Callable[[Embedded], LastLayer]]:
    """Return the ways to fit a last layer, given the one that was trained with the encoder."""

    def group_refit(rounds: int, rows: Embedded) -> LastLayer:
        return equalise(rows, [np.ones(len(rows.labels), bool)], len(old.bias), PENALTY, rounds=rounds)[0]

    return {
        "original layer": lambda rows: old,
        "class offsets": partial(with_offsets, old),
        "DFR's layer": lambda rows: DFR().refit_last_layer({"dfr_c": DFR_C}, rows, old, np.random.default_rng(0)),
        "one round": partial(group_refit, 1),
        "14 rounds": partial(group_refit, 14),
    }


def fit_each(fit: Callable[[Embedded], LastLayer], rows: Embedded, parts: list[Flags]) -> list[LastLayer]:
    return [fit(rows.take(part)) for part in parts]


def measure(folder: str, seed: int) -> dict[int, dict[str, tuple[float, float]]]:
    """Return worst-group and average accuracy in percent, by the encoder's epochs and the kind of last layer."""
    torch.set_num_threads(1)
    store = Store(folder)
    manifest = store.manifest()
    train = store.split("train")
    validation = store.split("validation")
    weights = np.ones(len(train))
    results: dict[int, dict[str, tuple[float, float]]] = {}
    for epochs in EPOCHS:
        model = load_classifier(manifest.spec.model, manifest.labels, seed)
        settings = replace(manifest.spec.training, epochs=epochs)
        trainer = Trainer(
            model, store.tokens("train"), train.labels, weights, settings, seed, Runtime.choose("cpu", "fp32")
        )
        list(trainer.epochs())
        embeddings = trainer.predict(store.tokens("validation"), embeddings=True).embeddings.astype(float)
        rows = Embedded(embeddings, validation.labels, validation.groups.mask)
        old = LastLayer(*(part.detach().double().numpy() for part in model.last_layer.parameters()))
        results[epochs] = {}
        for layer, fit in last_layer_variants(old).items():
            logits = cross_fitted_logits(rows, FOLDS, np.random.default_rng(seed), partial(fit_each, fit, rows))
            scores = score(validation, logits.argmax(axis=1))
            results[epochs][layer] = 100 * scores["worst_group"], 100 * scores["average"]
        print(seed, epochs, {layer: np.round(pair, 1).tolist() for layer, pair in results[epochs].items()}, flush=True)
    return results


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("set", choices=SETS)
    parser.add_argument("--seeds", type=int, default=4)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, multiprocessing.get_context("spawn").Pool() as pool:
        prepared(study_on(arguments.set), folder)
        seeds = pool.map(partial(measure, folder), range(arguments.seeds), chunksize=1)
    table = [
        [
            epochs,
            *(
                "{:.1f} / {:.1f}".format(*np.mean([result[epochs][layer] for result in seeds], axis=0))
                for layer in scores
            ),
        ]
        for epochs, scores in seeds[0].items()
    ]
    print(tabulate(table, ["epochs", *next(iter(seeds[0].values()))], "github"))


if __name__ == "__main__":
    main()
