"""What some methods need of the data, beyond what every study does."""

from collections.abc import Iterable, Iterator

import numpy as np

from jttm.study.data.attributes import MISSING
from jttm.study.data.corpus import Corpus
from jttm.study.data.warnings import small_class_warnings
from jttm.trainables.errors import InputError, some
from jttm.trainables.methods import METHODS
from jttm.trainables.methods.afr import PARTS

FEW_ROWS_TO_FIT_ON = 20


def check_needs(methods: Iterable[str], corpus: Corpus, width: int, has_last_bias: bool) -> Iterator[str]:
    """Yield warnings, and raise InputError where a method cannot run."""
    for method in map(METHODS.__getitem__, methods):
        if method.name == "jtt-m":
            yield from small_class_warnings(corpus, width)
        if method.reads_training_groups:
            yield from _training_groups(method.name, corpus)
        if method.refit and not has_last_bias:
            raise InputError(
                f"{method.name} refits the last layer with a bias, which this model's lacks; set model.head to relu"
            )
        if method.validation_folds:
            yield from _validation_rows(method.name, corpus)
        elif method.refit and len(corpus.splits["train"].rows) < PARTS:
            raise InputError(f"{method.name} holds out one training row in {PARTS}, and needs at least {PARTS}")


def _training_groups(method: str, corpus: Corpus) -> Iterator[str]:
    lacks = corpus.splits["train"].grouping.kinds.where(lambda kind: MISSING in kind[1:])
    if lacks.all():
        raise InputError(f"{method} trains on groups, and no training row has a value for every attribute")
    if lacks.any():
        yield f"{method} takes the {MISSING} groups, with {lacks.sum():,} training rows, for groups like any other"


def _validation_rows(method: str, corpus: Corpus) -> Iterator[str]:
    validation = corpus.split("validation")
    sizes = validation.group_mask.sum(axis=0)
    counts = validation.group_mask[:, sizes >= validation.min_group_size].any(axis=1)
    by_class = np.bincount(validation.labels[counts], minlength=len(corpus.labels))
    if lacking := [label for label, count in zip(corpus.labels, by_class, strict=True) if count < 2]:
        raise InputError(
            f"{method} fits its last layer on validation, so each class needs two rows there, in groups that count; "
            f"these have fewer: {some(lacking)}"
        )
    if (smallest := sizes[sizes >= validation.min_group_size].min()) < FEW_ROWS_TO_FIT_ON:
        yield f"{method} fits its last layer on validation, where the smallest group has only {smallest} rows"
