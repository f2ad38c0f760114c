"""Measure the verdicts' false positive rate and power, and the time of a large comparison.

python benchmarks/verdicts.py [STUDIES]

Every figure comes from generated test results. docs/statistics.md describes the model and holds the output.
"""

import sys
import time
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import ndtri

from jttm.analysis.significance.comparison import compare
from jttm.analysis.significance.primary import verdict_after_selection
from jttm.analysis.significance.results import Results, ScoredRows


@dataclass(frozen=True)
class World:
    """A model of test results. A prediction is correct if its difficulty is below the cutoff for its group's accuracy.

    The difficulty is a standard normal: the sum of three parts with the variances below, and independent noise.
    """

    sizes: tuple[int, ...] = (30, 150, 150)
    accuracies: tuple[float, ...] = (0.5, 0.75, 0.85)
    seeds: int = 5
    row: float = 0.5  # the row's difficulty for all methods
    method_row: float = 0.2  # its difficulty for one method on all seeds, which misleads a t-test over seeds
    seed_group: float = 0.01  # the group's difficulty for one run


def generate(world: World, gaps: list[float], generator: np.random.Generator) -> list[Results]:
    """Generate the results of one method for each gap, which is added to its accuracy in the first group."""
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
        cutoffs = ndtri([world.accuracies[0] + gap, *world.accuracies[1:]])
        seeds = list(map(str, range(world.seeds)))
        results.append(Results.of_predictions(f"method {index}", seeds, rows, difficulty < cutoffs[group]))
    return results


def rates(world: World, gap: float, studies: int, seed: int = 0, metric: str = "worst_group") -> tuple[float, float]:
    """Return how often one comparison gets a verdict, and how often its paired t-test has p < 0.05."""
    generator = np.random.default_rng(seed)
    comparisons = [
        compare(generate(world, [0, gap], generator), metrics=[metric])["comparisons"][0] for _ in range(studies)
    ]
    verdicts = sum(comparison["verdict"] != "inconclusive" for comparison in comparisons)
    return verdicts / studies, sum((comparison["paired_t_p"] or 1) < 0.05 for comparison in comparisons) / studies


def confirmation_rate(world: World, candidates: int, studies: int) -> float:
    """Return how often the best of several methods that equal ERM is confirmed.

    The best is taken by its test scores. Validation scores on the same seeds can at worst be as misleading as that.
    """
    generator = np.random.default_rng(0)
    confirmed = 0
    for _ in range(studies):
        erm, *others = generate(world, [0] * (1 + candidates), generator)
        best = max(others, key=lambda result: result.metrics["worst_group"].mean())
        [comparison] = compare([erm, best], metrics=["worst_group"])["comparisons"]
        confirmed += verdict_after_selection(comparison, candidates)["verdict"] == "better"
    return confirmed / studies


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

    one_row_groups = replace(small, sizes=(1,) * 100, accuracies=(0.6,) * 100)
    false_rates = rates(one_row_groups, 0, studies, metric="average")
    print("| the average, 100 groups of one row | {:.1f} | {:.1f} |".format(*(100 * rate for rate in false_rates)))

    print("\n| equal methods beside ERM | falsely confirmed (%) |\n|---|---:|")
    for candidates in (1, 3, 8):
        rate = confirmation_rate(equal_methods["500-row worst group, seeds 10 points apart"], candidates, studies)
        print(f"| {candidates} | {100 * rate:.1f} |", flush=True)

    gaps = (0.02, 0.05, 0.1, 0.2, 0.3)
    print("\n| worst group | seeds |", " | ".join(f"{100 * gap:.0f} points" for gap in gaps), "|")
    print("|---|---:|" + "---:|" * len(gaps))
    for size, seeds in ((30, 5), (30, 10), (150, 5), (150, 10), (1000, 5), (1000, 10)):
        world = replace(small, sizes=(size, 150), accuracies=(0.4, 0.9), seeds=seeds)
        power = " | ".join(f"{100 * rates(world, gap, studies // 5)[0]:.0f}" for gap in gaps)
        print(f"| {size:,} rows | {seeds} | {power} |", flush=True)

    large = World(sizes=(30, 9970, 20_000, 20_000, 20_000, 30_000), accuracies=(0.5, *[0.8] * 5), seeds=10)
    results = generate(large, [0, 0, 0], np.random.default_rng(0))
    started = time.monotonic()
    compare(results)
    print(f"\n10 seeds x 100,000 rows x 3 methods: {time.monotonic() - started:.1f} s")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
