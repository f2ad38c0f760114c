"""How often verdicts are false, how often they find a real gap, and how long a large comparison takes.

python benchmarks/verdicts.py [STUDIES]

Every figure comes from generated test results. docs/statistics.md describes the model and holds the output.
"""

import sys
import time
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import ndtri

from jttm.analysis.significance.comparison import compare
from jttm.analysis.significance.results import Results, ScoredRows


@dataclass(frozen=True)
class World:
    """A row is right when a standard normal, the sum of four parts with these variances, is under a cut."""

    sizes: tuple[int, ...] = (30, 150, 150)
    accuracies: tuple[float, ...] = (0.5, 0.75, 0.85)
    seeds: int = 5
    row: float = 0.5  # hard for every method
    method_row: float = 0.2  # hard for one method, on every seed: what a t-test over seeds takes for a difference
    seed_group: float = 0.01  # one training's luck with one group; the rest is its luck with one row


def generate(world: World, gaps: list[float], generator: np.random.Generator) -> list[Results]:
    """One method for each gap, which is added to its accuracy on the first group."""
    group = np.repeat(np.arange(len(world.sizes)), world.sizes)
    names = [f"group {index}" for index in range(len(world.sizes))]
    rows = ScoredRows(np.arange(len(group)).astype(str), names, np.eye(len(names), dtype=bool)[group])
    shared = generator.normal(0, world.row**0.5, len(group))
    rest = 1 - world.row - world.method_row - world.seed_group
    results = []
    for index, gap in enumerate(gaps):
        difficulty = (
            shared
            + generator.normal(0, world.method_row**0.5, len(group))
            + generator.normal(0, world.seed_group**0.5, (world.seeds, len(names)))[:, group]
            + generator.normal(0, rest**0.5, (world.seeds, len(group)))
        )
        cuts = ndtri([world.accuracies[0] + gap, *world.accuracies[1:]])
        seeds = list(map(str, range(world.seeds)))
        results.append(Results.of_predictions(f"method {index}", seeds, rows, difficulty < cuts[group]))
    return results


def rates(world: World, gap: float, studies: int, seed: int = 0) -> tuple[float, float]:
    """For one declared comparison on the worst group: how often it has a verdict, and a paired t-test under 0.05."""
    generator = np.random.default_rng(seed)
    found = [
        compare(generate(world, [0, gap], generator), metrics=["worst_group"])["comparisons"][0] for _ in range(studies)
    ]
    verdicts = sum(own["verdict"] != "inconclusive" for own in found)
    return verdicts / studies, sum((own["paired_t_p"] or 1) < 0.05 for own in found) / studies


def main(studies: int = 1000) -> None:
    small = World()
    equal_methods = {
        "30-row worst group, 5 seeds": small,
        "the same, 3 seeds": replace(small, seeds=3),
        "the same, 10 seeds": replace(small, seeds=10),
        "three equally bad 30-row groups": replace(small, sizes=(30, 30, 30), accuracies=(0.5, 0.5, 0.5)),
        "500-row worst group, seeds 10 points apart": replace(small, sizes=(500, 150, 150), seed_group=0.06),
    }
    print("| equal methods | false verdicts (%) | paired t-test (%) |\n|---|---:|---:|")
    for title, world in equal_methods.items():
        print("| {} | {:.1f} | {:.1f} |".format(title, *(100 * rate for rate in rates(world, 0, studies))), flush=True)

    gaps = (0.02, 0.05, 0.1, 0.2, 0.3)
    print("\n| worst group | seeds |", " | ".join(f"{100 * gap:.0f} points" for gap in gaps), "|")
    print("|---|---:|" + "---:|" * len(gaps))
    for size, seeds in ((30, 5), (30, 10), (150, 5), (150, 10), (1000, 5), (1000, 10)):
        world = replace(small, sizes=(size, 150), accuracies=(0.4, 0.9), seeds=seeds)
        power = " | ".join(f"{100 * rates(world, gap, studies // 5)[0]:.0f}" for gap in gaps)
        print(f"| {size:,} rows | {seeds} | {power} |", flush=True)

    large = World(sizes=(30, 9970, 20_000, 20_000, 20_000, 30_000), accuracies=(0.5, *[0.8] * 5), seeds=10)
    results, started = generate(large, [0, 0, 0], np.random.default_rng(0)), time.monotonic()
    compare(results)
    print(f"\n10 seeds x 100,000 rows x 3 methods: {time.monotonic() - started:.1f} s")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
