"""Pruning, the time budget, the shared stage-1 cache, idle slots, and what stops a study."""

import errno
import random
import sys

import pytest

import jttm
from benchmarks.stand_in import stand_in_job
from jttm.analysis.report.provenance import compute_table
from jttm.study.scheduler import budget
from jttm.study.scheduler.planner import Planner
from jttm.trainables.pipeline import pipeline
from jttm.trainables.pipeline.planning import RunSpec
from jttm.trainables.store.storage.artifact import Artifact
from jttm.trainables.store.store import Store
from tests.support.studies import dispatcher_for, prepare_folder, summary, work_through

pytestmark = pytest.mark.slow

PRUNED = {
    "methods": "jtt-m",
    "search.trials": 24,
    "search.sampler": "random",
    "search.pruner": "median",
    "search.seeds": 2,
}


def checks(*scores):
    return [{"fraction": (n + 1) / 4, "validation": {"worst_group": score}} for n, score in enumerate(scores)]


def test_pruned_trials_stop_their_seeds_stay_pruned_and_cannot_be_the_best(toy, tmp_path, stand_in):
    store, _ = prepare_folder(toy, tmp_path / "out", PRUNED)
    jobs = work_through(store, slots=1, work=stand_in)
    report = jttm.report(store.folder)
    pruned = [trial for trial in report["trials"] if trial["state"] == "pruned"]
    assert 3 <= len(pruned) < 19 and min(trial["number"] for trial in pruned) >= 5
    assert all(trial["validation"] is None and trial["checks"] for trial in pruned)
    assert report["trials"][report["methods"]["jtt-m"]["trial"]]["state"] == "complete"
    assert report["work"]["stage2_runs"] == 2 * (24 - len(pruned))
    assert len(jobs) == 2 + 48 - len(pruned)  # a pruned trial's second seed never starts
    assert len(store.runs("weights")) == 1
    assert sum(method["pruned"] for method in jttm.status(store.folder)["methods"].values()) == len(pruned)
    assert "(pruned at 25% of its training)" in (store.folder / "report.html").read_text()
    assert ["search, pruned", "", str(len(pruned))] in [row[:3] for row in compute_table(store, store.trials()).rows]
    assert work_through(store, work=stand_in) == []


def test_a_shared_run_continues_for_the_trial_that_is_not_pruned(toy, tmp_path, stand_in):
    search = toy["search"] | {"trials": 1, "pruner": "median", "space": {"mahalanobis_threshold": 1}}
    store, _ = prepare_folder(toy, tmp_path / "out", {"methods": ["jtt", "jtt-m"], "search": search})
    work_through(store, stop_after=1, work=stand_in)
    planner = Planner(store, lambda *args: None)
    planner.manager._should_prune = lambda method, checks: method == "jtt"
    job = planner.next_job(None)
    assert planner.next_job(None) is None
    planner.manager.checked(job.key, checks(0.1)[0])
    assert planner.manager.is_wanted(job.key)
    planner.ended(job.key, stand_in(store, job.spec, "cpu", pipeline.Callback()))
    assert [trial["state"] for trial in store.trials()] == ["pruned", "complete"]


def test_a_resumed_trial_is_not_pruned_on_an_intermediate_value_that_it_passed(toy, tmp_path):
    store, _ = prepare_folder(toy, tmp_path / "out", {"methods": "erm", "search.pruner": "median"})
    for reported, is_strict, state in [(2, False, "running"), (2, True, "running"), (3, True, "pruned")]:
        planner, _ = dispatcher_for(store, [{"CPU": 1}])
        planner.manager._should_prune = lambda method, checks, is_strict=is_strict: is_strict
        job = planner.next_job(None)
        for check in checks(0.1, 0.2, 0.3)[:reported]:
            planner.manager.checked(job.key, check)
        assert [(trial["state"], len(trial["checks"])) for trial in store.trials()] == [(state, reported)]


class Clock:
    """A clock that advances only during runs, by one second per hundred rows."""

    def __init__(self, monkeypatch):
        self.now = 0.0
        monkeypatch.setattr(budget, "time", self)

    def monotonic(self):
        return self.now

    def work(self, store, spec, device, callback):
        stand_in_job.do_job(store, spec, device, callback)
        self.now += callback.job.rows / 100
        callback.progress(1.0, callback.job.rows / 100)


@pytest.mark.parametrize("strategy", ["single", "race"])
def test_a_budget_ends_the_search_in_time_for_the_verdict(toy, tmp_path, stand_in, monkeypatch, strategy):
    clock = Clock(monkeypatch)
    overrides = {"search.strategy": strategy, "search.trials": 100, "confirm.seeds": 3, "max_hours": 0.1}
    store, _ = prepare_folder(toy, tmp_path / "out", overrides)
    work_through(store, slots=1, work=clock.work)
    report = summary(store)
    assert 0.75 * 360 < clock.now <= 360
    assert bool(report["methods"]["jtt"]["race"]) == (strategy == "race")
    assert 10 < len(report["trials"]) < 100 and len(report["comparisons"]) == 6
    assert Planner(store, None).warnings() == [
        f"max_hours ended the search after {len(report['trials'])} of 201 trials; raise it to go on"
    ]
    assert work_through(store, slots=1, work=clock.work) == []
    prepare_folder(toy, store.folder, overrides | {"max_hours": 0.2})
    assert work_through(store, slots=1, work=clock.work) and "max_hours went from 0.1 to 0.2" in str(summary(store))


def test_a_budget_counts_every_start_and_stops_running_jobs(toy, tmp_path, monkeypatch):
    clock = Clock(monkeypatch)
    store, _ = prepare_folder(toy, tmp_path / "out", {"max_hours": 1})
    planner, dispatcher = dispatcher_for(store, [{"CPU": 1}])
    clock.now += 2000
    assert dispatcher.next_config("a")
    planner, dispatcher = dispatcher_for(store, [{"CPU": 1}])
    assert planner.budget.seconds_left == 1600
    clock.now += 1600
    with pytest.raises(budget.OutOfTime):
        dispatcher.next_config("b")


@pytest.mark.parametrize("limit", [None, 0.02])
def test_no_slot_of_a_cluster_idles_while_any_run_could_start(toy, tmp_path, stand_in, limit):
    search = toy["search"] | {
        "trials": 20,
        "max_average_drop": limit,
        "space": {"learning_rate": {"low": 1e-4, "high": 1e-3}},
    }
    store, _ = prepare_folder(toy, tmp_path / "out", {"search": search, "confirm.seeds": 4, "resources.slots": 25})
    planner, dispatcher = dispatcher_for(store, [{"CPU": 16, "GPU": 16}] * 2, is_cluster=True)
    generator = random.Random(0)
    running = {}
    attempts = iter(range(sys.maxsize))
    while not planner.is_done():
        while config := dispatcher.next_config(attempt := next(attempts)):
            running[attempt] = RunSpec(**config["run"])
        if not store.runs("stage1"):  # beside the search's stage 1: ERM's trials, and the fresh seeds' stage 1
            assert sum(spec.kind == "stage1" for spec in running.values()) == 5
        elif planner.manager.has_input("jtt", [0]) and len(store.trials()) < 60:
            assert len(running) == 25
        attempt = generator.choice(list(running))
        stand_in(store, running.pop(attempt), "cpu", pipeline.Callback())
        assert not dispatcher.on_report(attempt, "ended", None, 1.0, 1.0)
        dispatcher.release(attempt, "")
        assert len(store.runs("weights")) <= 3
    assert len(summary(store)["trials"]) == 60


def test_a_lack_of_memory_fails_its_trial_and_a_run_of_failures_stops_the_study(toy, tmp_path, monkeypatch):
    overrides = {"methods": "erm", "search.trials": 30, "search.space.learning_rate": {"low": 1e-4, "high": 1e-3}}
    store, _ = prepare_folder(toy, tmp_path / "out", overrides)
    real = pipeline.Trainer
    fails = iter([True] * 4 + [False] + [True] * 9)
    monkeypatch.setattr(
        pipeline, "Trainer", lambda *args: pipeline.torch.empty(2**60, dtype=bool) if next(fails) else real(*args)
    )
    with pytest.raises(jttm.StudyFailed, match=r"5 runs in a row failed; the last: out of memory; lower training"):
        work_through(store, slots=1)
    assert [trial["state"] for trial in store.trials()] == ["failed"] * 4 + ["complete"] + ["failed"] * 5


def test_a_study_in_which_every_trial_diverges_has_no_result(toy, tmp_path):
    store, _ = prepare_folder(toy, tmp_path / "out", {"methods": "erm", "training.learning_rate": 1e30})
    with pytest.raises(jttm.StudyFailed, match="every trial failed; the first: the loss became NaN"):
        work_through(store)


@pytest.mark.parametrize(
    ("fractions", "fails"), [([0.1] * 4, False), ([0.1] * 5, True), ([0.1, 0.1, 0.2, 0.2, 0.2, 0.3, 0.3], False)]
)
def test_a_run_fails_only_if_its_worker_keeps_crashing_without_progress(toy, tmp_path, fractions, fails):
    cause = "its worker process has died"
    store, _ = prepare_folder(toy, tmp_path / "out", {"methods": "erm"})
    _, dispatcher = dispatcher_for(store, [{"CPU": 1}])
    for attempt, fraction in enumerate(fractions):
        assert dispatcher.next_config(attempt)["run"]["method"] == "erm"
        dispatcher.on_report(attempt, "progress", None, fraction, 1.0)
        dispatcher.release(attempt, cause)
    [trial] = store.trials()
    assert trial["state"] == ("failed" if fails else "running")
    assert not fails or cause in trial["failure"]["message"]


def test_studies_share_stage_1_through_a_cache_and_stay_whole_without_it(toy, tmp_path):
    def stage1_runs(name, overrides=()):
        settings = {"methods": "jtt", "search.trials": 1, "stage1_cache": tmp_path / "cache"} | dict(overrides)
        store, _ = prepare_folder(toy, tmp_path / name, settings)
        trained = sum(job.spec.kind == "stage1" for job in work_through(store))
        assert (summary(store)["work"]["stage1_runs"], len(store.runs("stage1"))) == (trained, 1)
        return trained, summary(store)["trials"]

    trained, trials = stage1_runs("first")
    assert trained == 1 and stage1_runs("same") == (0, trials)
    assert stage1_runs("shorter", {"search.space.erm_epochs": 1, "training.epochs": 1})[0] == 0
    next(tmp_path.glob("cache/*/*/epoch-1.parquet")).write_bytes(b"PAR1")
    assert stage1_runs("damaged") == (1, trials) and stage1_runs("mended") == (0, trials)
    assert stage1_runs("other seed", {"seed": 1})[0] == 1
    (tmp_path / "file").touch()
    assert stage1_runs("unusable", {"stage1_cache": tmp_path / "file"}) == (1, trials)
    planner = Planner(Store(tmp_path / "unusable"), None)
    planner.resume()
    assert planner.warnings()[0].startswith("stage1_cache could not be written")


def test_the_warning_about_a_full_cache_is_the_same_at_every_start(toy, tmp_path, stand_in, monkeypatch):
    def fill(artifact, draft):
        raise OSError(errno.ENOSPC, "No space left on device", str(draft))

    monkeypatch.setattr(Artifact, "fetch", fill)
    overrides = {"methods": "jtt", "search.trials": 1, "stage1_cache": tmp_path / "cache"}
    store, _ = prepare_folder(toy, tmp_path / "out", overrides)
    work_through(store, work=stand_in)
    planner = Planner(store, None)
    planner.resume()
    assert planner.warnings() == ["stage1_cache could not be written (No space left on device)"]
