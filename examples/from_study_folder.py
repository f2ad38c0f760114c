"""Analyse a study folder: print each group's gain or loss, and how many of its rows no seed gets right.

python examples/from_study_folder.py DIR [METHOD [BASELINE]]
"""

import sys

import jttm


def main(folder: str, method: str = "jtt-m", baseline: str = "erm") -> None:
    predictions = jttm.predictions(folder).to_pandas()
    groups = list(predictions["group"].unique())
    by_row = predictions[predictions["method"] == method].groupby(["group", "row"])["correct"].any()
    never_right = (~by_row).groupby("group").sum()

    # Each group is one more comparison, so the Holm adjustment makes the verdicts stricter.
    for comparison in jttm.compare(folder, pairs=[(method, baseline)], metrics=groups)["comparisons"]:
        group = comparison["metric"]
        print(
            f"{group}: {100 * comparison['difference']:+.1f} points, {comparison['verdict']}; "
            f"rows wrong on every seed: {never_right[group]}"
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
