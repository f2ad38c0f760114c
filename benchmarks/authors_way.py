"""Run a study's trials as the paper's authors would: both stages for every trial, padded, with transformers' Trainer.

A few trials are timed, and the rest are extrapolated from their number of training rows. This favours the authors' way,
because it counts no start-up time and no idle cores.
"""

from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import torch
from sklearn.covariance import EmpiricalCovariance

from benchmarks.measuring import now, peak_gigabytes, processes, slots
from benchmarks.stock import AUTHORS_LENGTH, examples, logits_and_embeddings, stock_trainer
from jttm.trainables.data.sampling import epoch_rows
from jttm.trainables.models.loading import load_classifier
from jttm.trainables.parameters import Params
from jttm.trainables.store.store import Store


def authors_trial(folder: Path, seed: int, params: Params) -> tuple[float, int, float]:
    """Run one trial. Return its seconds, the rows that it trained on, and its peak memory in GB."""
    torch.set_num_threads(1)
    store = Store(folder)
    manifest = store.manifest()
    spec = manifest.spec
    labels = store.split("train").labels
    validation = store.split("validation").labels
    rows = examples(store.tokens("train"), labels, AUTHORS_LENGTH)
    on_validation = examples(store.tokens("validation"), validation, AUTHORS_LENGTH)
    started = now()
    stage1_config = replace(spec.stage1, epochs=int(params["erm_epochs"]))
    trainer = stock_trainer(load_classifier(spec.model, manifest.labels, seed).network, stage1_config, rows, seed)
    trainer.train()
    logits, embeddings = logits_and_embeddings(trainer, rows)
    is_upweighted = logits.argmax(axis=1) != labels
    for label in np.unique(labels):
        in_class = embeddings[labels == label]
        distances = EmpiricalCovariance().fit(in_class).mahalanobis(in_class)
        is_upweighted[labels == label] &= distances <= np.quantile(distances, params["mahalanobis_threshold"])
    repeated = [
        rows[row] for row in epoch_rows(np.where(is_upweighted, params["upweight"], 1), np.random.default_rng(seed))
    ]
    trainer = stock_trainer(load_classifier(spec.model, manifest.labels, seed).network, spec.training, repeated, seed)
    trainer.train()
    trainer.predict(on_validation)
    return (
        now() - started,
        stage1_config.epochs * len(rows) + spec.training.epochs * len(repeated),
        peak_gigabytes(),
    )


def authors_way(folder: Path, seed: int, timed: list[int]) -> dict[str, float]:
    """Estimate the time and memory of all the study's trials, from the trials whose numbers are in `timed`."""
    store = Store(folder)
    trials = store.trials()
    rows = len(store.split("train"))
    with processes(1 if torch.cuda.is_available() else slots()) as workers:
        chosen = [trials[number]["params"] for number in timed]
        seconds, trained, peaks = np.transpose(list(workers.map(partial(authors_trial, folder, seed), chosen)))
    all_rows = sum(
        trial["params"]["erm_epochs"] * rows
        + store.manifest().spec.training.epochs
        * (rows + (trial["errors"]["total"] - trial["outliers"]["total"]) * (trial["params"]["upweight"] - 1))
        for trial in trials
    )
    return {"seconds": seconds.sum() / trained.sum() * all_rows / slots(), "peak GB": peaks.max() * slots()}
