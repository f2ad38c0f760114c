"""Each method's own rule, on a case small enough to work out. JTT's and JTT-m's are in test_pipeline.py."""

import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import LogisticRegression

from jttm.trainables.data.stage1_rows import Stage1Rows
from jttm.trainables.methods import afr, dfr, group_refit
from jttm.trainables.methods.base import LossBatch, MethodContext, SampleWeights
from jttm.trainables.methods.builtin import METHODS
from jttm.trainables.methods.hooks import refit
from jttm.trainables.methods.last_layer import (
    Embedded,
    LastLayer,
    cross_fitted_logits,
    logistic_regression,
)
from tests.support.refit_baseline import DFRBaseline, GroupRefitBaseline


def members(groups):
    return np.eye(max(groups) + 1, dtype=bool)[groups]


def weigh(name, labels, params=None, seed=0, group_mask=None, stage1=None):
    context = MethodContext(np.array(labels), lambda epoch: stage1, "distance", seed, group_mask)
    result = METHODS[name].sample_weights(params or {}, context)
    return result if isinstance(result, SampleWeights) else SampleWeights(result)


def test_rwg_gives_each_group_an_equal_share_of_the_epoch():
    assert weigh("rwg", [0] * 6, group_mask=members([0, 0, 0, 1, 1, 2])).weights == pytest.approx(
        [2 / 3] * 3 + [1, 1, 2]
    )
    overlapping = np.array([[1, 0], [1, 0], [1, 1]], bool)
    assert weigh("rwg", [0] * 3, group_mask=overlapping).weights == pytest.approx([0.5, 0.5, 2])


def test_group_dro_multiplies_each_groups_weight_by_the_exponential_of_its_loss():
    sample_weights = weigh("group-dro", [0] * 4, {"dro_step": 0.5}, group_mask=members([0, 0, 1, 2]))
    assert sample_weights.weights == pytest.approx([2 / 3, 2 / 3, 4 / 3, 4 / 3])
    losses, state = torch.tensor([1.0, 3.0, 4.0], requires_grad=True), torch.zeros(3)
    in_batch = torch.tensor(members([0, 0, 1, 2])[:3]).float()  # mean losses of 2 and 4, and no third group
    for step in (1, 2):
        weights = np.array([math.e, math.e**2, 1]) ** step
        weights /= weights.sum()
        loss = METHODS["group-dro"].loss({"dro_step": 0.5}, LossBatch(None, None, losses, None, in_batch, state))
        assert loss.item() == pytest.approx(2 * weights[0] + 4 * weights[1])
    assert torch.autograd.grad(loss, losses)[0].tolist() == pytest.approx([weights[0] / 2, weights[0] / 2, weights[1]])


def test_jtt_random_leaves_out_as_many_errors_of_each_class_as_jtt_m():
    labels, predicted = np.array([0] * 5 + [1] * 4), np.array([1, 1, 1, 1, 0, 0, 0, 0, 1])
    distance = np.array([9.0, 9, 1, 1, 9, 9, 1, 1, 9])
    stage1, params = Stage1Rows(predicted, distance, distance, distance), {"erm_epochs": 1, "upweight": 3}
    draws = [
        weigh("jtt-random", labels, params | {"mahalanobis_threshold": 5}, seed, None, stage1) for seed in range(300)
    ]
    for own in draws:
        assert (sorted(own.weights[:4]), sorted(own.weights[5:8])) == ([1, 1, 3, 3], [1, 3, 3])
    shares = np.mean([own.outliers for own in draws], axis=0)
    assert shares == pytest.approx([1 / 2] * 4 + [0] + [1 / 3] * 3 + [0], abs=0.08)


def test_afr_holds_out_a_fifth_of_each_class_and_weighs_it_by_doubt():
    weights = weigh("afr", [0] * 10 + [1] * 5).weights
    assert (weights[:10].sum(), weights[10:].sum(), set(weights)) == (8, 4, {0, 1})
    # The old layer gives the rows' labels 3/4, 1/2 and 1/4.
    rows = Embedded(np.log([[3.0], [1], [3]]), np.array([0, 0, 1]), np.zeros((3, 0), bool))
    old = LastLayer(np.array([[1.0], [0]]), np.zeros(2))
    expected = np.exp([-3, -2, -1]) / [2, 2, 1]
    assert afr.row_weights(rows, old, 4) == pytest.approx(expected / expected.sum())
    held = METHODS["afr"].refit_last_layer({"afr_gamma": 4, "afr_penalty": 1e4}, rows, old, None)
    assert held.weight == pytest.approx(old.weight, abs=1e-3)


def shortcut_rows(sizes, seed=0):
    """Unit 0 tells the label noisily, and unit 1 an attribute that goes with the label in the large groups."""
    groups = np.repeat(np.arange(4), sizes)
    labels, attribute = groups // 2, groups % 2
    noise = np.random.default_rng(seed).normal(size=(len(groups), 2)) * [0.5, 0.1]
    return Embedded(np.column_stack([labels, 50 + 10 * attribute]) + noise, labels, members(groups))


def group_accuracies(layer, rows):
    is_right = layer.logits(rows.embeddings).argmax(axis=1) == rows.labels
    return np.array([is_right[group].mean() for group in rows.group_mask.T])


def test_dfr_fits_on_balanced_samples_and_so_drops_the_shortcut():
    rows, generator = shortcut_rows([400, 30, 40, 400]), np.random.default_rng(0)
    sample = dfr.balanced_subsample(rows, generator)
    assert rows.group_mask[sample].sum(axis=0).tolist() == [30] * 4 and len(set(sample)) == 120
    layer = METHODS["dfr"].refit_last_layer({"dfr_c": 0.1}, rows, LastLayer.zeros(2, 2), generator)
    assert layer.weight[:, 1].tolist() == [0, 0]  # as only an L1 penalty leaves it
    assert group_accuracies(layer, shortcut_rows([2000] * 4, seed=1)) == pytest.approx([0.84] * 4, abs=0.07)


def test_group_refit_moves_the_boundary_until_the_groups_score_alike():
    """Class 0 lies at 0 and at 2, class 1 at 3. The worst group is best with the boundary at 2.5: 69%."""
    groups = np.repeat(np.arange(3), 3000)
    points = np.array([0.0, 2, 3])[groups] + np.random.default_rng(0).normal(size=len(groups))
    rows = Embedded(points[:, None], groups // 2, members(groups))
    layer = METHODS["group-refit"].refit_last_layer({"refit_penalty": 0.01}, rows, LastLayer.zeros(2, 1), None)
    assert -np.diff(layer.bias)[0] / np.diff(layer.weight[:, 0])[0] == pytest.approx(2.5, abs=0.04)
    assert group_accuracies(layer, rows).min() == pytest.approx(0.69, abs=0.02)
    assert METHODS["group-refit"]._epoch_multiplier({"epoch_multiplier": 2}) == 2


def test_the_group_refits_second_round_leans_on_the_groups_that_the_first_got_wrong():
    rows = shortcut_rows([60, 20, 10, 40])

    def by_scikit_learn(shares):
        weights = rows.group_mask @ (shares / shares.sum() / rows.group_mask.sum(axis=0))
        # With two classes it fits the difference of our two rows of weights, which halves the penalty.
        return LogisticRegression(C=1 / 0.1, tol=1e-9, max_iter=9999).fit(units, rows.labels, weights)

    units = (rows.embeddings - rows.embeddings.mean(axis=0)) / rows.embeddings.std(axis=0)
    right = by_scikit_learn(np.ones(4)).predict(units) == rows.labels
    second = by_scikit_learn(np.exp(-1.5 * np.array([right[group].mean() for group in rows.group_mask.T])))
    [ours] = group_refit.equalise(rows, [np.ones(len(units), bool)], 2, penalty=0.1, rounds=2)
    assert np.diff(ours.logits(rows.embeddings)).ravel() == pytest.approx(second.decision_function(units), abs=0.01)


@pytest.mark.parametrize(("name", "baseline"), [("group-refit", GroupRefitBaseline()), ("dfr", DFRBaseline())])
def test_a_refit_of_arrays_alone_equals_that_of_scipy_and_scikit_learn(name, baseline):
    rows = shortcut_rows([400, 60, 80, 400])
    params = {"refit_penalty": 0.05, "dfr_c": 1.0}
    ours, wanted = (refit(rows, method, params).logits(rows.embeddings) for method in (METHODS[name], baseline))
    assert np.linalg.norm(ours - wanted) < 0.02 * np.linalg.norm(wanted)


def test_the_anchored_regression_is_a_minimum_by_autograd():
    generator = np.random.default_rng(0)
    points, labels, weights = generator.normal(size=(30, 4)), np.arange(30) % 3, generator.dirichlet(np.ones(30))
    anchor = LastLayer(generator.normal(size=(3, 4)), generator.normal(size=3))
    layer = logistic_regression(points, labels, weights, 0.05, anchor)
    weight, bias = (torch.tensor(own, requires_grad=True) for own in (layer.weight, layer.bias))
    losses = torch.nn.functional.cross_entropy(
        torch.tensor(points) @ weight.T + bias, torch.tensor(labels), reduction="none"
    )
    distance = (weight - torch.tensor(anchor.weight)).square().sum() + (bias - torch.tensor(anchor.bias)).square().sum()
    gradients = torch.autograd.grad(losses @ torch.tensor(weights) + 0.05 * distance, (weight, bias))
    assert max(own.abs().max() for own in gradients) < 1e-4 < distance


@given(st.lists(st.integers(0, 3), min_size=2, max_size=30), st.integers(2, 5))
def test_cross_fitting_scores_each_row_by_a_layer_that_never_saw_it(groups, folds):
    count = len(groups)
    rows = Embedded(np.eye(count), np.array(groups) // 2, members(groups))

    def remember(fitted):
        assert (fitted.group_mask.sum(axis=0) >= 1).all() and len(fitted.labels) >= count - math.ceil(count / folds)
        return LastLayer(np.stack([fitted.embeddings.sum(axis=0), np.arange(count)]), np.zeros(2))

    logits = cross_fitted_logits(
        rows, folds, np.random.default_rng(0), lambda parts: map(remember, map(rows.take, parts))
    )
    assert logits.tolist() == [[0, row] for row in range(count)]
