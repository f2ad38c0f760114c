"""Measure what pruning saves and loses: `python -m benchmarks.shortcuts SET --out DIR`.

Random JTT-m trials are trained to the end on each seed. Searches are then simulated from those results. Each search's
best trial is scored on the other seeds, on validation rows only. DIR keeps the runs.
"""

import argparse
import itertools
import multiprocessing
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from statistics import fmean

import numpy as np
import optuna
import torch
from tabulate import tabulate

from benchmarks.data import SETS
from benchmarks.studies import prepared, study_on
from jttm.search_spaces.pruner import Pruner
from jttm.study.scheduler.history import create_searcher
from jttm.trainables.metrics.scores import best_epoch, rank_key
from jttm.trainables.parameters import Params
from jttm.trainables.pipeline.pipeline import Pipeline
from jttm.trainables.pipeline.planning import plan_stage2
from jttm.trainables.store.records import Manifest, Trial, new_trial
from jttm.trainables.store.store import Store

TRIALS = 20
ORDERS = 100
FRACTIONS = (0.25, 0.5, 0.75)
PRUNERS = {"none": (), "at 0.25, 0.5, 0.75": FRACTIONS, "at 0.5, 0.75": FRACTIONS[1:]}


@dataclass(frozen=True)
class Trained:
    trial: Trial
    rows: float


def suggest_params(manifest: Manifest) -> list[Params]:
    searcher = create_searcher(manifest, "jtt-m")
    trials = []
    for number in range(TRIALS):
        trials.append(new_trial("search", "jtt-m", number, searcher.suggest(trials, None), []))
    return [trial["params"] for trial in trials]


def train(folder: str, seed: int, numbered: tuple[int, Params]) -> Trained:
    torch.set_num_threads(1)
    store = Store(folder)
    number, params = numbered
    pipeline = Pipeline(store, locking=True)
    run = pipeline.run("jtt-m", params, seed, check_at=FRACTIONS)
    scores = {"checks": run["checks"], "validation": best_epoch(run["evaluations"])["validation"]}
    rows = plan_stage2(store, pipeline.manifest, pipeline.train, "jtt-m", params, seed).rows
    return Trained(new_trial("search", "jtt-m", number, params, [seed]) | scores, rows)


def simulate_search(order: Sequence[Trained], prune_at: Sequence[float]) -> tuple[int, float]:
    """Simulate a search that runs these trials in order. Return the best trial's number and the rows trained on."""
    pruner = Pruner()
    complete = []
    rows = 0.0
    for trained in order:
        checks = [check for check in trained.trial["checks"] if check["fraction"] in prune_at]
        stops = (check["fraction"] for seen, check in enumerate(checks, 1) if pruner.should_prune(checks[:seen]))
        share = next(stops, 1)
        rows += trained.rows * share
        if share == 1:
            complete.append(trained.trial)
            pruner.learn_from(trained.trial | {"checks": checks})
    return max(complete, key=lambda trial: rank_key(trial["validation"]))["number"], rows


def simulate_searches(by_seed: list[list[Trained]], prune_at: Sequence[float], all_rows: float) -> dict[str, float]:
    """Return the mean cost and scores, in percent, of searches over random orders of each seed's trials."""
    results = []
    generator = np.random.default_rng(0)
    for of_seed, _ in itertools.product(by_seed, range(ORDERS if prune_at else 1)):
        best, rows = simulate_search([of_seed[index] for index in generator.permutation(TRIALS)], prune_at)
        elsewhere = [other[best].trial["validation"] for other in by_seed if other is not of_seed]
        results.append(
            {
                "rows trained on": rows / all_rows,
                "same best trial": best == simulate_search(of_seed, ())[0],
                **{name: fmean(scores[name] for scores in elsewhere) for name in ("worst_group", "average")},
            }
        )
    return {name: 100 * fmean(result[name] for result in results) for name in results[0]}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("set", choices=SETS)
    parser.add_argument("--out", required=True)
    parser.add_argument("--seeds", type=int, default=3)
    arguments = parser.parse_args()
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    store = prepared(study_on(arguments.set, methods=["jtt-m"], search={"sampler": "random"}), arguments.out)
    numbered = list(enumerate(suggest_params(store.manifest())))
    seeds = range(arguments.seeds)
    with multiprocessing.get_context("spawn").Pool() as pool:
        by_seed = [pool.map(partial(train, arguments.out, seed), numbered, 1) for seed in seeds]
    all_rows = fmean(sum(result.rows for result in of_seed) for of_seed in by_seed)
    table = [{"pruner": name} | simulate_searches(by_seed, prune_at, all_rows) for name, prune_at in PRUNERS.items()]
    print(tabulate(table, "keys", "github", floatfmt=".1f"))


if __name__ == "__main__":
    main()
