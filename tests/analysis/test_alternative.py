"""What the first paragraph says of costs, alternatives and yardsticks, on studies with planned predictions."""

from statistics import fmean

import numpy as np
import pytest
from scipy.special import softmax

import jttm
from jttm.analysis.baselines import baseline_basis
from jttm.analysis.report.summary import summarise
from jttm.analysis.report.terminal import answer_text, result_text
from jttm.analysis.selection import Selection
from jttm.analysis.trade_off import SHARES, best_point
from jttm.trainables.metrics.scores import score, worst_quarter
from jttm.trainables.metrics.study_metrics import validation_scorer
from jttm.trainables.store.records import activity
from jttm.trainables.store.trade_off import before_refit
from tests.analysis.test_recommendation import ERM, ROBUST, run_study
from tests.support.data import write_jsonl
from tests.support.pages import Page
from tests.support.studies import prepare_folder, work_through

THREE = {"methods": ["erm", "rwg", "group-dro"], "search.trials": 1}


def finished(store):
    return summarise(store, Selection.read(store), activity("finished"))


def test_a_method_is_chosen_by_its_mean_and_not_by_its_best_seed(toy, tmp_path):
    def accuracies(method, split, seed):
        return [0.9, 0.95, 0.9, {"erm": 0.3, "rwg": 0.7, "group-dro": 0.85 if seed == 1000 else 0.4}[method]]

    store, answer = run_study(toy, tmp_path, accuracies, **THREE)
    assert (answer["method"], answer["alternative"], answer["missed_classes"]) == ("rwg", None, [])
    assert answer["worst_group_name"] == "good/negation"
    assert best_point(store, Selection.read(store), None, 0.02).run.trial["method"] == "rwg"


def test_a_costly_default_comes_with_the_alternative_that_export_writes(toy, tmp_path):
    by_method = {"erm": ERM, "rwg": ROBUST, "group-dro": [0.88, 0.9, 0.9, 0.5]}
    store, answer = run_study(toy, tmp_path, lambda method, *_: by_method[method], **THREE)
    alternative = answer["alternative"]
    assert (answer["method"], alternative["method"], alternative["share"]) == ("rwg", "group-dro", 1)
    exported = jttm.export(store.folder, tmp_path / "gentle", max_average_drop=0.02)
    assert exported["method"] == "group-dro"
    assert alternative["worst_group"] == pytest.approx(exported["test"]["worst_group"])
    assert f"costs {100 * alternative['default_cost']:.1f} points" in answer["summary"]
    assert (
        f"within 2 points is group-dro: on the test split, its worst group scores {alternative['worst_group']:.1%}"
        in (answer["summary"])
    )
    report = jttm.report(store.folder)
    assert answer_text(report, "my runs").endswith("jttm export 'my runs' --to model --max-average-drop 0.02")
    assert alternative["command"] in Page((store.folder / "report.html").read_text()).texts


@pytest.mark.parametrize(
    ("rwg_validation", "rwg_test", "model"),
    [
        ([1, 1, 0, 0], [1, 1, 0, 0], "the model of erm"),  # ERM is recommended
        ([0.3, 0.3, 0.3, 0.3], [0.7, 0.7, 0.7, 0.7], "the alternative below"),
        ([0.9, 0.9, 0.5, 0.5], [0.08, 0.08, 1, 1], "the model of rwg"),
    ],
)
def test_a_class_that_is_almost_never_predicted_comes_first(toy, tmp_path, rwg_validation, rwg_test, model):
    def accuracies(method, split, seed):
        return [1, 1, 0.05, 0.05] if method == "erm" else rwg_test if split == "test" else rwg_validation

    _, answer = run_study(toy, tmp_path, accuracies)
    assert answer["summary"].startswith(f"Warning: {model} almost never predicts ")
    assert not answer["next_step"].startswith("Export it")
    if "--method erm" in answer["next_step"]:
        assert "Warning: the model of erm almost never predicts good" in answer["summary"]


def test_a_cut_to_the_training_rows_is_in_the_first_paragraph(toy, tmp_path):
    for limit, is_said in ((40, True), (10**6, False)):
        (folder := tmp_path / str(limit)).mkdir()
        _, answer = run_study(toy, folder, lambda *_: ERM, **{"data.limit": {"train": limit}, "confirm.seeds": 0})
        assert ("a sample of only 40 rows, because of data.limit" in answer["summary"]) == is_said
        assert ("data.limit" in answer["summary"]) == is_said


@pytest.mark.parametrize(("seeds", "split"), [(2, "test"), (0, "validation")])
def test_the_summary_says_when_tf_idf_has_the_better_worst_group(toy, tmp_path, seeds, split):
    store, _ = run_study(toy, tmp_path, lambda *_: ERM, **{"confirm.seeds": seeds})
    assert finished(store)["baselines"] == {}
    rows = {name: store.split(name) for name in ("validation", "test")}
    scores = {name: score(each, each.labels if name == "test" else 1 - each.labels) for name, each in rows.items()}
    store.write_baselines({"tf-idf": {"basis": baseline_basis(store.manifest()), "scores": scores}})
    report = finished(store)
    assert report["baselines"] == {"tf-idf": scores[split]}
    summary = report["recommendation"]["summary"]
    assert ("A simpler model beats it" in summary) == ("--set model.name" in summary) == (split == "test")
    assert "tf-idf" in result_text("report", report)
    store.write_baselines({"tf-idf": {"basis": "other rows", "scores": scores}})
    assert finished(store)["baselines"] == {}


@pytest.fixture
def many_classes(toy, tmp_path):
    """A frozen study of 77 classes. The refit overcorrects, so a mix with the old layer is the better model."""
    for split, count in (("train", 3), ("validation", 10), ("test", 10)):
        rows = [{"claim": f"{split} {n}", "evidence": "a", "label": f"class {n % 77}"} for n in range(77 * count)]
        toy["data"][split] = str(write_jsonl(tmp_path / f"{split}.jsonl", rows))
    toy["groups"] = {}
    changes = {"methods": ["erm", "class-offsets"], "confirm.seeds": 3, "search.trials": 1, "model.freeze": True}
    store, _ = prepare_folder(toy, tmp_path / "out", changes | {"search.objective": "worst_quarter"})

    def probabilities(name, seed, share):
        labels = store.split(name).labels
        noise = np.random.default_rng([seed, name == "test"]).normal(size=(len(labels), 77))
        return softmax(noise + 4 * np.eye(77)[labels] + (np.arange(77) < 20) * (3.5 * share - 2), axis=1)

    def work(store, run_spec, *others):
        is_refit = run_spec.method != "erm"
        run = {"seed": run_spec.seed, "checks": [], "test": None, "seconds": 1, "device": "cpu", "precision": "fp32"}
        with store.stage2(run_spec.key).draft() as draft:
            for name in ["validation", *["test"] * run_spec.confirm]:
                values = probabilities(name, run_spec.seed, is_refit)
                draft.write_probabilities(name, values)
                if is_refit:
                    draft.write_probabilities(before_refit(name), probabilities(name, run_spec.seed, 0))
                if name == "test":
                    run["test"] = score(store.split(name), values.argmax(axis=1))
                else:
                    scores = validation_scorer(store)(values)
                    run["evaluations"] = [{"epoch": 1, "loss": 1.0, "validation": scores, "time": 0}]
            draft.write_run(run | {"borrowed": False})
        with store.weights(run_spec.key).draft() as draft:
            draft.write_run(run | {"borrowed": False})

    work_through(store, work=work)
    return store, probabilities


def test_a_frozen_study_of_many_classes_is_explained_briefly(many_classes):
    store, probabilities = many_classes
    report = jttm.report(store.folder)
    assert report["model"]["freeze"] and report["model"]["choice"] is None
    assert report["methods"]["class-offsets"]["group_labels"] == {"train": "fit", "validation": "fit"}
    expected = fmean(map(worst_quarter, report["methods"]["erm"]["test"]))
    assert report["metrics"]["methods"]["erm"]["worst_quarter"] == pytest.approx(expected)
    assert f"worst quarter of the groups (test split: erm {expected:.1%}" in report["recommendation"]["summary"]
    text = result_text("report", report)
    assert "frozen (only its head is trained)" in text and "worst 20 of 77 groups" in text
    assert len(text.splitlines()) < 100
    assert "frozen (only its head is trained)" in (store.folder / "report.html").read_text()

    def mean_quarter(share):
        predicted = [probabilities("validation", seed, share).argmax(axis=1) for seed in seeds]
        return fmean(worst_quarter(score(store.split("validation"), each)) for each in predicted)

    seeds = store.manifest().spec.confirm_seeds
    point = best_point(store, Selection.read(store), None, 0.5)
    assert 0 < point.share < 1
    assert point.validation["objective"] == pytest.approx(max(map(mean_quarter, SHARES)))
