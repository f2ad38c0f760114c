"""What is odd about a corpus, yet no reason to refuse it."""

from collections.abc import Iterator, Mapping

import numpy as np

from jttm.study.data.attributes import MISSING
from jttm.study.data.categories import look_alike
from jttm.study.data.corpus import Corpus, CorpusSplit
from jttm.study.data.findings import conflicts, shared_rows
from jttm.study.data.texts import text_keys
from jttm.trainables.errors import some

SMALL_GROUP = 30
NOTABLY_CUT = 0.25


def corpus_warnings(corpus: Corpus) -> Iterator[str]:
    """The gravest first."""
    yield from _overlaps(corpus)
    yield from corpus.warnings
    validation = corpus.splits["validation"].summary["groups"]
    if alike := look_alike(corpus.labels) or look_alike(list(validation)):
        yield f"these names look alike, but count as different: {some(alike)}"
    for name, part in corpus.splits.items():
        yield from (f"{name}: {warning}" for warning in _of_texts(part))
        if name != "train":
            yield from (f"{name}: {warning}" for warning in _of_groups(part, corpus.min_group_size))
    if small := _between(validation, corpus.min_group_size, SMALL_GROUP):
        yield f"validation: groups of under {SMALL_GROUP} rows make the search's score noisy: {some(small)}"


def _overlaps(corpus: Corpus) -> Iterator[str]:
    for shared in sorted(shared_rows(corpus), key=lambda shared: shared["with"] == "train"):
        later, earlier, count = shared["split"], shared["with"], shared["rows"]
        use = "chosen" if earlier == "validation" else "trained"
        if count == (size := len(corpus.splits[later].rows)):
            relation = "AND {} ARE THE SAME ROWS" if size == len(corpus.splits[earlier].rows) else "HOLDS EVERY {} ROW"
            yield (
                f"{earlier.upper()} {relation.format(later.upper())}: models are scored on the rows on which they "
                f"were {use}, so {later} scores read high and no verdict can be trusted"
            )
        elif count:
            yield f"{later}: rows whose texts are in {earlier} too, and so may score high: {count:,} of {size:,}"


def _of_texts(part: CorpusSplit) -> Iterator[str]:
    rows = part.rows
    if (found := conflicts(rows))["rows"]:
        example = " and ".join(map(rows.places.briefly, found["example"]))
        yield f"rows that are duplicates with conflicting labels: {found['rows']:,}, such as {example}"
    if empty := int((rows.keys == text_keys([[""]] * len(rows.texts))).sum()):
        yield f"rows without any text: {empty:,}"


def _of_groups(part: CorpusSplit, min_group_size: int) -> Iterator[str]:
    groups = part.summary["groups"]
    if empty := [group for group, size in groups.items() if not size]:
        yield f"groups without rows are left out of the worst group: {some(empty)}"
    if tiny := _between(groups, 1, min_group_size):
        yield f"groups below min_group_size are reported, but left out of the worst group: {some(tiny)}"
    if lacking := int(np.sum(part.grouping.kinds.where(lambda kind: MISSING in kind[1:]))):
        yield f"rows that lack an attribute's value are in {MISSING} groups: {lacking:,}"


def _between(groups: Mapping[str, int], least: int, below: int) -> list[str]:
    return [f"{group} ({size})" for group, size in groups.items() if least <= size < below]


def small_class_warnings(corpus: Corpus, width: int) -> Iterator[str]:
    sizes = corpus.splits["train"].rows.parts[0].counts()
    if small := _between({label: sizes[label] for label in corpus.labels}, 0, width + 2):
        yield (
            f"train: in a class with no more rows than the model's {width} dimensions all rows are equally far "
            f"from the mean, so jtt-m cannot tell outliers there: {some(small)}"
        )


def length_warnings(shares_cut: Mapping[str, float], max_length: int) -> Iterator[str]:
    if cut := [f"{share:.0%} of {name}" for name, share in shares_cut.items() if share >= NOTABLY_CUT]:
        yield f"model.max_length cuts about {', '.join(cut)} at {max_length} tokens"
