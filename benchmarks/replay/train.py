"""Train a replay table: `python -m benchmarks.replay.train SET --out DIR [--seeds 6]`. The same command resumes it.

Every setting is trained on every seed. The table is written beside this file, and holds only counts.
"""

import argparse
import itertools
import math
import multiprocessing
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import torch

from benchmarks.replay.table import POINTS, SETTINGS, Setting, Table
from benchmarks.studies import prepared, study_on
from jttm.trainables.models.loading import load_classifier
from jttm.trainables.pipeline.pipeline import Pipeline
from jttm.trainables.pipeline.planning import plan_stage2
from jttm.trainables.runtime import Runtime
from jttm.trainables.store.store import Store
from jttm.trainables.training.trainer import Trainer


def run_file(folder: str, seed: int, setting: Setting) -> Path:
    return Path(folder, "replay", "_".join(map(str, (seed, *setting))) + ".npz")


def train(folder: str, cell: tuple[int, Setting]) -> None:
    seed, setting = cell
    torch.set_num_threads(1)
    store = Store(folder)
    manifest = store.manifest()
    spec = replace(manifest.spec, search=replace(manifest.spec.search, threshold_scale=setting.scale))
    pipeline = Pipeline(store, locking=True)
    pipeline.stage1(seed, setting.erm_epochs)
    params = {
        "erm_epochs": setting.erm_epochs,
        "upweight": setting.upweight,
        "mahalanobis_threshold": setting.threshold,
    }
    plan = plan_stage2(store, replace(manifest, spec=spec), pipeline.train, "jtt-m", params, seed)
    model = load_classifier(spec.model, manifest.labels, seed)
    weights = plan.sample_weights.weights
    runtime = Runtime.choose("cpu", "fp32")
    trainer = Trainer(model, pipeline.train_tokens, pipeline.train.labels, weights, plan.training, seed, runtime)
    steps = {math.ceil(trainer.steps * point / POINTS) for point in range(1, POINTS + 1)}
    probabilities = []

    def after_step() -> None:
        if trainer.step in steps:
            probabilities.append(trainer.predict(pipeline.validation.tokens).probabilities)

    list(trainer.epochs(after_step))
    file = run_file(folder, seed, setting)
    file.parent.mkdir(exist_ok=True)
    np.savez(file, probabilities=np.stack(probabilities), rows=plan.rows)


def collect(folder: str, seeds: int) -> Table:
    validation = Store(folder).split("validation")
    mask = validation.groups.mask
    in_first_half = (mask.cumsum(axis=0) % 2 * mask).any(axis=1)
    masks = np.array([mask & half[:, None] for half in (in_first_half, ~in_first_half)], dtype=int)
    runs = [[dict(np.load(run_file(folder, seed, setting))) for seed in range(seeds)] for setting in SETTINGS]
    is_right = np.array([[run["probabilities"].argmax(axis=2) == validation.labels for run in row] for row in runs])
    correct = np.einsum("abpr,hrg->abphg", is_right.astype(int), masks)
    return Table(correct, masks.sum(axis=1), np.array([[run["rows"] for run in row] for row in runs]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("set")
    parser.add_argument("--out", required=True)
    parser.add_argument("--seeds", type=int, default=6)
    arguments = parser.parse_args()
    prepared(study_on(arguments.set), arguments.out)
    cells = itertools.product(range(arguments.seeds), SETTINGS)
    missing = [cell for cell in cells if not run_file(arguments.out, *cell).exists()]
    with multiprocessing.get_context("spawn").Pool() as pool:
        pool.map(partial(train, arguments.out), missing, chunksize=1)
    collect(arguments.out, arguments.seeds).write(arguments.set)


if __name__ == "__main__":
    main()
