"""Measure `jttm repair` on three public classifiers, and how often it confirms a repair for groups drawn at random.

    python -m benchmarks.repair scores --cache FOLDER
    python -m benchmarks.repair random --cache FOLDER

Each encoder runs once on each file. Its embeddings are kept in the cache folder, and all else is done as users do it.
"""

import argparse
import os
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple
from unittest.mock import patch

import numpy as np
import pandas as pd
from scipy.special import softmax
from tabulate import tabulate

import jttm
from jttm.study.results.table_classifier import TableClassifier
from jttm.trainables.data.split import Floats
from jttm.trainables.methods.class_offsets import fit_offsets
from jttm.trainables.methods.last_layer import Embedded


class Task(NamedTuple):
    model: str
    fitted_on: str
    scored_on: str
    text: list[str]
    label: str
    groups: dict[str, Any]
    label_map: dict[str, str] | None = None

    def study(self, has_groups: bool) -> dict[str, Any]:
        return {"data": {"text": self.text, "label": self.label}} | ({"groups": self.groups} if has_groups else {})


TASKS = {
    "multinli": Task(
        "cross-encoder/nli-MiniLM2-L6-H768",
        "multinli/validation.jsonl.gz",
        "multinli/test.jsonl.gz",
        ["premise", "hypothesis"],
        "label",
        {"negation": {"words": "negation", "in": "hypothesis", "rule": "paper"}},
    ),
    "cebab": Task(
        "distilbert/distilbert-base-uncased-finetuned-sst-2-english",
        "cebab/train.csv",
        "cebab/test.csv",
        ["review"],
        "sentiment",
        {"hedge": {"words": ["not", "probably"]}},
    ),
    "fever-small": Task(
        "cross-encoder/nli-deberta-v3-xsmall",
        "fever-small/validation.jsonl",
        "fever-small/test.jsonl",
        ["evidence", "claim"],
        "label",
        {"negation": {"words": "negation", "in": "claim", "rule": "paper"}},
        {"entailment": "SUPPORTS", "contradiction": "REFUTES", "neutral": "NOT ENOUGH INFO"},
    ),
}
# For each row of the table: whether the groups are given, and whether rules are allowed.
VARIANTS = {
    "groups given": (True, False),
    "groups given, --with-rules": (True, True),
    "no groups given": (False, False),
    "no groups given, --with-rules": (False, True),
}


def data_path(name: str) -> Path:
    return Path(os.environ["JTTM_DATA"], name)


def read(name: str) -> Any:
    if name.endswith(".csv"):
        return pd.read_csv(data_path(name), keep_default_na=False)
    return pd.read_json(data_path(name), lines=True, dtype=False)


def embeddings_of(task: Task, name: str, cache: Path) -> Floats:
    path = cache / f"{task.model.partition('/')[2]}-{name.partition('.')[0].replace('/', '-')}.npy"
    if not path.exists():
        table = read(name)
        cache.mkdir(parents=True, exist_ok=True)
        np.save(
            path, TableClassifier(task.model, None, False).run([table[each].tolist() for each in task.text], True)[1]
        )
    return np.asarray(np.load(path))


@contextmanager
def cached_encoder(task: Task, names: Sequence[str], cache: Path) -> Iterator[None]:
    """Let every classifier take its embeddings from the cache. A repair changes no encoder."""
    known: dict[tuple[str, ...], Floats] = {}
    for name in names:
        known.update(zip(read(name)[task.text].itertuples(False, None), embeddings_of(task, name, cache), strict=True))

    def run(self: TableClassifier, columns: Sequence[Sequence[str]], embeddings: bool = False) -> tuple[Floats, Floats]:
        inputs = np.stack([known[row] for row in zip(*columns, strict=True)])
        layer = self.last_layer()
        assert layer
        return layer.probabilities(inputs), inputs

    with patch.object(TableClassifier, "run", run):
        yield


def measure_scores(task: Task, cache: Path, is_scored: bool) -> None:
    def on_test(model: str | Path) -> str:
        if not is_scored:
            return ""
        result = jttm.evaluate(model, data_path(task.scored_on), study=task.study(True), label_map=task.label_map)
        return f"{100 * result['worst_group']:.1f} / {100 * result['average']:.1f}"

    files = [task.fitted_on, task.scored_on] if is_scored else [task.fitted_on]
    with cached_encoder(task, files, cache), tempfile.TemporaryDirectory() as scratch:
        rows = [["as it is", on_test(task.model)]]
        for name, (has_groups, with_rules) in VARIANTS.items():
            started = time.process_time()
            options: dict[str, Any] = {"study": task.study(has_groups), "with_rules": with_rules, "progress": False}
            result = jttm.repair(
                task.model, data_path(task.fitted_on), Path(scratch, name), label_map=task.label_map, **options
            )
            seconds = time.process_time() - started
            p_value = f"{result['tried']['p_value']:.2g}" if result["tried"] else ""
            rows.append([name, on_test(Path(scratch, name)), result["repair"] or "none", p_value, f"{seconds:.0f}"])
            print(f"{name}: {result['summary']} Found: {result['found_groups']}\n", flush=True)
    header = [task.model, "test: worst group / average", "repair", "p", "CPU seconds without the pass"]
    print(tabulate(rows, header, "github", disable_numparse=True), end="\n\n")


def measure_random_groups(cache: Path, draws: int, size: int) -> None:
    """Draw tables from MultiNLI's validation rows, and give each row a random value.

    Those rows are then the population, and every group's true accuracy is that of its class. Where the classes were
    first evened out, there is nothing to gain.
    """
    task = TASKS["multinli"]
    classifier = TableClassifier(task.model, None, False)
    layer = classifier.last_layer()
    assert layer
    logits = layer.logits(embeddings_of(task, task.fitted_on, cache))
    labels = read(task.fitted_on)["label"]
    classes = labels.map(classifier.labels.index).to_numpy()
    offsets = fit_offsets(Embedded(logits, classes, np.eye(3, dtype=bool)[classes]), penalty=0)
    columns = [f"p_{label}" for label in classifier.labels]

    def true_worst_group(model: str | Path, population: Any, values: int) -> float:
        every_value = pd.concat([population.assign(value=value) for value in range(values)])
        predicted = jttm.predict(model, every_value, as_dataframe=True, progress=False)
        return float(predicted.eval("prediction == label").groupby([predicted.label, predicted.value]).mean().min())

    rows = []
    for is_even, values, with_rules in [(True, 2, False), (True, 6, True), (False, 2, False)]:
        population = pd.DataFrame(softmax(logits + is_even * offsets, axis=1), columns=columns).assign(label=labels)
        before = true_worst_group("columns:p_", population, 1)
        gains = []
        for seed in range(draws):
            generator = np.random.default_rng(seed)
            shares = np.arange(1, values + 1) ** 2 + 2.0  # Small groups are the ones that look weak by chance.
            table = population.sample(size, replace=True, random_state=seed)
            table["value"] = generator.choice(values, size, p=shares / shares.sum())
            with tempfile.TemporaryDirectory() as folder:
                options: dict[str, Any] = {"overrides": {"groups.value.column": "value"}, "with_rules": with_rules}
                if jttm.repair("columns:p_", table, folder, progress=False, **options)["confirmed"]:
                    gains.append(true_worst_group(folder, population, values if with_rules else 1) - before)
        model = "classes evened out" if is_even else "as it is"
        rows.append([model, values, with_rules, f"{len(gains)} of {draws}", sum(gain <= 0 for gain in gains)])
    print(tabulate(rows, ["model", "values", "--with-rules", "confirmed", "of those, without a true gain"], "github"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("part", choices=["scores", "random"])
    parser.add_argument("--cache", type=Path, required=True, help="a folder for the embeddings")
    parser.add_argument("--task", choices=TASKS, action="append", help="default: all")
    parser.add_argument("--no-test", action="store_true", help="leave the test rows unread")
    parser.add_argument("--draws", type=int, default=100)
    parser.add_argument("--rows", type=int, default=2000, help="of each drawn table")
    arguments = parser.parse_args()
    if arguments.part == "random":
        measure_random_groups(arguments.cache, arguments.draws, arguments.rows)
        return
    for name in arguments.task or TASKS:
        measure_scores(TASKS[name], arguments.cache, not arguments.no_test)


if __name__ == "__main__":
    main()
