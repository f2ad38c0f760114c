"""Find out why JTT-m's filter helps: `python -m benchmarks.noise.left_out --out DIR`.

Nothing is searched. It prints which errors the filter leaves out, and the worst group under controls that copy a part
of what the filter does.
"""

import argparse
from pathlib import Path

import numpy as np
from tabulate import tabulate

from benchmarks.noise.chart import gain_text, worst_group
from benchmarks.noise.flips import NOISES
from benchmarks.noise.methods import KnownFlips, RandomByGroup
from benchmarks.noise.sets import SETS
from benchmarks.noise.studies import noisy_splits, run_study
from jttm.analysis.filtering import distances_by_seed
from jttm.analysis.selection import Selection
from jttm.trainables.data.split import Flags
from jttm.trainables.store.store import Store

CONTROLS = ["jtt", "jtt-random", RandomByGroup.name, KnownFlips.name]
KEYS = {
    "methods": [
        "jtt-m",
        *CONTROLS[:2],
        "benchmarks.noise.methods:RandomByGroup",
        "benchmarks.noise.methods:KnownFlips",
    ],
    "search": {
        "threshold_scale": "error_share",
        "space": {"erm_epochs": 2, "upweight": 4, "mahalanobis_threshold": 0.4},
    },
    "confirm": {"seeds": 10, "comparisons": [[name, "jtt-m"] for name in CONTROLS], "metrics": ["worst_group"]},
}


def left_out_table(store: Store, is_flipped: Flags) -> str:
    """Count the errors by group, as means over the seeds, with the share that the filter leaves out."""
    by_seed = [distances_by_seed(store, trial)[0] for trial in Selection.read(store).confirmed("jtt-m")]

    def cells(chosen: Flags) -> list[str]:
        errors, outliers = np.mean(
            [[(each.errors & chosen).sum(), (each.outliers & chosen).sum()] for each in by_seed], 0
        )
        return [f"{errors:.0f}", f"{outliers / errors:.0%}" if errors else ""]

    groups = store.split("train").groups
    masks = {**dict(zip(groups.names, groups.mask.T, strict=True)), "all": np.ones_like(is_flipped)}
    rows = [[name, mask.sum(), *cells(mask & ~is_flipped), *cells(mask & is_flipped)] for name, mask in masks.items()]
    header = ["group", "rows", "errors with true labels", "left out", "errors with flipped labels", "left out"]
    return tabulate(rows, header, "github")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--set", choices=SETS, default="planted")
    parser.add_argument("--noise", choices=NOISES, default="10-random")
    arguments = parser.parse_args()
    splits = noisy_splits(arguments.set, NOISES[arguments.noise])
    pairs = zip(splits["train"], SETS[arguments.set].read()["train"], strict=True)
    KnownFlips.is_flipped = np.array([given["label"] != true["label"] for given, true in pairs])
    folder = arguments.out / f"{arguments.set}-{arguments.noise}-left-out"
    report = run_study(arguments.set, splits, KEYS, folder)
    print(left_out_table(Store(folder / "study"), KnownFlips.is_flipped), end="\n\n")
    gains = {each["a"]: gain_text(each) for each in report["comparisons"]}
    rows = [[name, f"{worst_group(report, name):.1f}", gains.get(name)] for name in report["methods"]]
    print(tabulate(rows, ["method", "worst group", "against jtt-m"], "github", disable_numparse=True))


if __name__ == "__main__":
    main()
