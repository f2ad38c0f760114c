"""Measure the verdicts' false positive rate and power, and the time of a large comparison.

python -m benchmarks.verdicts [STUDIES]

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
from jttm.analysis.simplest import is_close
from jttm.trainables.data.split import Groups, Split
from jttm.trainables.metrics.scores import mean_scores, objective, score
from jttm.trainables.store.records import Scores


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
    family_size: int = 1  # so many neighbouring rows share the first two parts
    knows_families: bool = True


def generate(world: World, gaps: list[float], generator: np.random.Generator) -> list[Results]:
    """Generate the results of one method for each gap, which is added to its accuracy in the first group."""
    group = np.repeat(np.arange(len(world.sizes)), world.sizes)
    names = [f"group {index}" for index in range(len(world.sizes))]
    rows = ScoredRows(np.arange(len(group)).astype(str), names, np.eye(len(names), dtype=bool)[group])
    family = np.arange(len(group)) // world.family_size
    rows = replace(rows, families=family if world.knows_families else None)
    shared = generator.normal(0, world.row**0.5, len(group))[family]
    rest = 1 - world.row - world.method_row - world.seed_group
    results = []
    for index, gap in enumerate(gaps):
        difficulty = (
            shared
            + generator.normal(0, world.method_row**0.5, len(group))[family]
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


def power_after_choice(world: World, gap: float, studies: int) -> tuple[float, float]:
    """Return how often a gain is confirmed if the best on validation is chosen, and if ERM is kept when it is close."""
    generator = np.random.default_rng(0)
    of_best = of_simplest = 0
    for _ in range(studies):
        erm, other = map(scores_by_seed, generate(world, [0, gap], generator))
        [comparison] = compare(generate(world, [0, gap], generator), metrics=["worst_group"])["comparisons"]
        if comparison["verdict"] == "better" and objective(mean_scores(other)) > objective(mean_scores(erm)):
            of_best += 1
            of_simplest += not is_close(erm, other, mean_scores(erm), "worst_group")
    return of_best / studies, of_simplest / studies


def scores_by_seed(results: Results) -> list[Scores]:
    assert results.rows and results.correct is not None
    groups = Groups([], results.rows.groups, results.rows.group_mask, min_size=1)
    ones = np.ones(len(results.rows.ids), np.int64)
    return [score(Split(ones, ones, groups), correct.astype(np.int64)) for correct in results.correct]


def main(studies: int = 1000) -> None:
    small = World()
    in_families = replace(small, sizes=(300, 150, 150), family_size=10)
    equal_methods = {
        "30-row worst group, 5 seeds": small,
        "the same, 3 seeds": replace(small, seeds=3),
        "the same, 10 seeds": replace(small, seeds=10),
        "three equally bad 30-row groups": replace(small, sizes=(30, 30, 30), accuracies=(0.5, 0.5, 0.5)),
        "500-row worst group, seeds 10 points apart": replace(small, sizes=(500, 150, 150), seed_group=0.06),
        "300-row worst group in families of 10": in_families,
        "the same, in 10 families of 30": replace(in_families, family_size=30),
        "in families of 10, if families were ignored": replace(in_families, knows_families=False),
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

    world = replace(small, sizes=(150, 150), accuracies=(0.4, 0.9))
    print(
        "\n10 points on 150 rows: {:.1%} with the best method, {:.1%} with the simplest".format(
            *power_after_choice(world, 0.1, studies)
        )
    )

    large = World(sizes=(30, 9970, 20_000, 20_000, 20_000, 30_000), accuracies=(0.5, *[0.8] * 5), seeds=10)
    results = generate(large, [0, 0, 0], np.random.default_rng(0))
    started = time.monotonic()
    compare(results)
    print(f"\n10 seeds x 100,000 rows x 3 methods: {time.monotonic() - started:.1f} s")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
