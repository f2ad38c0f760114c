"""Fitting a temperature and offsets at the training mix."""

from collections import Counter

import numpy as np
import pytest
from scipy.special import softmax
from sklearn.linear_model import LogisticRegression

from jttm.analysis.calibration import calibrate, decision_factors, fit_calibration, training_mix_weights
from jttm.trainables.data.split import GroupKey, Groups, Split

LABELS = list("abcdef")


def split_of(labels, values=None, weights=None):
    """`values` has a string for each row, whose letters are the row's values of one attribute."""
    of_rows = [
        {GroupKey(LABELS[label], ())} if values is None else {GroupKey(LABELS[label], (each,)) for each in values[row]}
        for row, label in enumerate(labels)
    ]
    keys = sorted(set().union(*of_rows))
    mask = np.array([[key in of_row for key in keys] for of_row in of_rows])
    return Split(np.arange(len(labels)), np.array(labels), Groups(keys, list(map(str, keys)), mask, 1), weights)


def with_counts(*counts):
    return split_of(np.repeat(np.arange(len(counts)), counts))


def evidence(labels, classes, rng, distance=1.5):
    """Return exact log likelihoods, which are the logits of an ideal model that treats all classes alike."""
    return distance * (distance * np.eye(classes)[labels] + rng.normal(size=(len(labels), classes)))


def test_the_weights_give_each_group_its_share_of_training():
    train = split_of([0] * 8 + [1] * 2, "xxxxxxyyxy")
    validation = split_of([0, 0, 0, 1, 1], "xxyxy", weights=np.array([3.0, 1, 5, 1, 9]))
    assert training_mix_weights(train, validation, 2) == pytest.approx([0.45, 0.15, 0.2, 0.1, 0.1])
    assert validation.weights.tolist() == [3, 1, 5, 1, 9]


def test_without_the_attribute_in_training_the_weights_match_its_classes():
    train = split_of([0, 0, 1], weights=np.array([4.0, 4, 2]))
    validation = split_of([0, 0, 1, 1], "xyxy", weights=np.array([3.0, 1, 1, 1]))
    assert training_mix_weights(train, validation, 2) == pytest.approx([0.6, 0.2, 0.1, 0.1])


def test_overlapping_groups_of_the_same_mix_keep_equal_weights():
    split = split_of([0, 0, 0, 0, 1, 1, 1], ["x", "xy", "y", "", "xy", "x", "x"])
    assert training_mix_weights(split, split, 2) == pytest.approx([1 / 7] * 7)


def test_two_classes_get_the_fit_of_a_weighted_logistic_regression():
    rng = np.random.default_rng(0)
    train = split_of([0] * 90 + [1] * 10, "x" * 80 + "y" * 10 + "x" * 2 + "y" * 8)
    labels, values = rng.integers(2, size=8000), rng.choice(["x", "y"], 8000)
    logits = 2 * evidence(labels, 2, rng) + np.outer(values == "y", [0, 2])
    cells = list(zip(labels.tolist(), values.tolist(), strict=True))
    wanted, counts = {(0, "x"): 80, (0, "y"): 10, (1, "x"): 2, (1, "y"): 8}, Counter(cells)
    regression = LogisticRegression(C=1e9, tol=1e-9)
    regression.fit(np.diff(logits), labels, [wanted[cell] / counts[cell] for cell in cells])

    fitted = fit_calibration(LABELS[:2], train, split_of(labels, values), softmax(logits, axis=1))
    assert 1 / fitted["temperature"] == pytest.approx(regression.coef_.item(), rel=0.01)
    assert fitted["offsets"] == pytest.approx({"a": 0, "b": regression.intercept_.item()}, rel=0.01)


def test_a_balanced_model_gets_the_logs_of_the_training_shares():
    validation = with_counts(4000, 4000, 4000)
    outputs = softmax(0.2 * evidence(validation.labels, 3, np.random.default_rng(0)), axis=1)
    fitted = fit_calibration(LABELS[:3], with_counts(5, 80, 15), validation, outputs)
    assert fitted["temperature"] == pytest.approx(0.2, rel=0.05)
    assert decision_factors(fitted) == pytest.approx({"a": 16, "b": 1, "c": 80 / 15}, rel=0.1)


@pytest.mark.parametrize("seed", range(40))
def test_any_model_gets_the_training_shares_and_keeps_its_decision(seed):
    rng = np.random.default_rng(seed)
    classes = rng.integers(2, 7)
    names = LABELS[:classes]
    train = with_counts(*1 + rng.multinomial(3000, rng.dirichlet(np.ones(classes))))
    validation = with_counts(*rng.integers(150, 400, classes))
    distance, scale, bias = rng.uniform(0, 3), np.exp(rng.uniform(-2, 1)), rng.normal(0, 2, classes)

    def outputs(split):
        return softmax(scale * evidence(split.labels, classes, rng, distance) + bias, axis=1).astype(np.float32)

    fitted = fit_calibration(names, train, validation, outputs(validation))
    unseen = outputs(train)
    probabilities = calibrate(fitted, names, unseen)
    assert probabilities.mean(axis=0) == pytest.approx(np.bincount(train.labels) / len(train), abs=0.05)
    factors = list(decision_factors(fitted).values())
    assert ((probabilities * factors).argmax(axis=1) == unseen.argmax(axis=1)).all()


@pytest.mark.parametrize("right", [1, 0.9, 0.5, 0])
@pytest.mark.parametrize("rows", [1, 500])
def test_tiny_separable_and_useless_splits_give_finite_values_near_the_shares(rows, right):
    validation = with_counts(rows, rows)
    outputs = np.array([[right, 1 - right], [1 - right, right]], np.float32)
    fitted = fit_calibration(LABELS[:2], with_counts(90, 10), validation, outputs[validation.labels])
    assert np.isfinite([fitted["temperature"], *fitted["offsets"].values()]).all()
    tolerance = 0.2 if rows == 1 else 0.02
    assert [0.9, 0.1] @ calibrate(fitted, LABELS[:2], outputs)[:, 1] == pytest.approx(0.1, abs=tolerance)


@pytest.mark.parametrize("is_balanced", [True, False])
@pytest.mark.parametrize("distance", [0.5, 1.5, 3])
@pytest.mark.parametrize("rows", [0, 1])
def test_a_class_with_few_or_no_validation_rows_gets_about_its_share(rows, distance, is_balanced):
    rng = np.random.default_rng(0)
    train, validation = with_counts(3000, 1850, 150), with_counts(200, 200, rows)
    bias = 0 if is_balanced else np.log([0.6, 0.37, 0.03])
    seen, unseen = (softmax(evidence(each.labels, 3, rng, distance) + bias, axis=1) for each in (validation, train))
    fitted = fit_calibration(LABELS[:3], train, validation, seen)
    assert 0.01 < calibrate(fitted, LABELS[:3], unseen)[:, 2].mean() < 0.07
