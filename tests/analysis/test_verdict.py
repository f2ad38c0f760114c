"""What a sceptic asks of a verdict, on studies whose predictions are planned."""

import numpy as np
import pytest

import jttm
from jttm.analysis.report.terminal import answer_text
from jttm.analysis.selection import Selection
from jttm.analysis.significance.guessing import against_guessing
from jttm.analysis.significance.resampling import resample_rows
from tests.analysis.test_alternative import finished
from tests.analysis.test_recommendation import ERM, GROUPS, ROBUST, planned_work, run_study
from tests.support.data import generated_rows, write_jsonl
from tests.support.studies import prepare_folder, work_through

TWO = {"methods": ["erm", "rwg"], "confirm.seeds": 3, "search.trials": 1}


def erm_or_robust(method, *_):
    return ERM if method == "erm" else ROBUST


def has_negation(row):
    return "not" in row["claim"].split()


def with_rows(toy, folder, **rows):
    rows = {"validation": generated_rows(600, 0), "test": generated_rows(600, 1)} | rows
    toy["data"] |= {split: str(write_jsonl(folder / f"{split}.jsonl", each)) for split, each in rows.items()}
    return toy


def skewed_rows(count):
    """Distinct rows, of which few are good and have a negation."""
    rows = [row | {"evidence": f"{row['evidence']} {n}"} for n, row in enumerate(generated_rows(count, 2))]
    return [row for n, row in enumerate(rows) if row["label"] == "bad" or not has_negation(row) or n % 5 < 2]


def test_a_coin_toss_is_not_confirmed_over_always_naming_one_class(toy, tmp_path):
    store, answer = run_study(toy, tmp_path, lambda method, *_: [1, 1, 0, 0] if method == "erm" else [0.5] * 4)
    assert (answer["method"], answer["test"]["verdict"], answer["confirmed"]) == ("rwg", "better", False)
    assert answer["summary"].startswith("Nothing was learnt")
    assert "export" not in answer_text(finished(store)) and "Use rwg" not in answer["summary"]
    assert jttm.export(store.folder, tmp_path / "again")["against_erm"]["confirmed"] is False
    card = (tmp_path / "model" / "README.md").read_text()
    assert "Nothing was learnt" in card and "No gain is confirmed" in card


def test_erm_is_not_advised_if_it_only_guesses(toy, tmp_path):
    _, answer = run_study(toy, tmp_path, lambda *_: [0.5] * 4, methods=["erm"])
    assert answer["summary"].startswith("Nothing was learnt") and "export" not in answer["next_step"]
    assert "Nothing was learnt" in (tmp_path / "model" / "README.md").read_text()


@pytest.mark.parametrize("shares", [[0.5, 0.5], [0.9, 0.07, 0.03]])
def test_guesses_pass_in_about_5_percent_of_studies_although_their_seeds_agree(monkeypatch, shares):
    monkeypatch.setattr("jttm.analysis.significance.guessing.DRAWS", 199)
    generator = np.random.default_rng(0)

    def passes(skill):
        labels, guesses = generator.choice(len(shares), (2, 100), p=shares)
        predicted = np.where(generator.random(100) < skill, labels, guesses)
        return against_guessing(np.tile(predicted, (5, 1)), labels)["learnt"]

    assert np.mean([passes(0) for _ in range(300)]) < 0.075
    assert np.mean([passes(0.7) for _ in range(20)]) >= 0.9


def test_guessing_is_judged_with_the_rows_weights():
    """The second attribute value says nothing of the label, until its small group is oversampled."""
    values, labels = np.repeat([[0, 0, 1, 1], [0, 1, 0, 1]], [450, 50, 50, 50], axis=1)
    weights = np.repeat([1, 1, 0.9, 0.1], [450, 50, 50, 50])
    assert against_guessing(values[None], labels)["learnt"]
    weighted = against_guessing(values[None], labels, weights)
    assert weighted["balanced_accuracy"] == pytest.approx(0.5) and not weighted["learnt"]


@pytest.mark.parametrize(("offsets", "is_enough"), [(0.68, True), (0.4, False), (0.68, None), (0.74, None)])
def test_the_winner_is_measured_against_class_offsets(toy, tmp_path, offsets, is_enough):
    by_method = {"erm": ERM, "rwg": [0.9, 0.9, 0.9, 0.7], "class-offsets": [0.9, 0.9, 0.9, offsets]}
    overrides = TWO | {"methods": list(by_method), "model.freeze": True}
    store, _ = prepare_folder(with_rows(toy, tmp_path), tmp_path / "out", overrides)

    def accuracies(method, split, _):
        is_far_behind = is_enough and (method, split) == ("class-offsets", "validation")
        return [0.9, 0.9, 0.9, 0.5] if is_far_behind else by_method[method]

    work_through(store, work=planned_work(accuracies))
    answer = finished(store)["recommendation"]
    if is_enough is None:
        assert (answer["method"], answer["over_class_offsets"]) == ("class-offsets", None)
        assert ("ahead on validation, which could be chance" in answer["summary"]) == (offsets < 0.7)
        return
    added = answer["over_class_offsets"]["worst_group"]
    low, high = added["interval"]
    assert low < added["difference"] == pytest.approx(0.7 - offsets, abs=0.01)
    interval = f"(95% interval {100 * low:+.1f} to {100 * high:+.1f})"
    assert f"rwg scores {100 * added['difference']:+.1f} points in the worst group {interval}" in answer["summary"]
    assert ("that simpler fix" in answer["summary"]) == is_enough


@pytest.mark.parametrize("it_fails", [True, False])
def test_a_failure_below_the_worst_group_is_in_the_first_paragraph(toy, tmp_path, it_fails):
    rows = {name: generated_rows(600, seed, noise=0.5) for seed, name in enumerate(["validation", "test", "train"])}
    store, _ = prepare_folder(
        with_rows(toy, tmp_path, **rows) | {"groups": {}}, tmp_path / "out", TWO | {"methods": ["erm", "group-dro"]}
    )

    def members(split, group):
        label, value = group.split("/")
        return [row["label"] == label and has_negation(row) == (value == "negation") for row in rows[split]]

    robust = [0.9, 0.9, 1, 0.4] if it_fails else [0.9] * 4
    work_through(store, work=planned_work(lambda method, *_: ERM if method == "erm" else robust, members))
    report = finished(store)
    answer = report["recommendation"]
    assert answer["method"] == "group-dro" and answer["worst_group"]["accuracy"] > 0.75 and report["reliance"]["rules"]
    if it_fails:
        [rule] = answer["below_worst_group"]["rules"]
        assert rule["accuracy"] == pytest.approx(0.4, abs=0.01)
        assert f"{rule['accuracy']:.1%} on {sum(members('validation', GROUPS[3]))} validation rows" in answer["summary"]
    else:
        assert answer["below_worst_group"] is None and "worse still" not in answer["summary"]


def test_the_cost_is_also_given_at_the_training_mix(toy, tmp_path):
    toy["data"]["train"] = str(write_jsonl(tmp_path / "train.jsonl", skewed_rows(600)))
    store, answer = run_study(toy, tmp_path, erm_or_robust)
    sizes = [store.split("train").groups.count_rows()[group] for group in GROUPS]
    mixed = answer["average_at_training_mix"]
    expected = [np.average(accuracies, weights=sizes) for accuracies in (ERM, ROBUST)]
    assert [mixed["erm"], mixed["accuracy"]] == pytest.approx(expected, abs=0.005)
    assert mixed["interval"][0] < mixed["difference"] < mixed["interval"][1] < answer["average"]["difference"]
    sentence = f"at which its average is {mixed['accuracy']:.1%} against erm's {mixed['erm']:.1%}"
    assert sentence in answer["summary"]
    assert "average at the training mix" in (tmp_path / "model" / "README.md").read_text()


def test_the_weights_of_an_oversampled_test_split_reach_the_classes_and_the_predictions(toy, tmp_path):
    toy["data"] = {"train": str(write_jsonl(tmp_path / "all.jsonl", skewed_rows(3000))), "text": ["claim", "evidence"]}
    store, _ = prepare_folder(toy, tmp_path / "out", TWO | {"data.split.min_group_rows": 100})
    work_through(store, work=planned_work(lambda method, *_: ERM if method == "erm" else [0.5, 0.9, 0.9, 0.7]))
    report = finished(store)
    table = jttm.predictions(store.folder).to_pandas()
    assert table["weight"].nunique() > 1
    bad = table[(table["label"] == "bad") & (table["method"] == "rwg")]
    [loser] = report["recommendation"]["losing_classes"]
    assert loser["accuracy"] == pytest.approx(np.average(bad["correct"], weights=bad["weight"]))
    assert loser["accuracy"] != pytest.approx(bad["correct"].mean())

    def averages(*sources):
        return [scores["average"]["mean"] for scores in jttm.compare(*sources)["scores"].values()]

    expected = averages(store.folder)
    unweighted = table.drop(columns="weight")
    assert averages(table) == pytest.approx(expected) and averages(unweighted) != pytest.approx(expected)
    assert averages(unweighted, store.folder) == pytest.approx(expected * 2)
    with pytest.raises(jttm.InputError, match="weight the test rows differently"):
        jttm.compare(table.assign(weight=1 / table["weight"]), store.folder)
    with pytest.raises(jttm.InputError, match="has no weight, or several"):
        jttm.compare(table.assign(weight=table["seed"]))
    with pytest.raises(jttm.InputError, match="must be a number above 0"):
        jttm.compare(table.assign(weight=-1))


def test_weights_that_differ_within_a_group_widen_the_average():
    generator = np.random.default_rng(0)
    correct, weights = generator.random((1, 400)) < 0.7, np.repeat([1.0, 20.0], [360, 40])
    _, draws = resample_rows(correct, np.ones((400, 1), bool), [], generator, weights=weights)
    mean = np.average(correct[0], weights=weights)
    assert draws.mean() == pytest.approx(mean, abs=0.005)
    assert draws.std() == pytest.approx(np.linalg.norm(weights * (correct[0] - mean)) / weights.sum(), rel=0.05)


def test_each_change_after_the_test_scores_is_one_more_look(toy, tmp_path):
    study = with_rows(toy, tmp_path)

    def run(overrides):
        store, _ = prepare_folder(study, tmp_path / "out", TWO | overrides)
        work_through(store, work=planned_work(lambda method, *_: ERM if method == "erm" else [*ERM[:3], 0.4]))
        return finished(store)

    first = run({"confirm.metrics": ["worst_group", "average"]})
    assert first["recommendation"]["confirmed"] and first["looks"] == 1
    assert run({"resources.cpus": 2}) == first
    run({"confirm.metrics": ["worst_group"], "confirm.comparisons": [["rwg", "erm"]]})
    third = run({"confirm.metrics": ["worst_group"], "search.max_average_drop": 0.5})
    answer = third["recommendation"]
    assert third["looks"] == answer["looks"] == 3 and "3 looks at the test split" in answer["summary"]
    assert answer["test"]["p_adjusted"] == pytest.approx(3 * first["recommendation"]["test"]["p_adjusted"])
    [comparison] = third["comparisons"]
    assert comparison["p_adjusted"] == pytest.approx(3 * comparison["p_value"])
    assert jttm.compare(tmp_path / "out")["comparisons"] == [comparison]


def test_a_former_best_trial_is_a_look_and_more_time_to_finish_is_not(toy, tmp_path):
    store, _ = prepare_folder(toy, tmp_path / "out", TWO | {"max_hours": 1})
    work_through(store, slots=1, work=planned_work(erm_or_robust), stop_after=4)
    [tested, *_] = [trial for trial in store.trials("confirm") if trial["test"]]
    prepare_folder(toy, store.folder, TWO | {"max_hours": 2})
    assert Selection.read(store).looks == 1
    store.write_trial(tested | {"number": 7})
    assert Selection.read(store).looks == 2


def test_a_comparison_picked_after_the_scores_is_adjusted_for_all_that_could_be_picked(toy, tmp_path):
    overrides = TWO | {"methods": ["erm", "rwg", "group-dro"], "confirm.comparisons": [["rwg", "erm"]]}
    store, _ = prepare_folder(with_rows(toy, tmp_path), tmp_path / "out", overrides)
    work_through(store, work=planned_work(erm_or_robust))

    def factor(pair, metric):
        [comparison] = jttm.compare(store.folder, pairs=[pair], metrics=[metric])["comparisons"]
        assert (comparison["a"], comparison["b"], comparison["metric"]) == (*pair, metric)
        return round(comparison["p_adjusted"] / comparison["p_value"])

    assert factor(["rwg", "erm"], "worst_group") == 2  # the declared pair, on two metrics
    assert factor(["erm", "group-dro"], "worst_group") >= 5  # three pairs
    assert factor(["rwg", "erm"], GROUPS[3]) >= 5  # six metrics


def test_a_coin_toss_is_not_recommended_over_a_model_that_has_learnt_something(toy, tmp_path):
    _, answer = run_study(toy, tmp_path, lambda method, *_: ERM if method == "erm" else [0.5] * 4)
    assert answer["method"] == "erm" and answer["against_guessing"]["learnt"]
