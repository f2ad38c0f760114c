"""Confirmation runs, search.max_average_drop, and which weights are kept. Training runs in this process."""

import pytest

import jttm
from jttm.analysis.selection import Selection
from jttm.analysis.status import status
from jttm.study.scheduler.history import reopened
from jttm.trainables.store.files import remove
from jttm.trainables.store.records import new_trial
from tests.support.data import generated_rows, write_jsonl
from tests.support.studies import prepare_folder, summary, work_through

pytestmark = pytest.mark.slow

SMALL = {"search.trials": 3, "confirm.seeds": 2}


def run_study(study, folder, overrides, **options):
    store, _ = prepare_folder(study, folder, overrides)
    return store, work_through(store, **options)


def kept(store):
    return {folder.name for folder in store.runs("weights")}


def test_best_trials_are_frozen_then_evaluated_on_the_test_split_with_the_same_fresh_seeds(toy, tmp_path):
    store, jobs = run_study(toy, tmp_path / "out", SMALL, slots=3)
    report = summary(store)
    assert [job.spec.confirm for job in jobs if job.spec.method] == sorted(
        job.spec.confirm for job in jobs if job.spec.method
    )
    assert report["work"]["stage1_runs"] == 3
    assert {run.run()["seed"] for run in store.runs("stage2") if run.run()["test"]} == {1000, 1001}
    assert {run.run()["seed"] for run in store.runs("stage2") if not run.run()["test"]} == {0}
    for name, method in report["methods"].items():
        assert (
            [run["seed"] for run in method["test"]]
            == [run["seed"] for run in method["fresh_validation"]]
            == [1000, 1001]
        )
        assert all(job.spec.params == method["params"] for job in jobs if job.spec.confirm and job.spec.method == name)
    assert len(report["comparisons"]) == 6

    predictions = jttm.predictions(store.folder).to_pandas()
    one_run = predictions[(predictions["method"] == "jtt") & (predictions["seed"] == 1001)].sort_values("row")
    assert list(one_run["label"]) == [row["label"] for row in generated_rows(60, 60)]
    assert (one_run["label"] == one_run["predicted"]).mean() == report["methods"]["jtt"]["test"][1]["average"]
    assert one_run.groupby("group")["correct"].mean().min() == report["methods"]["jtt"]["test"][1]["worst_group"]
    assert jttm.compare(store.folder)["comparisons"] == report["comparisons"]


def test_the_test_split_has_no_effect_on_selection(toy, tmp_path):
    other = write_jsonl(tmp_path / "other.jsonl", generated_rows(60, seed=5, noise=0.9))
    first, _ = run_study(toy, tmp_path / "first", SMALL)
    second, _ = run_study(toy, tmp_path / "second", SMALL | {"data.test": other})
    assert summary(first)["trials"] == summary(second)["trials"]
    exported = [jttm.export(store.folder, store.folder / "model") for store in (first, second)]
    test_scores = {"test": None, "against_erm": None}
    assert exported[0] | test_scores == exported[1] | test_scores
    with pytest.raises(jttm.InputError, match="different rows"):
        jttm.compare(first.folder, second.folder)


def test_studies_on_the_same_rows_are_compared_across_folders(toy, tmp_path):
    for name, rate in (("slow", 1e-4), ("fast", 3e-3)):
        run_study(toy, tmp_path / name, {"methods": "erm", "confirm.seeds": 2, "training.learning_rate": rate})
    compared = jttm.compare(tmp_path / "slow", tmp_path / "fast")
    assert [(comparison["a"], comparison["b"], comparison["paired"]) for comparison in compared["comparisons"]] == [
        ("fast:erm", "slow:erm", True)
    ] * 2
    mixed = jttm.compare(tmp_path / "slow", jttm.predictions(tmp_path / "fast"))
    assert [comparison["interval"] for comparison in mixed["comparisons"]] == [
        comparison["interval"] for comparison in compared["comparisons"]
    ]


def test_a_method_that_is_confirmed_early_gives_no_verdict_alone(toy, tmp_path):
    store, _ = run_study(toy, tmp_path / "out", {"methods": ["erm", "jtt"], "search.trials": 1, "confirm.seeds": 1})
    store.remove_trial(store.trials("confirm")[1])
    store.write_trial(reopened(store.trials()[1]))
    report = summary(store)
    assert report["methods"]["erm"]["test"] and "not been retrained" in report["untested"]


def test_half_a_confirmation_gives_no_verdict_but_a_page(toy, tmp_path):
    store, _ = run_study(toy, tmp_path / "out", {"search.trials": 1, "confirm.seeds": 3}, slots=1, stop_after=11)
    with store.lock("run"):
        report = jttm.report(store.folder)
    assert report["state"] == "running"
    assert report["methods"]["erm"]["test"] and report["comparisons"] == []
    assert "No verdict: the best trials have not been retrained" in (store.folder / "report.html").read_text()
    work_through(store)
    assert summary(store)["comparisons"] and status(store)["confirmation"] == {"planned": 9, "ended": 9}


def test_without_a_test_split_the_report_warns_that_scores_are_optimistic(toy, tmp_path):
    overrides = {"methods": ["erm", "jtt"], "search.trials": 1, "confirm.seeds": 2}
    store, _ = run_study(toy, tmp_path / "out", overrides | {"data.test": None})
    report = jttm.report(store.folder)
    assert (report["comparisons"], report["methods"]["jtt"]["test"]) == ([], [])
    assert len(report["methods"]["jtt"]["fresh_validation"]) == 2
    assert "the scores are optimistic" in report["warnings"][0]
    with pytest.raises(jttm.InputError, match="no test split"):
        jttm.compare(store.folder)
    run_study(toy, store.folder, overrides)
    assert len(summary(store)["methods"]["jtt"]["test"]) == 2


def test_only_a_change_after_test_scores_were_seen_is_reported(toy, tmp_path):
    def late(overrides):
        store, _ = run_study(toy, tmp_path / "out", {"methods": ["erm", "jtt"]} | overrides)
        return [warning for warning in summary(store)["warnings"] if "test scores were seen" in warning]

    assert late({"search.trials": 1}) == late({"search.trials": 2, "confirm.seeds": 1}) == []
    assert late({"search.trials": 2, "confirm.seeds": 1, "resources.cpus": 2}) == []
    [warning] = late({"search.trials": 3, "confirm.seeds": 2})
    assert "the trials of jtt went from 2 to 3; confirm.seeds went from 1 to 2" in warning
    assert late({"search.trials": 3, "confirm.seeds": 2}) == [warning]


def test_the_best_trial_respects_max_average_drop(toy, tmp_path):
    search = toy["search"] | {"sampler": "grid", "space": {"erm_epochs": 1, "upweight": [1, 2, 4, 8, 16]}}
    overrides = {"methods": ["jtt", "erm"], "search": search, "training.epochs": 4}
    store, jobs = run_study(toy, tmp_path / "out", overrides | {"search.max_average_drop": 0.0})
    report = summary(store)
    floor = report["methods"]["erm"]["validation"]["average"]
    scores = [trial["validation"] for trial in report["trials"] if trial["method"] == "jtt"]
    allowed = [score["worst_group"] for score in scores if score["average"] >= floor]
    assert 0 < len(allowed) < len(scores)
    assert report["methods"]["jtt"]["validation"]["worst_group"] == max(allowed)
    assert [job.spec.method for job in jobs[:2]] == ["", "erm"]


def test_a_limit_without_erms_result_is_pointed_out(toy, tmp_path):
    store, _ = prepare_folder(toy, tmp_path / "out", {"search.trials": 1, "search.max_average_drop": 0.02})
    failure = {"message": "cause", "repeatable": True}
    store.write_trial(new_trial("search", "erm", 0, {}, [0]) | {"state": "failed", "failure": failure, "ended": 1})
    work_through(store)
    assert any("limits measured from erm are not applied" in warning for warning in summary(store)["warnings"])


@pytest.mark.parametrize("confirm_seeds", [0, 2])
def test_only_weights_that_may_be_exported_are_kept(toy, tmp_path, confirm_seeds):
    store, _ = run_study(toy, tmp_path / "out", {"search.trials": 4, "search.seeds": 2, "confirm.seeds": confirm_seeds})
    exportable = Selection.read(store).exportable()
    assert kept(store) == {run.key for run in exportable.values()}
    for name, method in summary(store)["methods"].items():
        assert exportable[name].trial["number"] == method["trial"]
        assert exportable[name].seed in ((1000, 1001) if confirm_seeds else (0, 1))
        assert all(
            exportable[name].validation["worst_group"] >= run["worst_group"] for run in method["fresh_validation"]
        )


def test_lost_weights_are_restored_by_the_next_run(toy, tmp_path):
    store, _ = run_study(toy, tmp_path / "out", {"methods": "erm"})
    [weights] = store.runs("weights")
    before = (weights.location.path / "model.safetensors").read_bytes()
    remove(weights.location.path)
    with pytest.raises(jttm.InputError, match="`jttm run` restores them"):
        jttm.export(store.folder, tmp_path / "model")
    assert len(work_through(store)) == 1
    assert (weights.location.path / "model.safetensors").read_bytes() == before
