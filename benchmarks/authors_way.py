"""A study's trials as the authors would run them: both stages anew for each, padded, through `Trainer`.

A few are timed, and the rest extrapolated by the rows trained on. That spares them all start-up and idle cores.
"""

from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import torch
from sklearn.covariance import EmpiricalCovariance

from benchmarks.measuring import now, peak_gigabytes, processes, slots
from benchmarks.stock import AUTHORS_LENGTH, examples, logits_and_embeddings, stock_trainer
from jttm.trainables.config.parameters import Params
from jttm.trainables.data.sampling import epoch_rows
from jttm.trainables.models.loading import load_classifier
from jttm.trainables.store.store import Store


def authors_trial(folder: Path, seed: int, params: Params) -> tuple[float, int, float]:
    """Seconds, rows trained on, and peak memory."""
    torch.set_num_threads(1)
    store = Store(folder)
    study_config, labels, validation = (
        store.study_config(),
        store.split("train").labels,
        store.split("validation").labels,
    )
    rows = examples(store.tokens("train"), labels, AUTHORS_LENGTH)
    on_validation = examples(store.tokens("validation"), validation, AUTHORS_LENGTH)
    started, first = now(), replace(study_config.stage1, epochs=int(params["erm_epochs"]))
    trainer = stock_trainer(load_classifier(study_config.model, study_config.labels, seed).network, first, rows, seed)
    trainer.train()
    logits, embeddings = logits_and_embeddings(trainer, rows)
    is_kept = logits.argmax(axis=1) != labels
    for label in np.unique(labels):
        own = embeddings[labels == label]
        distances = EmpiricalCovariance().fit(own).mahalanobis(own)
        is_kept[labels == label] &= distances <= np.quantile(distances, params["mahalanobis_threshold"])
    repeated = [rows[row] for row in epoch_rows(np.where(is_kept, params["upweight"], 1), np.random.default_rng(seed))]
    trainer = stock_trainer(
        load_classifier(study_config.model, study_config.labels, seed).network, study_config.training, repeated, seed
    )
    trainer.train()
    trainer.predict(on_validation)
    return now() - started, first.epochs * len(rows) + study_config.training.epochs * len(repeated), peak_gigabytes()


def authors_way(folder: Path, seed: int, timed: list[int]) -> dict[str, float]:
    store = Store(folder)
    trials, rows = store.trials(), len(store.split("train"))
    with processes(1 if torch.cuda.is_available() else slots()) as workers:
        chosen = [trials[number]["params"] for number in timed]
        seconds, trained, peaks = np.transpose(list(workers.map(partial(authors_trial, folder, seed), chosen)))
    all_rows = sum(
        own["params"]["erm_epochs"] * rows
        + store.study_config().training.epochs
        * (rows + (own["errors"]["total"] - own["outliers"]["total"]) * (own["params"]["upweight"] - 1))
        for own in trials
    )
    return {"seconds": seconds.sum() / trained.sum() * all_rows / slots(), "peak GB": peaks.max() * slots()}
