"""Loggers that fail or hang, shared servers, and the secrets in their URIs."""

import math
import random
import socket
import tarfile
import time

import optuna
import pytest
from mlflow import MlflowClient
from mlflow.entities import ViewType

from benchmarks.stand_in import stand_in_job
from jttm.study.results.report import write_report
from jttm.study.scheduler.planner import Planner
from jttm.study.tracking import background_logger
from jttm.study.tracking import loggers as loggers_module
from jttm.study.tracking.loggers import Loggers
from jttm.study.tracking.mlflow_metrics import outcome_values
from jttm.study.tracking.mlflow_settings import outcome_tags
from jttm.study.tracking.sqlite import sqlite_url
from jttm.trainables.spec import Tracking
from jttm.trainables.store.records import activity
from jttm.trainables.store.store import Store
from tests.support.commands import ROOT, wait_until
from tests.support.studies import prepare_folder, summary, work_through
from tests.support.tracking import assert_stores_agree, mlflow_runs

pytestmark = pytest.mark.slow

STUDY = {"methods": ["erm", "jtt-m"], "search.trials": 10, "search.pruner": "median", "confirm.seeds": 1}
LOCAL = Tracking(mlflow=None, optuna=None)


@pytest.fixture(autouse=True)
def quick(monkeypatch):
    monkeypatch.setenv("STAND_IN_SECONDS", "0")
    monkeypatch.setattr(background_logger, "FIRST_PAUSE_SECONDS", 0.01)
    monkeypatch.setattr(background_logger, "MAX_PAUSE_SECONDS", 0.01)


def run_with_loggers(store, tracking=LOCAL, stop_after=None, before_closing=lambda loggers: None):
    loggers = Loggers(store, tracking)
    loggers.open(Planner(store, None).all_trials())
    work_through(store, work=stand_in_job.do_job, on_trial=loggers.trial_changed, stop_after=stop_after)
    outcome = activity("interrupted" if stop_after else "finished")
    store.write_activity(outcome)
    before_closing(loggers)
    return loggers.close(outcome["state"], None if stop_after else write_report(store))


def test_a_race_that_is_interrupted_and_extended_is_logged_once_with_each_trials_mean(toy, tmp_path):
    study = {"methods": "jtt", "search": {"strategy": "race", "trials": 4}}
    store, _ = prepare_folder(toy, tmp_path / "out", study)
    run_with_loggers(store, stop_after=7)
    assert {run["state"] for run in store.trials("race")} == {"complete", "running"}
    assert run_with_loggers(store) == []
    assert_stores_agree(store.folder)
    ids = {run.info.run_id for run in mlflow_runs(store.folder).values()}
    prepare_folder(toy, store.folder, study | {"search.trials": 12})
    assert run_with_loggers(store) == []
    assert_stores_agree(store.folder)
    assert ids < {run.info.run_id for run in mlflow_runs(store.folder).values()}


def test_no_earlier_verdict_or_winner_outlives_a_change(toy, tmp_path):
    study = {"methods": ["erm", "rwg"], "search.trials": 1, "confirm.seeds": 2}
    store, manifest = prepare_folder(toy, tmp_path / "out", study)

    def logged():
        runs = mlflow_runs(store.folder)
        parent = runs.pop(manifest.spec.name).data
        tags = {name: text for name, text in parent.tags.items() if "/" in name or name == "mlflow.note.content"}
        values = {name: value for name, value in parent.metrics.items() if not math.isnan(value)}
        return tags, values, sum(run.data.tags["winner"] == "true" for run in runs.values())

    run_with_loggers(store)
    first = logged()
    assert "compare/rwg vs erm/average" in first[0] and first[2] == 6
    run_with_loggers(store, stop_after=1)
    assert logged() == first

    prepare_folder(toy, store.folder, study | {"confirm.seeds": 3, "confirm.metrics": ["worst_group"]})
    run_with_loggers(store, stop_after=1)
    assert logged() == ({}, {}, 0)
    run_with_loggers(store)
    report = summary(store)
    assert logged() == (outcome_tags(report), dict(outcome_values(report)), 8)


def test_the_mirrors_of_a_renamed_method_keep_its_runs(tmp_path):
    with tarfile.open(ROOT / "tests" / "formats" / "study-2-renamed-method.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    store = Store(tmp_path / "out")
    client = MlflowClient(sqlite_url(store.folder / "mlflow.db"))
    experiment = client.create_experiment(store.manifest().spec.name, (store.folder / "mlflow-artifacts").as_uri())
    ids = []
    for trial in (each for each in store.trials() if each["method"] == "group-refit"):
        name = f"jtt-m-plus trial {trial['number']}"
        tags = {"jttm.run": name, "method": "jtt-m-plus", "mlflow.parentRunId": "lost", "note": "mine"}
        ids.append(client.create_run(experiment, tags=tags, run_name=name).info.run_id)
        length, penalty = trial["params"].values()
        for key, value in {"method": "jtt-m-plus", "plus_length": length, "plus_penalty": penalty}.items():
            client.log_param(ids[-1], key, value)
    url = sqlite_url(store.folder / "optuna.db")
    optuna.create_study(storage=url, study_name="jtt-m-plus", direction="maximize")

    for _ in range(2):
        assert run_with_loggers(store) == []
        assert_stores_agree(store.folder)
    runs = [mlflow_runs(store.folder)[f"group-refit trial {number}"] for number in (0, 1)]
    assert [(run.info.run_id, run.data.tags["method"], run.data.tags["note"]) for run in runs] == [
        (run_id, "group-refit", "mine") for run_id in ids
    ]
    assert sorted(optuna.get_all_study_names(url)) == ["erm", "group-refit", "jtt-m"]


def test_calls_that_fail_before_or_after_they_act_leave_no_gap_and_no_duplicate(toy, tmp_path, monkeypatch):
    store, _ = prepare_folder(toy, tmp_path / "out", STUDY)
    assert run_with_loggers(store, stop_after=4) == []
    client = MlflowClient(sqlite_url(store.folder / "mlflow.db"))
    url = sqlite_url(store.folder / "optuna.db")
    assert {run.info.status for run in client.search_runs(["1"])} == {"FINISHED", "KILLED"}
    assert {trial.state.name for trial in optuna.load_study(study_name="jtt-m", storage=url).trials} == {
        "COMPLETE",
        "WAITING",
    }

    generator = random.Random(0)
    faults = list(range(20))

    def unreliable(call):
        def attempt(*arguments, **options):
            if faults and generator.random() < 0.3:
                if faults.pop() % 2:
                    call(*arguments, **options)
                raise ConnectionError("lost")
            return call(*arguments, **options)

        return attempt

    for name in ("create_run", "log_batch", "set_terminated"):
        monkeypatch.setattr(MlflowClient, name, unreliable(getattr(MlflowClient, name)))
    for name in ("create_new_trial", "set_trial_state_values"):
        monkeypatch.setattr(optuna.storages.RDBStorage, name, unreliable(getattr(optuna.storages.RDBStorage, name)))
    assert (
        run_with_loggers(store, before_closing=lambda loggers: (wait_until(lambda: len(faults) < 10), faults.clear()))
        == []
    )
    assert_stores_agree(store.folder)
    assert "pruned" in {trial["state"] for trial in store.trials()}
    assert not client.search_runs(["1"], run_view_type=ViewType.DELETED_ONLY)
    for run in client.search_runs(["1"]):
        for name in ("stage2/loss", "errors", "check/worst_group", "validation/average"):
            steps = [point.step for point in client.get_metric_history(run.info.run_id, name)]
            assert len(steps) == len(set(steps))


def test_a_hanging_mlflow_holds_up_neither_the_study_nor_optuna(toy, tmp_path, monkeypatch):
    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")
    monkeypatch.setattr(loggers_module, "CLOSE_TIMEOUT_SECONDS", 8)
    shared = sqlite_url(tmp_path / "shared.db")
    with socket.create_server(("127.0.0.1", 0)) as silent:
        server = f"127.0.0.1:{silent.getsockname()[1]}"
        tracking = {"mlflow": f"http://me:hush@{server}", "optuna": shared}
        store, _ = prepare_folder(toy, tmp_path / "out", STUDY | {"tracking": tracking})
        started = time.monotonic()
        warnings = run_with_loggers(store, Tracking(**tracking))
    assert time.monotonic() - started < 100  # one request alone would wait 120 s
    assert warnings == [
        f"MLflow at http://{server} is incomplete (no answer within 8 seconds); run the study again to fill it in"
    ]
    assert not any(b"hush" in (store.root / name).read() for name in store.root.stamps())
    assert sorted(study.n_trials for study in optuna.get_all_study_summaries(shared)) == [1, 10]

    same_name, _ = prepare_folder(toy, tmp_path / "same_name", {"methods": "erm"})
    loggers = Loggers(same_name, LOCAL)
    loggers._loggers["optuna"] = background_logger.BackgroundLogger(
        lambda: loggers_module.OptunaLogger(same_name, shared), []
    )
    assert loggers.close("finished", None) == []
    assert sorted(study.n_trials for study in optuna.get_all_study_summaries(shared)) == [0, 1, 10]
