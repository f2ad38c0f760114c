"""Measure how much of the known groups' gain `groups: auto` recovers, on the true groups of the test split.

    python -m benchmarks.discovery.gain fever-small multinli reviews.csv:word reviews.csv

`FILE.csv:KIND` plants a shortcut. `FILE.csv` alone has no true groups, so its average is what matters.
All refits of a seed share one ERM training, and each picks its penalty on its own validation groups.
"""

import argparse
import shutil
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import torch

from benchmarks.discovery.planting import plant, real_rows
from benchmarks.settings import as_measured
from benchmarks.studies import prepared, study_on
from jttm.trainables.metrics.scores import best_epoch, rank_key, score
from jttm.trainables.pipeline.pipeline import Pipeline
from jttm.trainables.pipeline.planning import plan_stage2
from jttm.trainables.store.store import Store

PENALTIES = (0.02, 0.1, 0.5)
JTT = {"erm_epochs": 2, "upweight": 4}
PLANTED_SHARE = 0.25
FOUND_GROUPS = {"groups": "auto", "min_group_size": 10}
HELD_OUT_SHARE = 0.2  # for validation, and as much for test


def studies(name: str, seed: int) -> dict[str, dict[str, Any]]:
    """Return the study with the true groups, with found ones, and with the classes alone."""
    path, _, kind = name.partition(":")
    if not path.endswith(".csv"):
        known = study_on(name)
        return {"true groups": known, "found groups": known | FOUND_GROUPS, "classes": known | {"groups": {}}}
    rows, _ = real_rows(path, 12_000, seed)
    marks = np.zeros(len(rows), bool)
    if kind:
        rows, marks = plant(rows, "text", kind, PLANTED_SHARE, seed)

    def study(rows: list[dict[str, Any]], groups: Any) -> dict[str, Any]:
        size = int(HELD_OUT_SHARE * len(rows))
        data = {"validation": rows[:size], "test": rows[size : 2 * size], "train": rows[2 * size :]}
        return as_measured({"data": data, "groups": groups})

    marked = [row | {"mark": str(mark)} for row, mark in zip(rows, marks, strict=True)]
    known = study(marked, {"mark": {"column": "mark"}})
    return {"true groups": known, "found groups": study(rows, {}) | FOUND_GROUPS, "classes": study(rows, {})}


def run_key(store: Store, method: str, params: dict[str, Any], seed: int, confirm: bool, encoder: bool = False) -> str:
    plan = plan_stage2(store, store.manifest(), store.split("train"), method, params, seed, confirm)
    return plan.encoder.key if encoder and plan.encoder else plan.key


def measure(name: str, seed: int, folder: Path, with_jtt: bool) -> dict[str, list[float]]:
    """Return each model's worst true group and average accuracy on the test split."""
    stores = {title: prepared(study, folder / title) for title, study in studies(name, seed).items()}
    test = stores["true groups"].split("test")
    classes = stores["classes"]
    pipeline = Pipeline(classes)
    first = {"epoch_multiplier": 1, "refit_penalty": PENALTIES[0]}
    pipeline.run("group-refit", first, seed, confirm=True)
    encoder = run_key(classes, "group-refit", first, seed, False, encoder=True)
    probabilities = {
        "ERM": classes.stage2(run_key(classes, "group-refit", first, seed, True)).probabilities("test-before-refit")
    }
    for title, store in stores.items():
        for part in ("weights", "stage2") if store is not classes else ():
            key = run_key(store, "group-refit", first, seed, False, encoder=True)
            shutil.copytree(classes.folder / part / encoder, store.folder / part / key)
        refits = Pipeline(store)
        settings = [first | {"refit_penalty": penalty} for penalty in PENALTIES]
        best = max(
            settings,
            key=lambda each: rank_key(best_epoch(refits.run("group-refit", each, seed)["evaluations"])["validation"]),
        )
        refits.run("group-refit", best, seed, confirm=True)
        probabilities[f"refit on {title}"] = store.stage2(
            run_key(store, "group-refit", best, seed, True)
        ).probabilities("test")
    if with_jtt:
        pipeline.run("jtt", JTT, seed, confirm=True)
        probabilities["JTT by worst class"] = classes.stage2(run_key(classes, "jtt", JTT, seed, True)).probabilities(
            "test"
        )
    used = [each["name"] for each in stores["found groups"].manifest().shortcuts or () if each["used"]]
    print(f"{name}, seed {seed}: found groups {used}", flush=True)
    scores = {title: score(test, each.argmax(axis=1)) for title, each in probabilities.items()}
    return {title: [each["worst_group"], each["average"]] for title, each in scores.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", nargs="+")
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3])
    parser.add_argument("--no-jtt", dest="with_jtt", action="store_false")
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    for name in arguments.sets:
        draws = []
        for seed in arguments.seeds:
            with tempfile.TemporaryDirectory() as folder:
                draws.append(measure(name, seed, Path(folder), arguments.with_jtt))
        means = {title: 100 * np.mean([draw[title] for draw in draws], axis=0) for title in draws[0]}
        gains = {title: worst - means["ERM"][0] for title, (worst, _) in means.items()}
        for title, (worst, average) in means.items():
            share = gains[title] / gains["refit on true groups"]
            print(f"| {name} | {title} | {worst:.1f} | {average:.1f} | {share:.0%} |", flush=True)


if __name__ == "__main__":
    main()
