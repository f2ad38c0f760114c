from itertools import permutations, product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from jttm.analysis.discovery.association import one_sided_p, z_score
from jttm.analysis.discovery.reliance import CandidateSlices, find_reliance


@given(st.integers(0, 999))
def test_p_and_z_are_those_of_every_shuffle_within_strata(seed):
    feature, outcome = np.random.default_rng(seed).random((2, 9)) < 0.5
    strata = np.array([0] * 4 + [1] * 4 + [3])
    shuffles = product(*(permutations(outcome[strata == stratum]) for stratum in (0, 1, 3)))
    counts = (np.array([sum(parts, ()) for parts in shuffles]) & feature).sum(axis=1)
    observed = (feature & outcome).sum()
    assert one_sided_p(feature, outcome, strata) == pytest.approx((counts >= observed).mean())
    assert z_score(feature, outcome, strata) == pytest.approx(
        (observed - counts.mean()) / (counts.std() or 1), abs=1e-4
    )


@pytest.mark.parametrize("rows", [3000, 30_000])
def test_p_is_fishers_with_one_stratum(rows):
    feature, noise = np.random.default_rng(0).random((2, rows))
    feature, outcome = feature < 0.4, noise < 0.5 + 2 / rows**0.5 * (feature < 0.4)
    expected = stats.fisher_exact(stats.contingency.crosstab(feature, outcome).count, "greater").pvalue
    assert one_sided_p(feature, outcome, np.zeros(rows, int)) == pytest.approx(expected, rel=0.01)


def test_only_the_rule_and_the_slice_that_hurt_are_reported():
    generator = np.random.default_rng(0)
    labels, topics = generator.integers(2, size=2000), generator.integers(4, size=2000)
    harmful, harmless = generator.random((2, 2000)) < 0.2
    rules = [{"name": name, "attribute": {}, "label": "b", "doubt": None} for name in ("harmless", "harmful")]
    candidates = CandidateSlices(rules, [harmless, harmful], [[word] for word in "wxyz"], topics)
    is_hard = (harmful & (labels == 0)) | ((topics == 2) & (labels == 1))
    is_correct = generator.random(2000) < np.where(is_hard, 0.4, 0.9)
    found = find_reliance(candidates, ["a", "b"], labels, is_correct, {"text": list(map(str, range(2000)))})
    [rule], [topic] = found["rules"], found["slices"]
    assert (rule["name"], topic["words"], topic["label"]) == ("harmful", ["y"], "b")
    assert rule["accuracy"] == is_correct[harmful & (labels == 0)].mean()
    assert rule["others"] == pytest.approx(is_correct[~harmful & (labels == 0)].mean())
    assert not any(is_correct[int(each["texts"]["text"])] for each in rule["examples"])


@pytest.mark.parametrize(("rows_with_rule", "listed"), [(20, []), (300, [700])])
def test_the_rows_without_a_rule_are_listed_only_if_the_rule_is_common(rows_with_rule, listed):
    labels = np.repeat([0, 1], 1000)
    has_rule = np.arange(2000) < rows_with_rule
    is_correct = has_rule | (np.arange(2000) % 3 == 0)
    rule = {"name": "w", "attribute": {}, "label": "a", "doubt": None}
    candidates = CandidateSlices([rule], [has_rule], [], np.zeros(2000, int))
    found = find_reliance(candidates, ["a", "b"], labels, is_correct, {"text": ["t"] * 2000})
    assert [each["rows"] for each in found["rules"]] == listed
