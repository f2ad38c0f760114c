"""Run a study of the methods, and write its tables into docs/results.md: `python -m benchmarks.methods SET --out DIR`.

The same command resumes it.
"""

import argparse
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from tabulate import tabulate

import jttm
from benchmarks.data import SETS
from benchmarks.studies import study_on
from jttm.analysis.report.provenance import method_seconds
from jttm.analysis.selection import Selection
from jttm.trainables.methods.builtin import METHODS
from jttm.trainables.store.records import Trial
from jttm.trainables.store.store import Store

PAGE = Path(__file__).parents[1] / "docs" / "results.md"
EXTRA_PAIRS = [["jtt-m", "jtt"], ["jtt-m", "jtt-random"], ["group-refit", "jtt-m"], ["group-refit", "dfr"]]


def study(name: str) -> dict[str, Any]:
    """Return the study's settings. On MultiNLI, each method gets one trial, with its default parameters."""
    is_small = name == "fever-small"
    methods = list(METHODS) if is_small else ["erm", "jtt", "jtt-m", "group-refit", "dfr"]
    trials = 12 if is_small else 1
    search = {"strategy": "race", "trials": trials} if is_small else {"trials": trials}
    seeds = 5 if is_small else 3
    pairs = [[method, "erm"] for method in methods if method != "erm"]
    pairs += [pair for pair in EXTRA_PAIRS if set(pair) <= set(methods)]
    confirm = {"seeds": seeds, "comparisons": pairs, "metrics": ["worst_group"]}
    return study_on(name, methods=methods, search=search, confirm=confirm)


def tables(report: dict[str, Any], store: Store) -> str:
    def percent(score: dict[str, float]) -> str:
        return f"{100 * score['mean']:.1f} ± {100 * score['deviation']:.1f}"

    def seconds(method: str, trials: Sequence[Trial]) -> str:
        return f"{method_seconds(store, [trial for trial in trials if trial['method'] == method]):,.0f}"

    phases = [Selection.read(store).trials, store.trials("confirm")]

    scores = [
        [
            f"`{method}`",
            *(percent(report["scores"][method][metric]) for metric in ("worst_group", "average")),
            f"{100 * result['validation']['worst_group']:.1f}",
            *(seconds(method, trials) for trials in phases),
            ", ".join(f"{value:.3g}" for value in result["params"].values()),
        ]
        for method, result in report["methods"].items()
    ]
    verdicts = [
        [
            f"`{comparison['a']}` vs `{comparison['b']}`",
            f"{100 * comparison['difference']:+.1f}",
            "[{:+.1f}, {:+.1f}]".format(*(100 * end for end in comparison["interval"])),
            f"{comparison['p_adjusted']:.3f}".replace("0.000", "<0.001"),
            comparison["verdict"],
        ]
        for comparison in report["comparisons"]
    ]
    by_columns = {
        ("method", "worst group", "average", "search's worst group", "search s", "confirm s", "settings"): scores,
        ("worst group of", "difference", "95% interval", "Holm p", "verdict"): verdicts,
    }
    return "\n\n".join(tabulate(rows, names, "github", disable_numparse=True) for names, rows in by_columns.items())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("set", choices=SETS)
    parser.add_argument("--out", required=True)
    arguments = parser.parse_args()
    report = jttm.run(study(arguments.set), arguments.out)
    text = tables(report, Store(arguments.out))
    print(text)
    section = re.compile(rf"(?<=<!-- {arguments.set} -->\n).*?(?=<!-- end -->)", re.DOTALL)
    PAGE.write_text(section.sub(lambda match: f"\n{text}\n\n", PAGE.read_text("utf-8")), "utf-8")


if __name__ == "__main__":
    main()
