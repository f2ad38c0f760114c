import json
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from benchmarks.verdicts import World, generate, rates
from jttm.analysis.report.tables import comparisons_table
from jttm.analysis.report.terminal import result_text
from jttm.analysis.report.wording import verdict_sentences
from jttm.analysis.significance.comparison import compare
from jttm.analysis.significance.inference import holm, wilson_interval
from jttm.analysis.significance.resampling import resample_rows
from jttm.analysis.significance.results import Results, ScoredRows


def by_seed(name, scores, first_seed=0):
    return Results(name, [str(first_seed + n) for n in range(len(scores))], {"worst_group": np.array(scores)})


def by_row(name, correct):
    correct = np.array(correct, bool)
    rows = ScoredRows(np.arange(correct.shape[1]).astype(str), ["all"], np.ones((correct.shape[1], 1), bool))
    return Results.of_predictions(name, list(map(str, range(len(correct)))), rows, correct)


def compare_pair(a, b, **options):
    compared = compare([b, a], metrics=["worst_group"], **options)
    [comparison] = compared["comparisons"]
    json.dumps(comparison, allow_nan=False)
    assert all(verdict_sentences(compared))
    return comparison


A = [0.52, 0.61, 0.55, 0.58, 0.49]
B = [0.41, 0.55, 0.52, 0.43, 0.44]


def test_the_t_test_and_the_table_equal_scipy_and_numpy():
    results = generate(World(), [0, 0.1], np.random.default_rng(0))
    compared = compare(results)
    for metric, p in compared["t_tests"][0]["p"].items():
        b, a = (result.metrics[metric] for result in results)
        assert p == stats.ttest_rel(a, b).pvalue
        assert compared["scores"]["method 1"][metric] == {"mean": a.mean(), "deviation": a.std(ddof=1), "seeds": 5}
    assert compared["comparisons"][0]["paired_t_p"] == compared["t_tests"][0]["p"]["worst_group"]
    assert results[0].metrics["group 0"][2] == results[0].correct[2, :30].mean()


@pytest.mark.parametrize("paired", [True, False])
def test_without_rows_the_verdict_is_the_paired_or_welchs_t_test(paired):
    b = B if paired else B[:4]
    comparison = compare_pair(by_seed("a", A), by_seed("b", b, first_seed=0 if paired else 3))
    expected = stats.ttest_rel(A, b) if paired else stats.ttest_ind(A, b, equal_var=False)
    assert comparison["p_value"] == pytest.approx(expected.pvalue)
    assert comparison["interval"] == pytest.approx(expected.confidence_interval())
    assert (comparison["paired"], comparison["paired_t_p"] is None) == (paired, not paired)


def test_the_interval_matches_a_plain_bootstrap_of_seeds_and_rows():
    generator = np.random.default_rng(1)
    world = World(sizes=(30, 40), accuracies=(0.5, 0.55), seeds=20)
    b, a = generate(world, [0, 0.1], generator)
    differences = []
    for _ in range(4000):
        seeds = generator.integers(20, size=20)
        groups = generator.integers(30, size=30), 30 + generator.integers(40, size=40)
        worst = [np.minimum(*(result.correct[seeds][:, rows].mean(1) for rows in groups)).mean() for result in (a, b)]
        differences.append(worst[0] - worst[1])
    low, high = compare_pair(a, b)["interval"]
    assert (high - low) / 2 == pytest.approx(1.96 * np.std(differences), rel=0.08)


def test_overlapping_groups_vary_together_as_in_a_plain_bootstrap():
    generator = np.random.default_rng(0)
    group_mask = np.array([[1, 0]] * 40 + [[1, 1]] * 80 + [[0, 1]] * 40, bool)
    correct = generator.random(160) < 0.6
    worst, _, *by_group = resample_rows(correct[None], group_mask, [0, 1], generator, 8000)[..., 0]
    drawn = generator.integers(160, size=(8000, 160))
    plain = [(correct[drawn] & mask[drawn]).sum(1) / mask[drawn].sum(1) for mask in group_mask.T]
    np.testing.assert_allclose(np.cov(by_group), np.cov(plain), rtol=0.08)
    np.testing.assert_array_equal(worst, np.minimum(*by_group))


def test_copies_of_a_row_add_no_evidence_once_they_are_a_family():
    b, a = generate(World(), [0, 0.2], np.random.default_rng(0))

    def copied(result, families):
        rows = replace(result.rows, ids=np.arange(1650).astype(str), group_mask=result.rows.group_mask.repeat(5, 0))
        rows = replace(rows, families=families)
        return Results.of_predictions(result.method, result.seeds, rows, result.correct.repeat(5, 1))

    original = compare_pair(a, b)
    as_families = compare_pair(copied(a, np.arange(1650) // 5), copied(b, None))
    assert as_families["interval"] == pytest.approx(original["interval"], abs=1e-6)
    assert np.ptp(compare_pair(copied(a, None), copied(b, None))["interval"]) < 0.8 * np.ptp(original["interval"])


def test_a_group_of_one_family_confirms_nothing():
    a, b = by_row("a", np.ones((5, 200))), by_row("b", np.zeros((5, 200)))
    assert compare_pair(a, b)["verdict"] == "better"
    assert compare_pair(replace(a, rows=replace(a.rows, families=np.zeros(200, int))), b)["verdict"] == "inconclusive"


def test_equal_methods_on_rows_in_families_get_at_most_5_percent_false_verdicts():
    world = World(sizes=(300, 100), accuracies=(0.5, 0.9), family_size=10)
    assert rates(world, gap=0, studies=200)[0] <= 0.05
    assert rates(replace(world, knows_families=False), gap=0, studies=100)[0] > 0.1


@pytest.mark.parametrize("size", [1, 2, 3, 60])
def test_the_averages_variance_is_unbiased_for_groups_of_any_size(size):
    generator = np.random.default_rng(0)
    group_mask = np.eye(120 // size, dtype=bool).repeat(size, axis=0)
    averages = resample_rows(generator.random((200, 120)) < 0.7, group_mask, [], generator)[1]
    assert averages.var(axis=0).mean() == pytest.approx(0.7 * 0.3 / 120, rel=0.05)


def test_groups_of_one_row_make_no_false_verdicts_on_the_average():
    world = World(sizes=(1,) * 40, accuracies=(0.6,) * 40, row=0.3, method_row=0.6)
    assert rates(world, gap=0, studies=200, metric="average")[0] <= 0.06


def test_equal_methods_on_a_30_row_group_get_at_most_5_percent_false_verdicts():
    false_verdicts, false_t_tests = rates(World(), gap=0, studies=400)
    assert false_verdicts <= 0.05 < false_t_tests


def test_few_noisy_seeds_do_not_make_false_verdicts():
    assert rates(World(sizes=(300, 30), seeds=3, seed_group=0.1), gap=0, studies=300)[0] <= 0.05


def test_a_gap_of_the_detectable_size_is_found_about_four_times_in_five():
    world = World(sizes=(30, 30), accuracies=(0.35, 0.99))
    generator = np.random.default_rng(0)
    detectable = np.median([compare_pair(*generate(world, [0, 0], generator))["detectable"] for _ in range(200)])
    assert rates(world, detectable, studies=300)[0] == pytest.approx(0.8, abs=0.1)


@pytest.mark.parametrize(
    ("world", "remedy"),
    [
        (World(seeds=20), "rows"),
        (World(sizes=(3000, 9, 9), seeds=3, seed_group=0.2, accuracies=(0.2, 0.99, 0.99)), "seeds"),
    ],
)
def test_inconclusive_says_what_would_help(world, remedy):
    comparison = compare_pair(*generate(world, [0, 0], np.random.default_rng(0)))
    assert (comparison["verdict"], comparison["more"]) == ("inconclusive", remedy)


@pytest.mark.parametrize(
    ("a", "b", "low", "high"),
    [
        ([0.7, 0.3], [0.4, 0.4], 1, 10),  # more than any two accuracies can differ by
        ([0.99, 0.85, 0.95], [0.9, 0.9, 0.9], 0.1, 1),  # more than the 10 points that b is short of 100%
    ],
)
def test_an_impossible_detectable_gain_is_never_shown(a, b, low, high):
    compared = compare([by_seed("b", b), by_seed("a", a)])
    detectable = compared["comparisons"][0]["detectable"]
    assert low < detectable < high
    text = result_text("compare", compared | {"warnings": []})
    assert "This study is too small to detect any gain over b." in text
    assert f"{100 * detectable:.1f}" not in text
    assert comparisons_table(compared).rows[0][6] == "study too small"


def test_a_study_that_found_a_difference_is_not_called_too_small():
    compared = compare([by_seed("b", [0.9, 0.9, 0.9]), by_seed("a", [0.3, 0.4, 0.2])])
    [row] = comparisons_table(compared).rows
    assert row[-1] == "worse" and float(row[6]) > 10


def test_a_possible_detectable_gain_is_shown():
    compared = compare([by_seed("b", [0.4, 0.4, 0.4]), by_seed("a", [0.49, 0.35, 0.45])])
    detectable = f"{100 * compared['comparisons'][0]['detectable']:.1f}"
    assert f"would usually detect a difference of {detectable} points or more" in verdict_sentences(compared)[0]
    assert comparisons_table(compared).rows[0][6] == detectable


def test_identical_scores():
    same = np.random.default_rng(0).random((5, 30)) < 0.5
    for comparison in (
        compare_pair(by_seed("a", A), by_seed("b", A)),
        compare_pair(by_row("a", same), by_row("b", same)),
    ):
        assert [comparison[key] for key in ("difference", "p_value", "p_adjusted", "paired_t_p")] == [0, 1, 1, 1]
        assert comparison["verdict"] == "inconclusive"


@pytest.mark.parametrize(("seeds", "p", "verdict"), [(5, 1 / 16, "inconclusive"), (8, 1 / 128, "better")])
def test_a_constant_difference_gets_the_exact_sign_test(seeds, p, verdict):
    scores = np.resize(B, seeds)
    comparison = compare_pair(by_seed("a", scores + 0.1), by_seed("b", scores))
    assert (comparison["p_value"], comparison["paired_t_p"], comparison["verdict"]) == (p, None, verdict)


@pytest.mark.parametrize(("rows", "verdict"), [(2, "inconclusive"), (30, "better"), (5000, "better")])
def test_all_right_against_all_wrong_is_only_as_sure_as_its_rows(rows, verdict):
    comparison = compare_pair(by_row("a", np.ones((3, rows))), by_row("b", np.zeros((3, rows))))
    assert comparison["verdict"] == verdict and comparison["p_value"] > 0 and comparison["interval"][0] < 1


def test_one_seed_gives_no_verdict():
    for comparison in (
        compare_pair(by_seed("a", [0.9]), by_seed("b", [0.1])),
        compare_pair(by_row("a", [[1] * 99]), by_row("b", [[0] * 99])),
    ):
        assert (comparison["verdict"], comparison["p_value"], comparison["more"]) == ("inconclusive", None, "seeds")


@given(st.data(), st.integers(1, 4), st.integers(1, 4), st.integers(1, 5))
def test_any_results_get_a_sound_answer_that_turns_with_the_pair(data, a_seeds, b_seeds, rows):
    a, b = (
        by_row(name, np.reshape(data.draw(st.lists(st.booleans(), min_size=n * rows, max_size=n * rows)), (n, rows)))
        for name, n in (("a", a_seeds), ("b", b_seeds))
    )
    if data.draw(st.booleans()):
        a = replace(a, rows=None, correct=None)
    forward = compare_pair(a, b)
    backward = compare_pair(b, a)
    assert forward["difference"] == -backward["difference"]
    assert all(forward[key] is None or 0 < forward[key] <= 1 for key in ("p_value", "p_adjusted", "paired_t_p"))
    if forward["interval"]:
        assert forward["interval"][0] <= forward["difference"] <= forward["interval"][1]
        assert forward["verdict"] == "inconclusive" or not forward["interval"][0] <= 0 <= forward["interval"][1]


def test_the_resampling_is_seeded():
    b, a = generate(World(), [0, 0.1], np.random.default_rng(0))
    assert compare_pair(a, b, seed=1) == compare_pair(a, b, seed=1) != compare_pair(a, b, seed=2)


def test_holm_runs_over_every_declared_comparison():
    assert holm([0.01, 0.04, 0.03, 0.005]) == pytest.approx([0.03, 0.06, 0.06, 0.02])
    comparisons = compare(generate(World(), [0, 0.1, 0.25], np.random.default_rng(0)))["comparisons"]
    assert len(comparisons) == 6
    assert [comparison["p_adjusted"] for comparison in comparisons] == holm(
        [comparison["p_value"] for comparison in comparisons]
    )


@pytest.mark.parametrize("correct", [0, 15, 29])
def test_wilson_intervals_equal_scipys(correct):
    expected = stats.binomtest(correct, 30).proportion_ci(method="wilson")
    assert wilson_interval(correct / 30, 30) == pytest.approx(expected)
