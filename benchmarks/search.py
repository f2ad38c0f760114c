"""Measure how well a search's pick holds on new seeds: `python -m benchmarks.search SET --out DIR [--seeds 0 6 12]`.

It runs one study of JTT and JTT-m for each search seed and strategy. The same command resumes them.
"""

import argparse
from pathlib import Path
from statistics import fmean

import numpy as np
from tabulate import tabulate

import jttm
from benchmarks.studies import study_on
from jttm.analysis.report.provenance import method_seconds
from jttm.analysis.selection import Selection
from jttm.trainables.store.store import Store

METHODS = ("jtt", "jtt-m")
HEADER = ("study", "JTT: test", "JTT-m: test", "JTT: optimism", "JTT-m: optimism", "search s")


def measure(folder: Path) -> list[float]:
    """Return the study's figures for HEADER. Optimism is the search's score minus that on new seeds, on validation."""
    results = [jttm.report(folder)["methods"][name] for name in METHODS]
    tested = [fmean(run["worst_group"] for run in result["test"]) for result in results]
    optimism = [
        result["validation"]["worst_group"] - fmean(run["worst_group"] for run in result["fresh_validation"])
        for result in results
    ]
    store = Store(folder)
    seconds = method_seconds(store, [trial for trial in Selection.read(store).trials if trial["method"] in METHODS])
    return [*(100 * value for value in tested + optimism), seconds]


def table(folders: dict[str, dict[int, Path]]) -> str:
    """Tabulate the studies in `folders`, which are by strategy and seed."""
    lines = []
    for strategy, by_seed in folders.items():
        figures = {f"seed {seed}": measure(folder) for seed, folder in by_seed.items()}
        if len(figures) > 1:
            figures["mean"] = np.mean(list(figures.values()), axis=0).tolist()
        lines += [[f"`{strategy}`, {name}", *values] for name, values in figures.items()]
    return tabulate(lines, HEADER, "github", floatfmt=("", ".1f", ".1f", "+.1f", "+.1f", ",.0f"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("set")
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 6, 12])
    parser.add_argument("--strategies", nargs="+", default=["race", "single"])
    arguments = parser.parse_args()
    folders = {
        strategy: {seed: arguments.out / f"{strategy}-{seed}" for seed in arguments.seeds}
        for strategy in arguments.strategies
    }
    for strategy, by_seed in folders.items():
        for seed, folder in by_seed.items():
            sections = {"seed": seed, "methods": list(METHODS), "search": {"strategy": strategy, "trials": 12}}
            jttm.run(study_on(arguments.set, **sections, stage1_cache=str(arguments.out / "stage1")), folder)
    print(table(folders))


if __name__ == "__main__":
    main()
