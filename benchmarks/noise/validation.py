"""Test `group-refit` on validation rows that it cannot trust: `python -m benchmarks.noise.validation --out DIR`.

A fifth of the training labels are flipped at random in every study, and each method has the default four trials.
"""

import argparse
from collections import Counter
from pathlib import Path

import numpy as np
from tabulate import tabulate

from benchmarks.noise.chart import gain_text, worst_group
from benchmarks.noise.flips import NOISES, flipped
from benchmarks.noise.methods import FilteredRefit, RefitAfterJTTm
from benchmarks.noise.sets import SETS
from benchmarks.noise.studies import noisy_splits, run_study
from benchmarks.public_sets import Record

NOISE = NOISES["20-random"]
SMALLEST_GROUP = 30
CONDITIONS = ("flipped", "small", "small-flipped")
CANDIDATES = (RefitAfterJTTm, FilteredRefit)
KEYS = {
    "methods": ["erm", "jtt-m", "group-refit", *(f"{each.__module__}:{each.__name__}" for each in CANDIDATES)],
    "search": {"trials": 4},
    "confirm": {"comparisons": [[each.name, "group-refit"] for each in CANDIDATES], "metrics": ["worst_group"]},
}


def validation_rows(name: str, condition: str) -> list[Record]:
    """`small` keeps 30 rows of the group that is rarest in training. `flipped` flips labels, and attributes too."""
    splits = SETS[name].read()
    rows = splits["validation"]
    generator = np.random.default_rng(0)
    if "small" in condition:
        [*_, (rarest, _)] = Counter((row["label"], row["attribute"]) for row in splits["train"]).most_common()
        members = [index for index, row in enumerate(rows) if (row["label"], row["attribute"]) == rarest]
        dropped = set(generator.permutation(members)[SMALLEST_GROUP:])
        rows = [row for index, row in enumerate(rows) if index not in dropped]
    if "flipped" in condition:
        other = {"with": "without", "without": "with", "all": "all"}
        rows = [
            row | {"attribute": other[row["attribute"]]} if generator.random() < NOISE.share else row
            for row in flipped(rows, SETS[name].text, NOISE, seed=1)
        ]
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--sets", nargs="+", choices=SETS, default=["planted", "davidson", "fever-small"])
    arguments = parser.parse_args()
    rows = []
    for name in arguments.sets:
        for condition in CONDITIONS:
            splits = noisy_splits(name, NOISE) | {"validation": validation_rows(name, condition)}
            report = run_study(name, splits, KEYS, arguments.out / f"{name}-validation-{condition}")
            scores = [f"{worst_group(report, method):.1f}" for method in ("erm", "jtt-m", "group-refit")]
            rows.append([name, condition, *scores, *map(gain_text, report["comparisons"])])
    header = ["set", "validation", "`erm`", "`jtt-m`", "`group-refit`", "JTT-m before it", "a filter inside it"]
    print(tabulate(rows, header, "github", disable_numparse=True))


if __name__ == "__main__":
    main()
