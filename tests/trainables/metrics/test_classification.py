"""Every metric against its definition, counted row by row."""

from statistics import fmean

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from jttm.trainables.data.split import Groups, Split
from jttm.trainables.metrics.classification import classification_metrics, error_rate_gaps


def share(flags):
    return fmean(flags) if len(flags) else None


@given(st.integers(0, 999), st.integers(1, 30), st.integers(2, 4))
def test_metrics_equal_their_definitions(seed, count, classes):
    generator = np.random.default_rng(seed)
    labels = generator.integers(classes, size=count)
    probabilities = generator.dirichlet(np.ones(classes), 5)[generator.integers(5, size=count)]  # with ties
    predicted = probabilities.argmax(axis=1)
    ours = classification_metrics("abcd"[:classes], labels, predicted, probabilities)

    expected = []
    for index in range(classes):
        is_true, is_predicted, scores = labels == index, predicted == index, probabilities[:, index]
        hits = (is_true & is_predicted).sum()
        expected.append(
            {
                "rows": is_true.sum(),
                "other_rows": (~is_true).sum(),
                "precision": share(is_true[is_predicted]),
                "recall": share(is_predicted[is_true]),
                "f1": 2 * hits / (is_true.sum() + is_predicted.sum()) if is_true.any() else None,
                "false_positive_rate": share(is_predicted[~is_true]),
                "false_negative_rate": share(~is_predicted[is_true]),
                "auc": share([(a > b) + (a == b) / 2 for a in scores[is_true] for b in scores[~is_true]]),
            }
        )
        assert ours["classes"]["abcd"[index]] == pytest.approx(expected[-1])
        assert ours["confusion"][index] == [(is_true & (predicted == other)).sum() for other in range(classes)]
    for name in ("f1", "precision", "recall"):
        assert ours[f"macro_{name}"] == pytest.approx(fmean(each[name] or 0 for each in expected if each["rows"]))
    assert ours["auc"] == pytest.approx(share([each["auc"] for each in expected if each["auc"] is not None]))

    confidence = probabilities.max(axis=1)
    bins = [(low / 15 <= confidence) & (confidence < (low + 1) / 15) for low in range(15)]
    errors = [
        rows.mean() * abs(confidence[rows].mean() - (predicted == labels)[rows].mean()) for rows in bins if rows.any()
    ]
    assert ours["calibration_error"] == pytest.approx(sum(errors))


def test_a_gap_leaves_out_rates_from_too_few_rows():
    labels, predicted = np.array([0, 0, 0, 0, 1, 0, 0, 1, 0]), np.array([1, 0, 0, 0, 1, 1, 1, 0, 0])
    by_value = {value: np.array(list("xxxxxyyyz")) == value for value in "xyz"}

    def gaps(min_rows):
        return error_rate_gaps("ab", Split(labels, labels, Groups([], [], None, min_rows)), predicted, by_value)["b"]

    assert gaps(2) == {"false_positive_rate": 0.75, "false_negative_rate": None}
    assert gaps(1) == {"false_positive_rate": 1.0, "false_negative_rate": 1.0}


@given(st.integers(0, 999))
def test_a_weight_counts_as_that_many_copies_of_the_row(seed):
    generator = np.random.default_rng(seed)
    labels, weights = generator.integers(3, size=20), generator.integers(1, 4, size=20)
    probabilities = generator.dirichlet(np.ones(3), 20)
    arrays = labels, probabilities.argmax(axis=1), probabilities
    weighted = classification_metrics("abc", *arrays, weights / weights.mean())
    copied = classification_metrics("abc", *(array.repeat(weights, axis=0) for array in arrays))
    for name in ("macro_f1", "macro_precision", "auc", "calibration_error"):
        assert weighted[name] == pytest.approx(copied[name])
    for name in ("precision", "recall", "false_positive_rate", "auc"):
        assert weighted["classes"]["b"][name] == pytest.approx(copied["classes"]["b"][name])


@given(st.integers(0, 999))
def test_weighted_metrics_equal_scikit_learns(seed):
    from sklearn.metrics import precision_recall_fscore_support, roc_auc_score

    generator = np.random.default_rng(seed)
    labels, weights = np.arange(30) % 3, generator.uniform(0.1, 3, 30)
    probabilities = generator.dirichlet(np.ones(3), 8)[generator.integers(8, size=30)]
    predicted = probabilities.argmax(axis=1)
    ours = classification_metrics("abc", labels, predicted, probabilities, weights)
    options = {"sample_weight": weights, "average": "macro"}
    expected = precision_recall_fscore_support(labels, predicted, zero_division=0, **options)[:3]
    assert [ours[f"macro_{name}"] for name in ("precision", "recall", "f1")] == pytest.approx(expected)
    assert ours["auc"] == pytest.approx(roc_auc_score(labels, probabilities, multi_class="ovr", **options))
