import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import mahalanobis as scipy_mahalanobis
from scipy.stats import chi2
from sklearn.covariance import EmpiricalCovariance, ledoit_wolf

from jttm.trainables.data.stage1_rows import Stage1Rows
from jttm.trainables.methods import distances
from jttm.trainables.methods.distances import mahalanobis
from jttm.trainables.methods.outliers import is_outlier


def by_the_formula(embeddings, labels):
    result = np.empty(len(labels))
    for row, (point, label) in enumerate(zip(embeddings.astype(float), labels, strict=True)):
        in_class = embeddings[labels == label].astype(float)
        is_small = 2 < len(in_class) <= len(point) + 1
        covariance = ledoit_wolf(in_class)[0] if is_small else np.atleast_2d(np.cov(in_class.T, bias=True))
        inverse = np.linalg.pinv(covariance, rcond=1e-11)
        result[row] = scipy_mahalanobis(point, in_class.mean(axis=0), inverse)
    return result


def rows_at(distance, paper_distance=None):
    return Stage1Rows(None, None, np.asarray(distance, float), paper_distance)


@given(seed=st.integers(0, 10**6), rows=st.integers(1, 60), width=st.integers(1, 12), dead=st.integers(0, 3))
def test_distances_equal_the_formula_for_any_shape(seed, rows, width, dead):
    generator = np.random.default_rng(seed)
    embeddings = generator.normal(2, 3, (rows, width)).astype(np.float32)
    embeddings[:, :dead] = 0  # ReLU units that never fire
    labels = generator.integers(0, 3, rows)
    np.testing.assert_allclose(mahalanobis(embeddings, labels)[0], by_the_formula(embeddings, labels), atol=1e-5)


def test_both_distances_equal_scikit_learn_on_a_singular_covariance(monkeypatch):
    monkeypatch.setattr(distances, "ROWS_PER_BLOCK", 37)
    generator = np.random.default_rng(0)
    embeddings = np.maximum(generator.normal(0.5, 1, (500, 20)), 0).astype(np.float32)
    embeddings[:, 0], embeddings[:, 1] = 0, embeddings[:, 2]
    labels = generator.integers(0, 2, 500)
    distance, paper_distance = mahalanobis(embeddings, labels)
    for label in (0, 1):
        in_class = embeddings[labels == label].astype(float)
        fitted = EmpiricalCovariance().fit(in_class)
        assert np.linalg.matrix_rank(fitted.covariance_) == 18
        np.testing.assert_allclose(distance[labels == label] ** 2, fitted.mahalanobis(in_class), rtol=1e-8)
        twice_centred = fitted.mahalanobis(in_class - in_class.mean(axis=0))
        np.testing.assert_allclose(paper_distance[labels == label] ** 2, twice_centred, rtol=1e-8)


def test_a_class_with_fewer_rows_than_dimensions_has_an_outlier_but_not_by_the_authors_rule():
    generator = np.random.default_rng(0)
    embeddings = generator.normal(size=(40, 3)) @ generator.normal(size=(3, 128)) + generator.normal(0, 0.1, (40, 128))
    embeddings[7] += generator.normal(0, 0.5, 128)  # It leaves the three directions that the class varies in.
    embeddings = (embeddings - embeddings.mean(axis=0)).astype(np.float32)
    distance, paper_distance = mahalanobis(embeddings, np.zeros(40, int))
    assert distance.argmax() == 7 != np.linalg.norm(embeddings, axis=1).argmax()
    np.testing.assert_allclose(paper_distance, np.sqrt(39), rtol=1e-4)


def test_a_class_of_two_rows_has_no_outlier_by_rounding():
    embeddings = np.tanh(np.random.default_rng(0).normal(size=(40, 128))).astype(np.float32)
    labels = np.arange(40) // 2
    distance, _ = mahalanobis(embeddings, labels)
    np.testing.assert_allclose(distance, 1, rtol=1e-7)
    assert not is_outlier(rows_at(distance), labels, 0.5, "quantile").any()


def test_a_quantile_is_taken_within_each_class():
    labels = np.repeat([0, 1], 10)
    flags = is_outlier(rows_at([*range(1, 11), *range(101, 111)]), labels, 0.8, "quantile")
    assert np.flatnonzero(flags).tolist() == [8, 9, 18, 19]


@given(seed=st.integers(0, 10**6), percent=st.integers(0, 100))
def test_an_error_share_leaves_out_that_share_of_each_classs_errors_the_farthest_first(seed, percent):
    generator = np.random.default_rng(seed)
    labels, predicted = generator.integers(0, 3, (2, 90))
    distance = generator.permutation(90) + 1.0
    flags = is_outlier(Stage1Rows(predicted, None, distance, None), labels, percent / 100, "error_share")
    for label in range(3):
        errors = sorted(np.flatnonzero((labels == label) & (predicted != label)), key=lambda row: -distance[row])
        assert [row for row in errors if flags[row]] == errors[: len(errors) * percent // 100]


def test_a_raw_distance_must_be_exceeded():
    assert is_outlier(rows_at([1, 2, 3]), np.zeros(3, int), 2, "distance").tolist() == [False, False, True]


def test_the_authors_rule_at_df_5_cuts_at_a_squared_distance_of_9462():
    rows = rows_at([0, 0], np.sqrt([9455.0, 9470.0]))
    assert is_outlier(rows, np.zeros(2, int), 5, "paper").tolist() == [False, True]


@pytest.mark.parametrize("df", [1, 3, 4.5, 8])
def test_the_authors_rule_is_a_chi_square_tail(df):
    squared = np.geomspace(1, 1e6, 200)
    flags = is_outlier(rows_at(squared, np.sqrt(squared)), np.zeros(200, int), df, "paper")
    assert flags.tolist() == (1 - chi2.cdf(squared**0.33, df) < 0.001).tolist()
    assert 0 < flags.sum() < 200
