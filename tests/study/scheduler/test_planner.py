"""The planner, with real training in this process in place of Ray's workers."""

import shutil
from pathlib import Path

import pytest

import jttm
from jttm.study.scheduler.jobs import Job, Jobs
from jttm.study.scheduler.planner import Planner
from jttm.trainables.pipeline.planning import RunSpec
from tests.support.data import generated_rows, write_jsonl
from tests.support.studies import prepare_folder, summary, work_through

pytestmark = pytest.mark.slow

GRID = {"sampler": "grid", "space": {"erm_epochs": 1, "upweight": [1, 3], "mahalanobis_threshold": [0.7, 1]}}


def study_in(folder, study, overrides, **options):
    store, _ = prepare_folder(study, folder, overrides)
    jobs = work_through(store, **options)
    return jobs, summary(store)


def test_stage_1_comes_first_and_equal_suggestions_share_one_run(toy, tmp_path):
    jobs, report = study_in(tmp_path / "out", toy, {"search": toy["search"] | GRID | {"seeds": 2}}, slots=5)
    assert [job.spec.method for job in jobs[:4]] == ["", "", "erm", "erm"]
    assert len(jobs) == len({job.key for job in jobs}) == 8
    assert report["work"] == {"stage1_runs": 2, "stage2_runs": 6}
    assert [trial["state"] for trial in report["trials"]] == ["complete"] * 7
    erm = report["methods"]["erm"]["validation"]
    assert sum(count["total"] for count in erm["groups"].values()) == 2 * 80
    assert [t["validation"] for t in report["trials"] if t["params"].get("upweight") == 1] == [erm] * 3


def test_erm_alone_needs_no_stage_1(toy, tmp_path):
    _, report = study_in(tmp_path / "out", toy, {"methods": ["erm"]})
    assert report["work"] == {"stage1_runs": 0, "stage2_runs": 1}


def test_the_search_runs_without_the_test_split(toy, tmp_path):
    _, expected = study_in(tmp_path / "with", toy, {"search.trials": 2})
    store, _ = prepare_folder(toy, tmp_path / "without", {"search.trials": 2})
    shutil.rmtree(store.folder / "corpus" / "test")
    Path(toy["data"]["test"]).unlink()
    work_through(store)
    assert summary(store) == expected


@pytest.mark.parametrize(
    ("scale", "threshold", "share"),
    [("distance", 0, 1), ("distance", 1e9, 0), ("quantile", 1, 0), ("paper", 1e-6, 1), ("paper", 1000, 0)],
)
def test_each_threshold_scale_reaches_the_trials(toy, tmp_path, scale, threshold, share):
    search = toy["search"] | {"trials": 1, "threshold_scale": scale, "space": {"mahalanobis_threshold": threshold}}
    [trial] = study_in(tmp_path / "out", toy, {"methods": "jtt-m", "search": search})[1]["trials"]
    assert trial["state"] == "complete" and trial["errors"] > 0
    assert trial["outliers"] == share * trial["errors"]


def test_the_fever_preset_runs_on_a_small_model(toy, tmp_path):
    files = {f"data.{split}": toy["data"][split] for split in ("train", "validation", "test")}
    _, report = study_in(
        tmp_path / "out",
        "fever",
        files
        | {"search.trials": 1, "confirm.seeds": 1}
        | {f"model.{key}": value for key, value in toy["model"].items()},
    )
    assert report["methods"]["jtt-m"]["params"] == {"erm_epochs": 2, "upweight": 4, "mahalanobis_threshold": 5}
    assert [len(method["test"]) for method in report["methods"].values()] == [1, 1, 1]


def test_an_empty_group_and_a_tiny_class_give_a_result(toy, tmp_path):
    rare = [{"claim": claim, "evidence": "old", "label": "rare"} for claim in ("a film", "the book", "new plot")]
    write_jsonl(Path(toy["data"]["train"]), generated_rows(160, 0) + rare)
    _, report = study_in(tmp_path / "out", toy, {"methods": "jtt-m", "search.trials": 1})
    scores = report["methods"]["jtt-m"]["validation"]
    assert report["groups"]["rare/negation"] == 0 and "rare/negation" not in scores["groups"]
    assert scores["worst_group"] == min(count["correct"] / count["total"] for count in scores["groups"].values())


def test_a_failed_stage_1_stops_the_study_but_keeps_erm(toy, tmp_path):
    store, _ = prepare_folder(toy, tmp_path / "out", {"search.trials": 2, "stage1.learning_rate": 1e30})
    with pytest.raises(jttm.StudyFailed, match="stage 1 failed: the loss became NaN"):
        work_through(store)
    assert [trial["state"] for trial in summary(store)["trials"]] == ["complete"]


def test_a_resumed_and_extended_study_equals_an_undisturbed_one(toy, tmp_path):
    whole = {"methods": ["erm", "jtt-m"], "search.trials": 9}
    undisturbed_jobs, undisturbed = study_in(tmp_path / "undisturbed", toy, whole)
    folder = tmp_path / "out"
    jobs, _ = study_in(folder, toy, {"methods": ["erm"]})
    more, halfway = study_in(folder, toy, whole | {"search.trials": 6}, stop_after=4)
    assert (halfway["state"], len(halfway["trials"])) == ("interrupted", 4)
    rest, resumed = study_in(folder.rename(tmp_path / "moved"), toy, whole)
    assert resumed == undisturbed
    assert sorted(job.key for job in jobs + more + rest) == sorted(job.key for job in undisturbed_jobs)


def test_only_a_failure_that_may_be_temporary_is_retried(toy, tmp_path):
    overrides = {"methods": "erm", "search.space.epochs": [1, 2], "search.sampler": "grid"}
    store, _ = prepare_folder(toy, tmp_path / "out", overrides)
    planner = Planner(store, lambda *args: None)
    planner.resume()
    for repeatable in (True, False):
        job = planner.next_job(None)
        planner.ended(job.key, {"message": "cause", "repeatable": repeatable})
    assert [again.key for again in work_through(store)] == [job.key]
    assert [trial["state"] for trial in store.trials()] == ["failed", "complete"]


def test_time_left_follows_the_measured_rate():
    jobs = Jobs()
    jobs.add(Job(RunSpec("stage2", 0, "key"), "title", rows=1000))
    assert jobs.seconds_left(unplanned_rows=3500, slots=2) is None
    job = jobs.take()
    job.fraction = 0.5
    job.seconds = 5
    assert jobs.seconds_left(unplanned_rows=3500, slots=2) == 20
    assert jobs.seconds_left(unplanned_rows=0, slots=8) == 5
