"""What pruning and fixed epochs save and lose: `python -m benchmarks.shortcuts SET --out DIR [--seeds 3]`.

Random JTT-m trials are trained to their end on each seed, with epochs of both kinds. Searches are then replayed from
them. A winner is judged by the seeds that did not choose it, on validation rows alone. DIR keeps the trainings.
"""

import argparse
import itertools
import multiprocessing
from collections.abc import Sequence
from dataclasses import dataclass, replace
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
from jttm.trainables.config.parameters import Params
from jttm.trainables.methods.base import MethodContext, SampleWeights
from jttm.trainables.methods.builtin import METHODS_AND_ALIASES
from jttm.trainables.methods.jtt_m import JTTm
from jttm.trainables.metrics.scores import best_epoch, rank_key
from jttm.trainables.pipeline.pipeline import Pipeline
from jttm.trainables.pipeline.planning import plan_stage2
from jttm.trainables.store.records import Manifest, Trial, new_trial
from jttm.trainables.store.store import Store

TRIALS, ORDERS, FRACTIONS = 20, 100, (0.25, 0.5, 0.75)
PRUNERS = {"none": (), "at 0.25, 0.5, 0.75": FRACTIONS, "at 0.5, 0.75": FRACTIONS[1:]}


@dataclass(frozen=True)
class Trained:
    trial: Trial
    rows: float


class FixedEpochs(JTTm):
    """JTT-m in which errors keep their share of an epoch, but the epoch is as long as ERM's."""

    def sample_weights(self, params: Params, context: MethodContext) -> SampleWeights:
        growing = super().sample_weights(params, context)
        return replace(growing, weights=growing.weights / growing.weights.mean())


EPOCHS = {"growing": JTTm(), "fixed": FixedEpochs()}


def proposals(manifest: Manifest) -> list[Params]:
    searcher, trials = create_searcher(manifest, "jtt-m"), []
    for number in range(TRIALS):
        trials.append(new_trial("search", "jtt-m", number, searcher.suggest(trials, None), []))
    return [trial["params"] for trial in trials]


def train(folder: str, epochs: str, seed: int, numbered: tuple[int, Params]) -> Trained:
    torch.set_num_threads(1)
    METHODS_AND_ALIASES["jtt-m"] = EPOCHS[epochs]
    store, (number, params) = Store(folder), numbered
    pipeline = Pipeline(store, store.study_config(), locking=True)
    run = pipeline.run("jtt-m", params, seed, check_at=FRACTIONS)
    scores = {"checks": run["checks"], "validation": best_epoch(run["evaluations"])["validation"]}
    rows = plan_stage2(store, pipeline.study_config, pipeline.train, "jtt-m", params, seed).rows
    return Trained(new_trial("search", "jtt-m", number, params, [seed]) | scores, rows)


def replayed(order: Sequence[Trained], prune_at: Sequence[float]) -> tuple[int, float]:
    """The winner's number and the rows trained on, if the trials ran one after another."""
    pruner, complete, rows = Pruner(), [], 0.0
    for own in order:
        checks = [check for check in own.trial["checks"] if check["fraction"] in prune_at]
        stops = (check["fraction"] for seen, check in enumerate(checks, 1) if pruner.should_prune(checks[:seen]))
        rows += own.rows * (share := next(stops, 1))
        if share == 1:
            complete.append(own.trial)
            pruner.learn_from(own.trial | {"checks": checks})
    return max(complete, key=lambda trial: rank_key(trial["validation"]))["number"], rows


def searches(by_seed: list[list[Trained]], prune_at: Sequence[float], all_rows: float) -> dict[str, float]:
    found, generator = [], np.random.default_rng(0)
    for own, _ in itertools.product(by_seed, range(ORDERS if prune_at else 1)):
        winner, rows = replayed([own[index] for index in generator.permutation(TRIALS)], prune_at)
        elsewhere = [other[winner].trial["validation"] for other in by_seed if other is not own]
        found.append(
            {
                "rows trained on": rows / all_rows,
                "keeps the winner": winner == replayed(own, ())[0],
                **{name: fmean(scores[name] for scores in elsewhere) for name in ("worst_group", "average")},
            }
        )
    return {name: 100 * fmean(one[name] for one in found) for name in found[0]}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("set", choices=SETS)
    parser.add_argument("--out", required=True)
    parser.add_argument("--seeds", type=int, default=3)
    arguments = parser.parse_args()
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    store = prepared(study_on(arguments.set, methods=["jtt-m"], search={"sampler": "random"}), arguments.out)
    numbered, seeds = list(enumerate(proposals(store.manifest()))), range(arguments.seeds)
    with multiprocessing.get_context("spawn").Pool() as pool:
        trained = {
            kind: [pool.map(partial(train, arguments.out, kind, seed), numbered, 1) for seed in seeds]
            for kind in EPOCHS
        }
    all_rows = fmean(sum(own.rows for own in of_seed) for of_seed in trained["growing"])
    table = [
        {"epochs": kind, "pruner": pruner} | searches(by_seed, prune_at, all_rows)
        for kind, by_seed in trained.items()
        for pruner, prune_at in PRUNERS.items()
    ]
    print(tabulate(table, "keys", "github", floatfmt=".1f"))


if __name__ == "__main__":
    main()
