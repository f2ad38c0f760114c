"""What group-refit was chosen from: `python -m benchmarks.ablations SET [--seeds 4]`.

Each way to train an encoder is scored under each way to end it. Only validation rows are read, and a layer that is
fitted on them is cross-fitted.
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
from jttm.trainables.data.split import Floats, Ints
from jttm.trainables.data.stage1_rows import Stage1Rows
from jttm.trainables.methods.dfr import DFR
from jttm.trainables.methods.group_refit import equalise
from jttm.trainables.methods.last_layer import Embedded, LastLayer, cross_fitted_logits, fit_standardised
from jttm.trainables.methods.outliers import is_outlier
from jttm.trainables.metrics.scores import score
from jttm.trainables.models.loading import load_classifier
from jttm.trainables.pipeline.pipeline import Pipeline
from jttm.trainables.store.store import Store
from jttm.trainables.training.runtime import Runtime
from jttm.trainables.training.trainer import Trainer

UPWEIGHT, PENALTY, DFR_C, FOLDS = 4, 0.1, 3, 5


def encoders(seen: Stage1Rows, labels: Ints) -> dict[str, tuple[Floats, int]]:
    """Row weights and epochs. All but the first see the same number of rows."""
    errors = seen.predicted != labels
    jtt_m = np.where(errors & ~is_outlier(seen, labels, 0.95, "quantile"), UPWEIGHT, 1.0)
    is_plausible = seen.probability > np.quantile(seen.probability[errors], 0.2)
    weights = {
        "plain, 4 epochs": np.ones(len(labels)),
        "JTT-m's weights": jtt_m,
        "the same, class shares kept": jtt_m * (np.bincount(labels) / np.bincount(labels, jtt_m))[labels],
        "errors twice, but the least probable fifth": np.where(errors & is_plausible, 2.0, 1.0),
    }
    return {"plain, 2 epochs": (np.ones(len(labels)), 2)} | {
        name: (own / own.mean(), 4) for name, own in weights.items()
    }


def with_offsets(old: LastLayer, rows: Embedded) -> LastLayer:
    offsets = np.random.default_rng(0).normal(0, 1, (300, len(old.bias)))
    logits, within_group = old.logits(rows.embeddings), rows.group_mask / rows.group_mask.sum(axis=0)
    worst = [(((logits + own).argmax(axis=1) == rows.labels) @ within_group).min() for own in offsets]
    return LastLayer(old.weight, old.bias + offsets[np.argmax(worst)])


def endings(old: LastLayer) -> dict[str, Callable[[Embedded], LastLayer]]:
    def plus(rounds: int, rows: Embedded) -> LastLayer:
        return fit_standardised(rows.embeddings, lambda units: equalise(units, rows, len(old.bias), PENALTY, rounds))

    return {
        "own layer": lambda rows: old,
        "class offsets": partial(with_offsets, old),
        "DFR's layer": lambda rows: DFR().refit_last_layer({"dfr_c": DFR_C}, rows, old, np.random.default_rng(0)),
        "one round": partial(plus, 1),
        "14 rounds": partial(plus, 14),
    }


def measure(folder: str, seed: int) -> dict[str, dict[str, tuple[float, float]]]:
    torch.set_num_threads(1)
    store = Store(folder)
    study_config, train, validation = store.study_config(), store.split("train"), store.split("validation")
    Pipeline(store, study_config).stage1(seed, 2)
    results = {}
    for name, (weights, epochs) in encoders(
        store.stage1(study_config.stage1_key(seed), 2).stage1_rows(2), train.labels
    ).items():
        model, settings = (
            load_classifier(study_config.model, study_config.labels, seed),
            replace(study_config.training, epochs=epochs),
        )
        trainer = Trainer(
            model, store.tokens("train"), train.labels, weights, settings, seed, Runtime.choose("cpu", "fp32")
        )
        list(trainer.epochs())
        embeddings = trainer.predict(store.tokens("validation"), embeddings=True).embeddings.astype(float)
        rows = Embedded(embeddings, validation.labels, validation.group_mask)
        old = LastLayer(*(part.detach().double().numpy() for part in model.last_layer.parameters()))
        results[name] = {}
        for ending, fit in endings(old).items():
            scores = score(
                validation, cross_fitted_logits(rows, FOLDS, np.random.default_rng(seed), fit).argmax(axis=1)
            )
            results[name][ending] = 100 * scores["worst_group"], 100 * scores["average"]
        print(seed, name, {ending: np.round(own, 1).tolist() for ending, own in results[name].items()}, flush=True)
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
        [name, *("{:.1f} / {:.1f}".format(*np.mean([own[name][ending] for own in seeds], axis=0)) for ending in scores)]
        for name, scores in seeds[0].items()
    ]
    print(tabulate(table, ["encoder", *next(iter(seeds[0].values()))], "github"))


if __name__ == "__main__":
    main()
