"""Replay search strategies on a trained table: `python -m benchmarks.replay SET [--replays 300]`. It trains nothing."""

import argparse
from collections.abc import Callable
from statistics import fmean
from typing import NamedTuple

import numpy as np
import optuna
from tabulate import tabulate

from benchmarks.replay.strategies import Replay
from benchmarks.replay.table import SETTINGS, Table, evaluated_points
from jttm.trainables.parameters import Params
from jttm.trainables.spec import ThresholdScale

SEEN_SEEDS = 2  # a race between 12 trials has one round


class Strategy(NamedTuple):
    search: Callable[[Replay, float], tuple[Params, float]]  # it also receives the rows that `race` trains on
    scale: ThresholdScale = "quantile"
    evaluations_per_epoch: int = 1


STRATEGIES = {
    "`race`": Strategy(lambda replay, rows: replay.race(), "error_share", 4),
    "`race`, in a study that has `jtt`": Strategy(lambda replay, rows: replay.race(with_jtt=True), "error_share", 4),
    "`race` without its extra seed": Strategy(lambda replay, rows: replay.race(rounds=False), "error_share", 4),
    "`race` on the quantile scale": Strategy(lambda replay, rows: replay.race(), "quantile", 4),
    "`single`": Strategy(lambda replay, rows: replay.highest_score("tpe")),
    "`single`, as many rows as `race`": Strategy(lambda replay, rows: replay.highest_score("tpe", rows)),
    "the same, random search": Strategy(lambda replay, rows: replay.highest_score("random", rows)),
    "the same, TPE with the defaults of `race`": Strategy(
        lambda replay, rows: replay.highest_score("tpe", rows), "error_share", 4
    ),
}


class Outcome(NamedTuple):
    rows: float
    score: float  # of the pick, on the seeds that the search did not see
    shortfall: float  # from the table's best setting, on the same seeds
    optimism: float  # the search's score minus `score`


def replay_once(table: Table, number: int) -> dict[str, Outcome]:
    """Run every strategy with the same seeds."""
    seeds = np.random.default_rng(number).permutation(table.seeds).tolist()
    unseen = seeds[SEEN_SEEDS:]
    outcomes: dict[str, Outcome] = {}
    for name, strategy in STRATEGIES.items():
        replay = Replay(table, seeds[:SEEN_SEEDS], number, strategy.scale, strategy.evaluations_per_epoch)
        params, search_score = strategy.search(replay, outcomes["`race`"].rows if outcomes else 0)
        scores = table.worst_groups(strategy.evaluations_per_epoch)
        score = scores[replay.setting(params), unseen].mean()
        best = scores[scores.mean(axis=1).argmax(), unseen].mean()
        outcomes[name] = Outcome(replay.rows, score, best - score, search_score - score)
    return outcomes


def strategies_table(table: Table, replays: int) -> str:
    outcomes = [replay_once(table, number) for number in range(replays)]
    means = {name: np.mean([outcome[name] for outcome in outcomes], axis=0) for name in STRATEGIES}
    lines = [
        [name, f"{rows / means['`single`'][0]:.2f}", *(f"{100 * value:.1f}" for value in scores)]
        for name, (rows, *scores) in means.items()
    ]
    header = ["strategy", "rows trained", "pick's score", "shortfall", "optimism"]
    return tabulate(lines, header, "github", disable_numparse=True)


def stopping_table(table: Table) -> str:
    """Choose each run's stopping point on one half of the validation rows, and score it on the other."""
    accuracies = table.correct / table.sizes
    lines = []
    for evaluations in (1, 2, 4):
        candidates = accuracies[:, :, evaluated_points(evaluations)]
        chosen = (candidates.min(axis=-1) + 1e-6 * candidates.mean(axis=-1)).argmax(axis=2)
        held_out = np.take_along_axis(candidates, chosen[:, :, None, ::-1, None], axis=2)
        cells = [(runs.min(axis=-1).mean(), fmean(runs.flat)) for runs in (held_out[1:], held_out[:1])]
        lines.append([evaluations, *(f"{100 * worst:.1f} / {100 * average:.1f}" for worst, average in cells)])
    header = ["evaluations per epoch", f"the {len(SETTINGS) - 1} JTT-m settings", "ERM"]
    return tabulate(lines, header, "github", disable_numparse=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("set")
    parser.add_argument("--replays", type=int, default=300)
    arguments = parser.parse_args()
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    table = Table.read(arguments.set)
    print(strategies_table(table, arguments.replays), stopping_table(table), sep="\n\n")


if __name__ == "__main__":
    main()
