"""Whole studies with `search.strategy: race`. Training is simulated."""

import csv

import pytest

import jttm
from benchmarks.stand_in import stand_in_job
from jttm.analysis.report.terminal import result_text
from jttm.analysis.selection import Selection
from jttm.search_spaces.race import Race
from jttm.study.scheduler.repair import remove_damaged
from jttm.trainables.store.store import Store
from tests.support.studies import prepare_folder, summary, work_through

RACE = {"search.strategy": "race", "search.threshold_scale": "error_share", "confirm.seeds": 1}


@pytest.fixture(autouse=True)
def quick(monkeypatch):
    monkeypatch.setenv("STAND_IN_SECONDS", "0")


def simulate(study, folder, overrides=None, **options):
    store, _ = prepare_folder(study, folder, RACE | (overrides or {}))
    return store, work_through(store, **({"work": stand_in_job.do_job} | options))


def test_leaders_get_more_seeds_and_the_winner_is_confirmed_and_reported(toy, tmp_path):
    store, jobs = simulate(toy, tmp_path / "out")
    report = jttm.report(store.folder)
    assert len(jobs) == len({job.key for job in jobs}) and len(report["trials"]) == 25
    assert report["methods"]["erm"]["race"] is None
    for name in ("jtt", "jtt-m"):
        method = report["methods"][name]
        race = method["race"]
        winner = race["contenders"][0]
        assert len(race["rounds"][0]) == 3 and method["trial"] == winner["trial"] in race["rounds"][-1]
        assert [run["seed"] for run in winner["runs"]] == [0, 500]
        scores = [run["worst_group"] for run in winner["runs"]]
        assert method["validation"]["worst_group"] == pytest.approx(sum(scores) / len(scores))
        assert [run["number"] for run in store.trials("confirm") if run["method"] == name] == [winner["trial"]]
    assert not any(run["test"] for run in store.trials("race"))
    assert len(store.runs("weights")) <= 3 and jttm.status(store.folder)["race_runs"] == len(store.trials("race"))

    page = (store.folder / "report.html").read_text()
    assert "<h2>Race</h2>" in page and "won the race" in result_text("report", report, store.folder)
    with (store.folder / "tables" / "race.csv").open(encoding="utf-8-sig") as table:
        assert [row["method"] for row in csv.DictReader(table)] == ["jtt"] * 3 + ["jtt-m"] * 3


def test_jtt_ms_last_trial_is_jtts_winner_and_trains_nothing(toy, tmp_path):
    store, jobs = simulate(toy, tmp_path / "out", {"search.trials": 5})
    jtt = summary(store)["methods"]["jtt"]
    last = store.trials()[-1]
    assert (last["method"], last["params"]) == ("jtt-m", jtt["params"] | {"mahalanobis_threshold": 0})
    assert last["outliers"]["total"] == 0 and "jtt-m trial 4" not in [job.title for job in jobs]


def test_without_jtt_the_last_trial_is_an_earlier_one_with_the_filter_off(toy, tmp_path):
    store, _ = simulate(toy, tmp_path / "out", {"methods": "jtt-m", "search.trials": 5})
    *earlier, last = store.trials()
    assert last["params"] in [trial["params"] | {"mahalanobis_threshold": 0} for trial in earlier]


def test_a_race_that_is_interrupted_after_every_job_ends_like_an_undisturbed_one(toy, tmp_path):
    small = {"search.trials": 4}
    undisturbed, expected = simulate(toy, tmp_path / "undisturbed", small)
    store, jobs = simulate(toy, tmp_path / "out", small, stop_after=1)
    while more := work_through(store, stop_after=1, work=stand_in_job.do_job):
        jobs += more
    assert summary(store) == summary(undisturbed)
    assert sorted(job.key for job in jobs) == sorted(job.key for job in expected)


def test_an_extended_study_races_again_and_trains_nothing_twice(toy, tmp_path):
    store, first = simulate(toy, tmp_path / "out", {"search.trials": 4})
    before = summary(store)
    simulate(toy, store.folder, {"search.trials": 12}, stop_after=0)
    assert Selection.read(store).best_trials["jtt"]["number"] == before["methods"]["jtt"]["trial"]
    second = work_through(store, work=stand_in_job.do_job)
    after = summary(store)
    assert not {job.key for job in first} & {job.key for job in second}
    assert (after["methods"]["jtt-m"]["race"]["trials"], len(after["trials"])) == (12, 25)
    assert simulate(toy, store.folder, {"search.trials": 12})[1] == []


def test_damaged_race_files_are_rebuilt_without_training(toy, tmp_path):
    store, _ = simulate(toy, tmp_path / "out", {"search.trials": 4})
    expected = summary(store)
    for file in (store.folder / "races" / "jtt.json", next((store.folder / "race-runs" / "jtt-m").iterdir())):
        file.write_text("{")
    assert "race-runs" in remove_damaged(store)[0]
    assert work_through(store, work=stand_in_job.do_job) == [] and summary(store) == expected


def test_without_confirmation_a_race_run_is_exported_and_not_trained_again(toy, tmp_path):
    store, jobs = simulate(toy, tmp_path / "out", {"methods": "jtt", "confirm.seeds": 0})
    run = Selection.read(store).exportable()["jtt"]
    assert run.trial["phase"] == "race" and not any(job.for_weights for job in jobs)
    assert [folder.name for folder in store.runs("weights")] == [run.key]


def test_a_settled_search_stops_says_so_and_goes_on_when_extended(toy, tmp_path, monkeypatch):
    monkeypatch.setattr(Race, "is_search_settled", lambda race: len(race.trials) >= 18)
    study = {"methods": "jtt", "search.trials": 40, "search.sampler": "random"}
    store, _ = simulate(toy, tmp_path / "out", study, slots=1)
    assert "stopped after 18 of 40 trials" in result_text("report", summary(store), store.folder)
    assert jttm.status(store.folder)["methods"]["jtt"]["planned"] == 18
    assert simulate(toy, store.folder, study)[1] == []
    simulate(toy, store.folder, study | {"search.trials": 41}, slots=1)
    assert len(store.trials()) == 30


def test_max_average_drop_holds_for_the_winner_and_can_be_relaxed(toy, tmp_path):
    study = {"methods": ["erm", "jtt"], "search.space.upweight": {"low": 40, "high": 50}, "search.trials": 4}
    store, _ = simulate(toy, tmp_path / "out", study | {"search.max_average_drop": 0})
    assert summary(store)["methods"]["jtt"]["trial"] is None and store.trials("race") == []
    simulate(toy, store.folder, study | {"search.max_average_drop": 0.9})
    assert len(summary(store)["methods"]["jtt"]["test"]) == 1


def test_a_failed_race_run_loses_with_a_warning(toy, tmp_path):
    failed = []

    def work(store, spec, *others):
        if spec.kind == "stage2" and spec.seed == 500 and not failed:
            failed.append(spec)
            return {"message": "the loss became NaN", "repeatable": True}
        return stand_in_job.do_job(store, spec, *others)

    store, _ = simulate(toy, tmp_path / "out", {"methods": "jtt", "search.trials": 4}, work=work)
    [loser] = [run for run in store.trials("race") if run["failure"]]
    report = summary(store)
    assert report["methods"]["jtt"]["trial"] not in (None, loser["number"])
    assert any(warning.endswith("race seed 500 failed: the loss became NaN") for warning in report["warnings"])


def test_the_strategy_cannot_change_unless_only_the_preset_did(toy, tmp_path):
    store, _ = prepare_folder(toy, tmp_path / "out")
    with pytest.raises(jttm.InputError, match=r"search\.strategy was single, and is now race"):
        prepare_folder(toy, store.folder, RACE)
    with pytest.raises(jttm.InputError, match=r"1,001 trials, and the limit for search\.strategy: race is 1,000"):
        jttm.check(toy, overrides=RACE | {"search.trials": 1001})

    local = {f"data.{split}": toy["data"][split] for split in ("train", "validation", "test")}
    local |= {f"model.{key}": value for key, value in toy["model"].items()}
    prepare_folder("fever", tmp_path / "earlier", local | {"search.strategy": "single"})
    for folder, strategy in (("earlier", "single"), ("new", "race")):
        store, _ = prepare_folder("fever", tmp_path / folder, local)
        assert store.manifest().spec.search.strategy == strategy


def test_a_users_tuner_takes_quantiles_unless_its_study_names_another_scale(toy, tmp_path):
    toy["search"] = {"strategy": "race"}
    prepare_folder(toy, tmp_path / "raced")
    with pytest.raises(jttm.InputError, match="threshold_scale was error_share, and is now quantile"):
        jttm.trainable(toy, tmp_path / "raced")
    named = {"search.threshold_scale": "error_share"}
    for folder, overrides, scale in (
        ("tuner", {}, "quantile"),
        ("tuner", {}, "quantile"),
        ("raced", named, "error_share"),
    ):
        jttm.trainable(toy, tmp_path / folder, overrides=overrides)
        assert Store(tmp_path / folder).manifest().spec.search.threshold_scale == scale


def test_the_audit_of_a_race_has_outliers_and_reads_its_review_sheet_back(toy, tmp_path, monkeypatch):
    monkeypatch.setattr(Race, "standings", lambda race: ([{"trial": 3, "mean": 0, "deviation": 0, "chance": 1}], 0))
    store, _ = simulate(toy, tmp_path / "out", {"methods": "jtt-m", "search.trials": 4})
    assert summary(store)["methods"]["jtt-m"]["params"]["mahalanobis_threshold"] == 0
    assert jttm.audit(store.folder)["threshold_scale"] == "quantile"
    sheet = tmp_path / "sheet.csv"
    sampled = jttm.audit(store.folder, sample=sheet, threshold=0.25, seed=500)
    sheet.write_text(sheet.read_text("utf-8").replace(",,", ",no,"), "utf-8")
    reviewed = jttm.audit(store.folder, review=sheet)
    assert reviewed["threshold_scale"] == "error_share"
    assert reviewed["review"]["outliers"]["reviewed"] == sampled["outliers"] > 0
