"""The scoreboard's data sets, their groups and their TF-IDF yardstick, all independent of jttm's own code."""

import csv
import json
import os
import string
import sys
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from threadpoolctl import threadpool_limits

NEGATIONS = (
    "nobody no never nothing not yet refuse refused refuses fail failed fails only incapable unable neither none"
)
_NO_PUNCTUATION = str.maketrans("", "", string.punctuation)

Record = dict[str, Any]
Values = Callable[[Record], list[str]]


@dataclass(frozen=True)
class PublicSet:
    name: str
    suffix: str
    text: list[str]
    label: str = "label"
    values: Values = lambda row: [""]  # a row is in one group for each value, with its class
    min_group_size: int = 1
    has_spaces: bool = True
    has_training_groups: bool = True

    def file(self, split: str) -> Path:
        name = f"{self.name}/{split}.{self.suffix}"
        path = Path(os.environ.get("JTTM_DATA", ""), name).absolute()
        if not path.exists():
            sys.exit(f"JTTM_DATA must name a folder with {name}; see docs/results.md")
        return path


def _has_word(column: str, words: str) -> Values:
    wanted = set(words.split())
    return lambda row: ["with" if wanted & set(row[column].lower().translate(_NO_PUNCTUATION).split()) else "without"]


SETS = {
    public.name: public
    for public in [
        PublicSet("banking77", "csv", ["text"], "category"),
        PublicSet("davidson", "csv", ["tweet"]),
        PublicSet("cebab", "csv", ["review"], "sentiment", _has_word("review", "not probably")),
        PublicSet("cold", "csv", ["text"], values=lambda row: [row["topic"]], has_spaces=False),
        PublicSet(
            "hatexplain",
            "jsonl",
            ["text"],
            values=lambda row: row["targets"],
            min_group_size=20,
            has_training_groups=False,
        ),
        PublicSet("fever-small", "jsonl", ["claim", "evidence"], values=_has_word("claim", NEGATIONS)),
        PublicSet("multinli-small", "jsonl", ["premise", "hypothesis"], values=_has_word("hypothesis", NEGATIONS)),
    ]
}


def read_records(path: Path) -> list[Record]:
    with path.open(encoding="utf-8", newline="") as lines:
        return list(csv.DictReader(lines) if path.suffix == ".csv" else map(json.loads, lines))


def scores(public: PublicSet, test: Sequence[Record], predicted: Sequence[str]) -> dict[str, Any]:
    """Return the average accuracy, and the name and accuracy of the worst group."""
    correct = [row[public.label] == label for row, label in zip(test, predicted, strict=True)]
    groups = defaultdict(list)
    for row, is_correct in zip(test, correct, strict=True):
        for value in public.values(row):
            groups[f"{row[public.label]} {value}".strip()].append(is_correct)
    worst, name = min((np.mean(rows), name) for name, rows in groups.items() if len(rows) >= public.min_group_size)
    return {"average": float(np.mean(correct)), "worst_group": float(worst), "worst_group_name": name}


def tf_idf_predictions(public: PublicSet, train: Sequence[Record], test: Sequence[Record]) -> list[str]:
    """Fit class-balanced logistic regression on words and word pairs, or on characters and their pairs."""
    fitted, scored = [], []
    for column in public.text:
        analyzer = "word" if public.has_spaces else "char"
        vectorizer = TfidfVectorizer(analyzer=analyzer, ngram_range=(1, 2), min_df=2, sublinear_tf=True)
        fitted.append(vectorizer.fit_transform(row[column] for row in train))
        scored.append(vectorizer.transform(row[column] for row in test))
    with threadpool_limits(1):
        model = LogisticRegression(class_weight="balanced", max_iter=1000)
        model.fit(sparse.hstack(fitted), [row[public.label] for row in train])
    return list(map(str, model.predict(sparse.hstack(scored))))


def probability_gaps(
    public: PublicSet, train: Sequence[Record], test: Sequence[Record], predicted: Sequence[Record]
) -> dict[str, float]:
    """Return the largest gap between a class's mean probability and its share.

    `training_mix` weights the test rows to the groups' shares of the training file, as some test files are balanced.
    """

    def group(row: Record) -> tuple[str, ...]:
        return row[public.label], *(public.values(row) if public.has_training_groups else ())

    labels = [row[public.label] for row in test]
    names = sorted({row[public.label] for row in train})
    in_train, in_test = Counter(map(group, train)), Counter(map(group, test))
    probabilities = np.array([[row[f"probability_{name}"] for name in names] for row in predicted])
    errors = probabilities - (np.array(labels)[:, None] == np.array(names))
    mixes = {"test": None, "training_mix": [in_train[group(row)] / in_test[group(row)] for row in test]}
    return {mix: float(np.abs(np.average(errors, axis=0, weights=weights)).max()) for mix, weights in mixes.items()}
