"""Check, before any training, that each method can run on the study's data and model."""

from collections.abc import Iterator

import numpy as np

from jttm.analysis.report.wording import count_text
from jttm.study.data.corpus import Corpus
from jttm.trainables.data.split import MISSING, Ints
from jttm.trainables.data.stage1_rows import Stage1Rows
from jttm.trainables.errors import InputError, list_names
from jttm.trainables.methods.base import Method, StudyData, has_refit, is_built_in
from jttm.trainables.methods.hooks import compute_sample_weights, data_warnings
from jttm.trainables.parameters import Params
from jttm.trainables.pipeline.planning import method_context
from jttm.trainables.spec import ThresholdScale

MIN_ROWS_TO_FIT_ON = 20  # a smaller validation group gets a warning from a method that fits on it
GENERATED_ERROR_RATE = 0.3


def check_method(method: Method, corpus: Corpus, width: int, has_last_bias: bool) -> Iterator[str]:
    """Yield the method's warnings. Raise InputError if it cannot run."""
    if method.needs_training_groups:
        yield from _check_training_groups(method.name, corpus)
    if has_refit(method) and not has_last_bias:
        raise InputError(
            f"{method.name} refits the last layer and its bias, but this model's last layer has no bias; "
            "set model.head to relu"
        )
    if method.validation_folds and not method._fits_on_logits:  # An offset can stay 0 for a class without rows.
        yield from _check_validation_rows(method.name, corpus)
    yield from data_warnings(
        method, StudyData.of(corpus.labels, corpus.split("train"), corpus.split("validation"), width)
    )


def try_sample_weights(method: Method, params: Params, scale: ThresholdScale, corpus: Corpus) -> None:
    """Call a user's `sample_weights` on generated stage-1 outputs, so that a mistake shows before stage 1 trains."""
    if is_built_in(method):
        return
    train = corpus.split("train")
    stage1 = _generate_stage1(train.labels, len(corpus.labels))
    compute_sample_weights(method, params, method_context(method, params, scale, train, 0, lambda _: stage1))


def _generate_stage1(labels: Ints, classes: int) -> Stage1Rows:
    """Return plausible outputs, in which every class with two or more rows has both right and wrong predictions."""
    rng = np.random.default_rng(0)
    is_wrong = np.zeros(len(labels), bool)
    for label in np.unique(labels):
        rows = rng.permutation(np.flatnonzero(labels == label))
        is_wrong[rows[: int(np.ceil(GENERATED_ERROR_RATE * len(rows)))]] = True
    predicted = np.where(is_wrong, (labels + rng.integers(1, classes, len(labels))) % classes, labels)
    probability = rng.uniform(0.01, 0.49, len(labels)) + 0.5 * ~is_wrong
    distance = np.sqrt(rng.chisquare(100, len(labels)))
    return Stage1Rows(predicted, probability, distance, distance.copy())


def _check_training_groups(method: str, corpus: Corpus) -> Iterator[str]:
    lacks_attribute = corpus.splits["train"].grouping.kinds.where(lambda kind: MISSING in kind[1:])
    if lacks_attribute.all():
        raise InputError(
            f"{method} trains on groups, and no training row has a value for every attribute; "
            "add the values, or use a method that needs groups on validation only"
        )
    if lacks_attribute.any():
        rows = count_text(int(lacks_attribute.sum()), "training row")
        yield f"an attribute is missing in {rows}. {method} treats such rows as separate {MISSING} groups"


def _check_validation_rows(method: str, corpus: Corpus) -> Iterator[str]:
    validation = corpus.split("validation")
    groups = validation.groups
    is_usable = groups.mask[:, groups.counted].any(axis=1)
    class_sizes = np.bincount(validation.labels[is_usable], minlength=len(corpus.labels))
    if lacking := [label for label, size in zip(corpus.labels, class_sizes, strict=True) if size < 2]:
        raise InputError(
            f"{method} fits its last layer on validation, so each class needs two rows there, in groups of at least "
            f"min_group_size; these have fewer: {list_names(lacking)}"
        )
    if (smallest := groups.sizes[groups.counted].min()) < MIN_ROWS_TO_FIT_ON:
        rows = count_text(int(smallest), "row")
        yield f"{method} fits its last layer on validation, where the smallest group has only {rows}"
