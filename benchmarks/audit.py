"""Measure how well `jttm audit` finds flipped labels: `python -m benchmarks.audit SET [--draws 4]`.

Only stage 1's errors are ranked. The audit's score was tuned on the flips of seeds 0 and 1, so these are not used.
"""

import argparse
import multiprocessing
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import torch
from cleanlab.rank import get_label_quality_scores
from sklearn.metrics import roc_auc_score
from tabulate import tabulate

from benchmarks.data import SETS
from benchmarks.flips import FIRST_SEED, TOP, study_with_flips
from jttm.analysis.audit.errors import Audit, AuditSettings, score_labels
from jttm.trainables.data.split import Floats
from jttm.trainables.methods.last_layer import stratified_folds
from jttm.trainables.models.loading import load_classifier
from jttm.trainables.pipeline.pipeline import Pipeline
from jttm.trainables.runtime import Runtime
from jttm.trainables.store.store import Store
from jttm.trainables.training.trainer import Trainer

FOLDS = 5


def out_of_fold(store: Store, seed: int) -> Floats:
    """Return each row's probabilities from a model that was not trained on it, as cleanlab requires."""
    manifest = store.manifest()
    labels = store.split("train").labels
    tokens = store.tokens("train")
    fold = stratified_folds(labels, FOLDS, np.random.default_rng(seed))
    probabilities = np.empty((len(labels), len(manifest.labels)))
    for held_out in range(FOLDS):
        model = load_classifier(manifest.spec.model, manifest.labels, seed)
        runtime = Runtime.choose("cpu", "fp32")
        trainer = Trainer(model, tokens, labels, (fold != held_out) * 1.0, manifest.spec.training, seed, runtime)
        list(trainer.epochs())
        probabilities[fold == held_out] = trainer.predict(tokens.take(fold == held_out)).probabilities
    return probabilities


def measure(name: str, seed: int) -> dict[str, tuple[float, float]]:
    """Return each ranking's AUC, and the share of flipped labels among its first hundred rows."""
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as folder:
        store, flipped = study_with_flips(name, seed, Path(folder))
        train = store.split("train")
        Pipeline(store).stage1(seed, store.manifest().spec.stage1.epochs)
        audit = Audit.of(store, AuditSettings.of(store))
        errors = np.flatnonzero(audit.seen.errors)
        rankings = {
            "the audit's score": -score_labels(audit.probability, list(audit.texts.values()), train.labels, errors),
            "the label's probability alone": -audit.probability[errors],
            "cleanlab": -get_label_quality_scores(train.labels, out_of_fold(store, seed))[errors],
            "Mahalanobis distance": audit.seen.distances[errors],
        }
    flipped = flipped[errors]
    print(f"seed {seed}: {len(errors):,} errors, of which {flipped.mean():.0%} are flipped", flush=True)
    return {
        name: (roc_auc_score(flipped, score), flipped[np.argsort(-score)[:TOP]].mean())
        for name, score in rankings.items()
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("set", choices=SETS)
    parser.add_argument("--draws", type=int, default=4)
    arguments = parser.parse_args()
    with multiprocessing.get_context("spawn").Pool() as pool:
        draws = pool.map(partial(measure, arguments.set), range(FIRST_SEED, FIRST_SEED + arguments.draws), chunksize=1)
    table = []
    for name in draws[0]:
        auc, share = np.transpose([draw[name] for draw in draws])
        table.append([name, f"{auc.mean():.3f} ({auc.min():.3f} to {auc.max():.3f})", f"{share.mean():.0%}"])
    print(tabulate(table, ["ranking", "AUC", f"flipped among the first {TOP}"], "github"))


if __name__ == "__main__":
    main()
