"""What is odd about a corpus, yet no reason to refuse it."""

from collections.abc import Iterator, Sequence

import numpy as np

from jttm.study.data.attributes import MISSING
from jttm.study.data.corpus import Corpus
from jttm.study.data.values import look_alike

SMALL_GROUP = 30


def corpus_warnings(corpus: Corpus) -> Iterator[str]:
    if alike := look_alike(corpus.labels) or look_alike(list(corpus.splits["validation"].summary["groups"])):
        yield f"these names look alike, but count as different: {_some(alike)}"
    for name, part in corpus.splits.items():
        summary = part.summary
        if summary["dropped"]:
            yield f"{name}: rows without a label were dropped: {summary['dropped']:,} (see data.unlabelled)"
        if name == "train":
            continue
        groups = summary["groups"]
        if empty := [group for group, size in groups.items() if not size]:
            yield f"{name}: groups without rows are left out of the worst group: {_some(empty)}"
        if lacking := sum(size for group, size in groups.items() if MISSING in group.split("/")):
            yield f"{name}: rows that lack an attribute's value are in {MISSING} groups: {lacking:,}"
    validation = corpus.splits["validation"].summary
    if small := [f"{group} ({size})" for group, size in validation["groups"].items() if 0 < size < SMALL_GROUP]:
        yield f"validation: groups of under {SMALL_GROUP} rows make the search's score noisy: {_some(small)}"
    for name, part in corpus.splits.items():
        if name != "validation" and part.summary["fingerprint"] == validation["fingerprint"]:
            yield f"validation and {name} are the same rows"


def small_class_warnings(corpus: Corpus, width: int) -> Iterator[str]:
    sizes = np.bincount(corpus.splits["train"].split.labels)
    if small := [f"{label} ({size})" for label, size in zip(corpus.labels, sizes, strict=True) if size <= width + 1]:
        yield (
            f"train: in a class with no more rows than the model's {width} dimensions all rows are equally far "
            f"from the mean, so jtt-m cannot tell outliers there: {_some(small)}"
        )


def _some(names: Sequence[str], most: int = 6) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if len(names) > most else "")
