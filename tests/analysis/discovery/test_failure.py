"""The tests of a model's held-out results, with rows that come in families."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from sklearn.metrics import roc_auc_score

from jttm.analysis.discovery.association import design_effects, one_sided_p
from jttm.analysis.discovery.failure import _lead, is_evidence, rule_failures
from jttm.analysis.discovery.out_of_fold import out_of_fold
from jttm.analysis.discovery.reliance import CandidateSlices, find_reliance


@given(st.integers(0, 999))
def test_copies_of_a_row_count_as_that_row(seed):
    generator = np.random.default_rng(seed)
    feature, outcome = generator.random((2, 30)) < 0.4
    strata = generator.integers(2, size=30)
    copies = np.repeat(np.arange(30), generator.integers(1, 9, size=30))
    expected = one_sided_p(feature, outcome, strata)
    assert one_sided_p(feature[copies], outcome[copies], strata[copies], 3 * copies) == pytest.approx(expected)


@pytest.mark.parametrize(("spread", "offset"), [(0, 0), (1, 0), (4, 0), (2, 3), (2, -3)])
def test_p_keeps_its_level_however_alike_a_familys_rows_are(spread, offset):
    generator = np.random.default_rng(0)
    p_values = []
    for _ in range(300):
        families = np.repeat(np.arange(30), generator.integers(1, 25, size=30))
        logits = spread * generator.normal(size=(2, 30))[:, families] + [[-1], [offset]]
        feature, outcome = generator.logistic(size=logits.shape) < logits
        p_values.append(one_sided_p(feature, outcome, np.zeros(len(families), int), families))
    assert np.mean(np.array(p_values) < 0.05) <= 0.07


def test_design_effects_are_the_ratio_of_the_squared_sums():
    generator = np.random.default_rng(0)
    clusters = generator.integers(20, size=200)
    features = generator.random((200, 6)) < generator.random((20, 6))[clusters] ** 3
    centred = features - features.mean(axis=0)
    expected = sum(centred[clusters == each].sum(axis=0) ** 2 for each in range(20)) / (centred**2).sum(axis=0)
    assert design_effects(sparse.csc_array(features, dtype=float), clusters) == pytest.approx(expected)


def test_a_failure_needs_a_gap_within_labels_and_several_families():
    generator = np.random.default_rng(0)
    labels = np.repeat([0, 1], 1000)
    harmful, harmless = generator.random((2, 2000)) < np.where(labels, 0.08, 0.04)
    one_family = np.arange(2000) < 40
    # Label 0 is hard with or without a rule, which is no failure against a rule that points to label 1.
    is_correct = (generator.random(2000) < np.where(labels, 0.95, 0.6)) & ~(harmful & (labels == 0)) & ~one_family
    rules = [(harmful, 1), (harmless, 1), (one_family, 1)]
    assert [each.is_real for each in rule_failures(rules, labels, is_correct)] == [True, False, True]
    failures = rule_failures(rules, labels, is_correct, np.where(one_family, 0, np.arange(2000)))
    assert [each.is_real for each in failures] == [True, False, False]
    assert failures[0].gap.others == pytest.approx(is_correct[~harmful & (labels == 0)].mean())


@pytest.mark.parametrize(
    ("with_rule", "without", "expected"),
    [(1, 1, [False, False]), (0, 2, [True, True]), (0.4, 2, [True, True]), (0, 0, [True, False])],
)
def test_evidence_leaves_little_else_that_tells_the_label(with_rule, without, expected):
    generator = np.random.default_rng(0)
    has_label = np.arange(4000) % 2 == 0
    has_rule = generator.random(4000) < np.where(has_label, 0.6, 0.1)
    scores = 3 * has_rule + np.where(has_rule, with_rule, without) * has_label + generator.normal(size=4000)
    assert [is_evidence(has_rule, has_label, scores, is_pair=is_pair) for is_pair in (False, True)] == expected
    assert _lead(scores, has_label, np.arange(4000)).value == pytest.approx(roc_auc_score(has_label, scores) - 0.5)


def test_no_row_is_predicted_by_a_model_that_saw_its_family_or_a_validation_row():
    families = np.arange(90) % 20

    def fit(rows, labels, classes, new_rows):
        assert rows.max() < 60 and not set(families[rows]) & set(families[new_rows])
        return np.column_stack([new_rows, new_rows])

    assert out_of_fold(fit, np.arange(90), np.arange(90) % 2, 2, families, 60)[:, 0].tolist() == list(range(90))


def test_reliance_uses_the_weights_and_the_families():
    generator = np.random.default_rng(0)
    labels, weights = np.zeros(600, int), generator.random(600) + 0.1
    has_rule, topics = np.arange(600) < 100, (np.arange(600) >= 570).astype(int)
    is_correct = (generator.random(600) < np.where(has_rule, 0.4, 0.9)) & (topics == 0)
    rule = {"name": "w", "attribute": {}, "label": "b", "doubt": None}
    arguments = (CandidateSlices([rule], [has_rule], [["x"], ["y"]], topics), ["a", "b"], labels, is_correct, {})
    assert [each["words"] for each in find_reliance(*arguments)["slices"]] == [["y"]]
    found = find_reliance(*arguments, weights, np.arange(600).clip(max=570))
    expected = [np.average(is_correct[rows], weights=weights[rows]) for rows in (has_rule, ~has_rule)]
    assert [found["rules"][0][key] for key in ("accuracy", "others")] == pytest.approx(expected)
    assert found["slices"] == []
