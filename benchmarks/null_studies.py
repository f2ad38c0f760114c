"""Count how often a whole study confirms a gain that is not there: `python -m benchmarks.null_studies [CASE ...]`.

Each study gets a new generated file, draws its splits, chooses between two frozen encoders, looks for groups, races the
default methods and confirms them on five seeds. Its jobs run in this process. docs/statistics.md holds the output.
"""

import argparse
import json
import tempfile
from collections import Counter
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
from numpy.random import Generator
from transformers import AutoModel, AutoTokenizer

from benchmarks.data import BERT_TINY
from jttm.analysis.recommendation import against_erm
from jttm.analysis.selection import Selection
from jttm.study.config.defaults import Candidate
from jttm.trainables.data.split import Floats
from jttm.trainables.methods.base import Method, MethodContext
from jttm.trainables.parameters import Float, Params
from tests.support.studies import prepare_folder, work_through

ROWS = 1000
RARE_SHARE = 0.25  # ERM neglects a rare class, which makes a false gain easy.
TRAINING = {"epochs": 6, "batch_size": 128, "learning_rate": 1e-2, "evaluations_per_epoch": 1}
CUES = ("winter snow ice frost", "summer beach heat sunshine")
Rows = list[dict[str, str]]
Keys = dict[str, Any]


class Placebo(Method):
    """Ordinary training on slightly different weights, which are drawn at random."""

    name = "placebo"
    parameters = {"spread": Float(0.05, 0.2, default=0.1)}  # noqa: RUF012

    def sample_weights(self, params: Params, context: MethodContext) -> Floats:
        return 1 + float(params["spread"]) * context.rng(self.name).uniform(-1, 1, len(context.labels))


class SecondPlacebo(Placebo):
    name = "second-placebo"


class ThirdPlacebo(Placebo):
    name = "third-placebo"


@cache
def vocabulary() -> list[str]:
    tokens = AutoTokenizer.from_pretrained(BERT_TINY).convert_ids_to_tokens(range(2000, 6000))
    return [token for token in tokens if token.isalpha() and token.isascii()]


def words(generator: Generator, count: int) -> str:
    return " ".join(vocabulary()[index] for index in generator.integers(len(vocabulary()), size=count))


def label(generator: Generator) -> str:
    return "rare" if generator.random() < RARE_SHARE else "common"


def noise(generator: Generator, count: int = ROWS) -> Rows:
    return [{"text": words(generator, 8), "label": label(generator)} for _ in range(count)]


def with_cues(generator: Generator) -> Rows:
    """Return rows with two words that fit their label in four cases of five."""
    rows = noise(generator)
    for row in rows:
        cues = CUES[(row["label"] == "rare") == (generator.random() < 0.8)]
        row["text"] = f"{' '.join(generator.choice(cues.split(), 2))} {words(generator, 3)}"
    return rows


def with_shortcut(generator: Generator) -> dict[str, Rows]:
    """This is the control. A planted word fits the label more often than the cues, so there is much to gain."""
    rows = [row for _ in range(3) for row in with_cues(generator)]
    for row in rows:
        row["text"] += " sponsored" * ((row["label"] == "rare") == (generator.random() < 0.9))
    return {"train": rows}


def templated(generator: Generator) -> dict[str, Rows]:
    """Each of 200 templates has its own label, so nothing can be learnt about another template."""
    templates = [(words(generator, 4), words(generator, 4), label(generator)) for _ in range(200)]
    chosen = (templates[index] for index in generator.integers(len(templates), size=ROWS))
    return {"train": [{"text": f"{start} {words(generator, 1)} {end}", "label": name} for start, end, name in chosen]}


def leaked(generator: Generator) -> dict[str, Rows]:
    """Two thirds of the given validation and test rows are training rows."""
    train = noise(generator, 400)
    return {
        "train": train,
        "validation": train[:200] + noise(generator, 100),
        "test": train[200:] + noise(generator, 100),
    }


CASES: dict[str, Callable[[Generator], dict[str, Rows]]] = {
    "noise": lambda generator: {"train": noise(generator)},
    "templated": templated,
    "leaked": leaked,
    "equal": lambda generator: {"train": with_cues(generator)},
    "real": with_shortcut,
}
PLACEBOS = ["erm", *(f"benchmarks.null_studies:{each.__name__}" for each in (Placebo, SecondPlacebo, ThirdPlacebo))]


def run_study(case: str, seed: int, is_guarded: bool) -> tuple[str, bool]:
    """Return the recommended method, and whether its gain is confirmed."""
    with tempfile.TemporaryDirectory() as folder:
        data: Keys = {"text": ["text"], "label": "label"}
        for split, rows in CASES[case](np.random.default_rng([list(CASES).index(case), seed])).items():
            data[split] = f"{folder}/{split}.jsonl"
            Path(data[split]).write_text("".join(json.dumps(row) + "\n" for row in rows))
        if not is_guarded:
            data |= {"find_families": False, "keep_shared_rows": True}
        study = {"data": data, "seed": seed, "training": TRAINING} | ({"methods": PLACEBOS} if case == "equal" else {})
        store, _ = prepare_folder(study, Path(folder, "study"))
        work_through(store)
        selection = Selection.read(store)
        run = selection.recommended()
        assert run
        return run.trial["method"], against_erm(store, selection, run.trial["method"])["confirmed"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=list(CASES), metavar="CASE", help=", ".join(CASES))
    parser.add_argument("--studies", type=int, default=40)
    parser.add_argument("--unguarded", action="store_true", help="ignore families, and keep leaked rows")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as one_layer:
        AutoModel.from_pretrained(BERT_TINY, num_hidden_layers=1).save_pretrained(one_layer)
        AutoTokenizer.from_pretrained(BERT_TINY).save_pretrained(one_layer)
        encoders = [Candidate(BERT_TINY, freeze=True), Candidate(one_layer, freeze=True)]
        with patch("jttm.study.config.defaults.candidates", lambda *_, **__: encoders):
            for case in arguments.cases:
                studies = [run_study(case, seed, not arguments.unguarded) for seed in range(arguments.studies)]
                methods, confirmed = zip(*studies, strict=True)
                print(
                    f"{case}: {sum(confirmed)} of {len(studies)} confirmed; recommended: {Counter(methods)}", flush=True
                )


if __name__ == "__main__":
    main()
