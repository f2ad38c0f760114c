"""Run a study of the methods, and write its table into docs/results.md: `python -m benchmarks.methods STUDY --out DIR`.

Training, search and confirmation have their defaults, so ERM trains as long as any method. The same command resumes it.
"""

import argparse
from typing import Any

from tabulate import tabulate

import jttm
from benchmarks.data import BERT_TINY
from benchmarks.pages import replace_section
from benchmarks.studies import negation_study
from jttm.analysis.report.provenance import method_seconds
from jttm.analysis.selection import Selection
from jttm.trainables.methods.builtin import METHODS
from jttm.trainables.store.store import Store

CROSS_ENCODER = {"name": "cross-encoder/nli-MiniLM2-L6-H768", "freeze": True}
ONE_TRAINING = ["erm", "class-offsets", "group-refit", "dfr", "rwg"]
STUDIES: dict[str, tuple[str, dict[str, Any], list[str]]] = {
    "fever-frozen": ("fever-small", CROSS_ENCODER, list(METHODS)),
    "multinli-frozen": ("multinli-small", CROSS_ENCODER, [*ONE_TRAINING, "jtt", "jtt-m"]),
    "fever-fine-tuned": ("fever-small", {"name": BERT_TINY}, [*ONE_TRAINING, "jtt"]),
}


def study(name: str) -> dict[str, Any]:
    data_set, model, methods = STUDIES[name]
    keys = negation_study(data_set)
    confirm = {"comparisons": [[method, "erm"] for method in methods if method != "erm"], "metrics": ["worst_group"]}
    return keys | {"model": model, "methods": methods, "confirm": confirm}


def table(report: dict[str, Any], store: Store) -> str:
    def percent(score: dict[str, float]) -> str:
        return f"{100 * score['mean']:.1f} ± {100 * score['deviation']:.1f}"

    def seconds(method: str) -> str:
        return f"{method_seconds(store, [trial for trial in trials if trial['method'] == method]):,.0f}"

    trials = [*Selection.read(store).trials, *store.trials("confirm")]
    gains = {
        each["a"]: "{:+.1f} [{:+.1f}, {:+.1f}]".format(*(100 * end for end in [each["difference"], *each["interval"]]))
        for each in report["comparisons"]
    }
    verdicts = {each["a"]: each["verdict"] for each in report["comparisons"]}
    rows = [
        [
            f"`{method}`",
            *(percent(report["scores"][method][metric]) for metric in ("worst_group", "average")),
            gains.get(method, ""),
            verdicts.get(method, ""),
            seconds(method),
            ", ".join(f"{value:.3g}" for value in result["params"].values()),
        ]
        for method, result in report["methods"].items()
    ]
    header = ["method", "worst group", "average", "gain over ERM", "verdict", "seconds", "settings"]
    return tabulate(rows, header, "github", disable_numparse=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", choices=STUDIES)
    parser.add_argument("--out", required=True)
    arguments = parser.parse_args()
    report = jttm.run(study(arguments.study), arguments.out)
    text = table(report, Store(arguments.out))
    print(text)
    replace_section("results.md", arguments.study, text)


if __name__ == "__main__":
    main()
