"""A 20-trial JTT-m study on fever-small, against the authors' way: `python -m benchmarks.study_cost [--repeats 2]`.

Each repeat has another seed, and runs the study without a pruner, with one, and then four of its trials the
authors' way. Their time for all 20 is extrapolated by the rows trained on, and is spared all start-up and idle cores.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import psutil
import torch
from sklearn.covariance import EmpiricalCovariance
from tabulate import tabulate

import jttm
from benchmarks.measuring import hardware, now, peak_gigabytes, processes, spread
from benchmarks.stock import AUTHORS_LENGTH, examples, logits_and_embeddings, stock_trainer
from benchmarks.studies import study_on
from jttm.trainables.models.loading import load_classifier
from jttm.trainables.parameters import Params
from jttm.trainables.sampling import epoch_rows
from jttm.trainables.store import Store

TRIALS, TIMED_TRIALS, FRESH_SEEDS = 20, 4, 5


def timed_run(study: dict[str, Any], folder: Path) -> dict[str, float]:
    """The whole command. Its memory is that of all its processes, with shared pages counted once."""
    (file := folder.with_suffix(".yaml")).write_text(json.dumps(study))
    arguments, quiet = ["-m", "jttm", "run", file, "--out", folder], subprocess.DEVNULL
    started, peak = time.time(), 0
    command = psutil.Popen([sys.executable, *arguments], stdout=quiet, stderr=quiet)
    while psutil.wait_procs([command], timeout=5)[1]:
        with suppress(psutil.Error):  # one of them has just ended
            peak = max(peak, sum(own.memory_full_info().pss for own in [command, *command.children(recursive=True)]))
    seconds, store = time.time() - started, Store(folder)
    if command.returncode:
        sys.exit(f"the study failed; see {folder}")
    (stage1,) = store.runs("stage1")
    first_step = (folder / "stage1" / stage1.name / "run.json").stat().st_mtime - stage1.run()["seconds"]
    return {"seconds": seconds, "peak GB": peak / 1e9, "seconds to the first step": first_step - started}


def authors_trial(folder: Path, seed: int, params: Params) -> tuple[float, int, float]:
    """Seconds, rows trained on, and peak memory."""
    torch.set_num_threads(1)
    store = Store(folder)
    recipe, labels, validation = store.recipe(), store.split("train").labels, store.split("validation").labels
    rows = examples(store.tokens("train"), labels, AUTHORS_LENGTH)
    on_validation = examples(store.tokens("validation"), validation, AUTHORS_LENGTH)
    started, first = now(), replace(recipe.stage1, epochs=int(params["erm_epochs"]))
    trainer = stock_trainer(load_classifier(recipe.model, recipe.labels, seed).network, first, rows, seed)
    trainer.train()
    logits, embeddings = logits_and_embeddings(trainer, rows)
    is_kept = logits.argmax(axis=1) != labels
    for label in np.unique(labels):
        own = embeddings[labels == label]
        distances = EmpiricalCovariance().fit(own).mahalanobis(own)
        is_kept[labels == label] &= distances <= np.quantile(distances, params["mahalanobis_threshold"])
    repeated = [rows[row] for row in epoch_rows(np.where(is_kept, params["upweight"], 1), np.random.default_rng(seed))]
    trainer = stock_trainer(load_classifier(recipe.model, recipe.labels, seed).network, recipe.training, repeated, seed)
    trainer.train()
    trainer.predict(on_validation)
    return now() - started, first.epochs * len(rows) + recipe.training.epochs * len(repeated), peak_gigabytes()


def authors_way(folder: Path, seed: int, timed: list[int]) -> dict[str, float]:
    store, slots = Store(folder), torch.cuda.device_count() or os.cpu_count() or 1
    trials, rows = store.trials(), len(store.split("train"))
    with processes(1 if torch.cuda.is_available() else slots) as workers:
        chosen = [trials[number]["params"] for number in timed]
        seconds, trained, peaks = np.transpose(list(workers.map(partial(authors_trial, folder, seed), chosen)))
    all_rows = sum(
        own["params"]["erm_epochs"] * rows
        + store.recipe().training.epochs
        * (rows + (own["errors"]["total"] - own["outliers"]["total"]) * (own["params"]["upweight"] - 1))
        for own in trials
    )
    return {"seconds": seconds.sum() / trained.sum() * all_rows / slots, "peak GB": peaks.max() * slots}


def confirmed(study: dict[str, Any], folder: Path) -> list[float]:
    """Extend the study by its winner's fresh seeds, and give their worst groups on the test split."""
    more = {"confirm": {"seeds": FRESH_SEEDS}, "stage1_cache": str(folder.parent / "stage1")}
    return [
        100 * own["worst_group"] for own in jttm.run(study | more, folder, progress=False)["methods"]["jtt-m"]["test"]
    ]


def one_repeat(seed: int, root: Path) -> dict[str, dict[str, float]]:
    sections = {"seed": seed, "methods": ["jtt-m"], "confirm": {"seeds": 0}}
    studies = {
        side: study_on("fever-small", search={"trials": TRIALS, "pruner": pruner}, **sections)
        for side, pruner in (("unpruned", "none"), ("pruned", "median"))
    }
    sides = {side: timed_run(study, root / side) for side, study in studies.items()}
    timed = [(seed + step * TRIALS // TIMED_TRIALS) % TRIALS for step in range(TIMED_TRIALS)]
    sides["the authors' way"] = authors_way(root / "unpruned", seed, timed)
    for own in sides.values():
        own["times as fast"] = sides["the authors' way"]["seconds"] / own["seconds"]
    print(f"seed {seed}: {sides}", flush=True)
    for side, study in studies.items():
        states = [trial["state"] for trial in Store(root / side).trials()]
        worst = confirmed(study, root / side)
        sides[side] |= {"trials pruned": states.count("pruned"), "confirmed worst group": float(np.mean(worst))}
        print(f"seed {seed}, {side}: worst groups {np.round(worst, 1)}", flush=True)
    (difference,) = jttm.compare(*(root / side for side in studies), metrics=["worst_group"])["comparisons"]
    print({name: difference[name] for name in ("a", "b", "difference", "interval", "verdict")}, flush=True)
    return sides


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=2)
    print(hardware())
    found: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for seed in range(parser.parse_args().repeats):
        with tempfile.TemporaryDirectory() as folder:
            for side, figures in one_repeat(seed, Path(folder)).items():
                for name, value in figures.items():
                    found[name][side].append(value)
    table = [{"": name} | {side: spread(own) for side, own in sides.items()} for name, sides in found.items()]
    print(tabulate(table, "keys", "github"))


if __name__ == "__main__":
    main()
