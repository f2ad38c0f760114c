"""Compare group-refit with its alternatives: `python -m benchmarks.ablations SET [--seeds 4]`.

Each way to train the encoder is combined with each way to fit the last layer. Only validation rows are scored, and a
layer that is fitted on them is cross-fitted.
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
from jttm.trainables.data.split import Flags, Floats, Ints
from jttm.trainables.data.stage1_rows import Stage1Rows
from jttm.trainables.methods.dfr import DFR
from jttm.trainables.methods.group_refit import equalise
from jttm.trainables.methods.last_layer import Embedded, LastLayer, cross_fitted_logits
from jttm.trainables.methods.outliers import is_outlier
from jttm.trainables.metrics.scores import score
from jttm.trainables.models.loading import load_classifier
from jttm.trainables.pipeline.pipeline import Pipeline
from jttm.trainables.runtime import Runtime
from jttm.trainables.store.store import Store
from jttm.trainables.training.trainer import Trainer

UPWEIGHT = 4
PENALTY = 0.1
DFR_C = 3
FOLDS = 5


def encoder_variants(stage1: Stage1Rows, labels: Ints) -> dict[str, tuple[Floats, int]]:
    """Return each variant's sample weights and epochs. All but the first train on the same number of rows."""
    errors = stage1.predicted != labels
    jtt_m = np.where(errors & ~is_outlier(stage1, labels, 0.95, "quantile"), UPWEIGHT, 1.0)
    is_plausible = stage1.probability > np.quantile(stage1.probability[errors], 0.2)
    weights = {
        "plain, 4 epochs": np.ones(len(labels)),
        "JTT-m's weights": jtt_m,
        "the same, class shares kept": jtt_m * (np.bincount(labels) / np.bincount(labels, jtt_m))[labels],
        "errors twice, but the least probable fifth": np.where(errors & is_plausible, 2.0, 1.0),
    }
    return {"plain, 2 epochs": (np.ones(len(labels)), 2)} | {
        name: (row_weights / row_weights.mean(), 4) for name, row_weights in weights.items()
    }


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


def measure(folder: str, seed: int) -> dict[str, dict[str, tuple[float, float]]]:
    """Return worst-group and average accuracy in percent, by encoder variant and last-layer variant."""
    torch.set_num_threads(1)
    store = Store(folder)
    study_config = store.study_config()
    train = store.split("train")
    validation = store.split("validation")
    Pipeline(store, study_config).stage1(seed, 2)
    results = {}
    stage1 = store.stage1(study_config.stage1_key(seed), 2).stage1_rows(2)
    for name, (weights, epochs) in encoder_variants(stage1, train.labels).items():
        model = load_classifier(study_config.model, study_config.labels, seed)
        settings = replace(study_config.training, epochs=epochs)
        trainer = Trainer(
            model, store.tokens("train"), train.labels, weights, settings, seed, Runtime.choose("cpu", "fp32")
        )
        list(trainer.epochs())
        embeddings = trainer.predict(store.tokens("validation"), embeddings=True).embeddings.astype(float)
        rows = Embedded(embeddings, validation.labels, validation.group_mask)
        old = LastLayer(*(part.detach().double().numpy() for part in model.last_layer.parameters()))
        results[name] = {}
        for layer, fit in last_layer_variants(old).items():
            logits = cross_fitted_logits(rows, FOLDS, np.random.default_rng(seed), partial(fit_each, fit, rows))
            scores = score(validation, logits.argmax(axis=1))
            results[name][layer] = 100 * scores["worst_group"], 100 * scores["average"]
        print(seed, name, {layer: np.round(pair, 1).tolist() for layer, pair in results[name].items()}, flush=True)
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
            name,
            *(
                "{:.1f} / {:.1f}".format(*np.mean([result[name][layer] for result in seeds], axis=0))
                for layer in scores
            ),
        ]
        for name, scores in seeds[0].items()
    ]
    print(tabulate(table, ["encoder", *next(iter(seeds[0].values()))], "github"))


if __name__ == "__main__":
    main()
