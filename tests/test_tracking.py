"""Mirrors that fail or hang, shared servers, and the secrets in their URIs."""

import json
import random
import socket
import time
from urllib.parse import quote

import optuna
import pytest
from hypothesis import given
from hypothesis import strategies as st
from mlflow import MlflowClient
from mlflow.entities import ViewType

import jttm
from benchmarks.stand_in import stand_in_job
from jttm.study.commands.report import write_report
from jttm.study.config.loading import load_settings
from jttm.study.scheduler.planner import Planner
from jttm.study.tracking import background_logger as feed
from jttm.study.tracking import loggers as background
from jttm.study.tracking.loggers import Mirrors
from jttm.study.tracking.sqlite import sqlite_url
from jttm.trainables.secrets import public_address, redacted, secrets_in
from jttm.trainables.store.records import activity
from tests.support.commands import wait_until
from tests.support.studies import prepare_folder, work_through
from tests.support.tracking import assert_stores_agree

STUDY = {"methods": ["erm", "jtt-m"], "search": {"trials": 10, "pruner": "median"}, "confirm.seeds": 1}
LOCAL = {"mlflow": None, "optuna": None}


@pytest.fixture(autouse=True)
def quick(monkeypatch):
    monkeypatch.setenv("STAND_IN_SECONDS", "0")
    monkeypatch.setattr(feed, "FIRST_PAUSE_SECONDS", 0.01)
    monkeypatch.setattr(feed, "LONGEST_PAUSE_SECONDS", 0.01)


def mirrored(store, tracking=LOCAL, stop_after=None, before_closing=lambda mirrors: None):
    mirrors = Mirrors(store, tracking)
    mirrors.open(Planner(store, None).all_trials())
    work_through(store, work=stand_in_job.do_job, on_trial=mirrors.trial_changed, stop_after=stop_after)
    outcome = activity("interrupted" if stop_after else "finished")
    store.write_activity(outcome)
    before_closing(mirrors)
    return mirrors.close(outcome["state"], None if stop_after else write_report(store))


def test_calls_that_fail_before_or_after_they_act_leave_no_gap_and_no_duplicate(toy, tmp_path, monkeypatch):
    store, _ = prepare_folder(toy, tmp_path / "out", STUDY)
    assert mirrored(store, stop_after=4) == []
    client, url = MlflowClient(sqlite_url(store.folder / "mlflow.db")), sqlite_url(store.folder / "optuna.db")
    assert {run.info.status for run in client.search_runs(["1"])} == {"FINISHED", "KILLED"}
    assert {trial.state.name for trial in optuna.load_study(study_name="jtt-m", storage=url).trials} == {
        "COMPLETE",
        "WAITING",
    }

    generator, faults = random.Random(0), list(range(20))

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
    assert mirrored(store, before_closing=lambda mirrors: (wait_until(lambda: len(faults) < 10), faults.clear())) == []
    assert_stores_agree(store.folder)
    assert "pruned" in {trial["state"] for trial in store.trials()}
    assert not client.search_runs(["1"], run_view_type=ViewType.DELETED_ONLY)
    for run in client.search_runs(["1"]):
        for name in ("stage2/loss", "errors", "check/worst_group", "validation/average"):
            steps = [point.step for point in client.get_metric_history(run.info.run_id, name)]
            assert len(steps) == len(set(steps))


def test_a_hanging_mlflow_holds_up_neither_the_study_nor_optuna(toy, tmp_path, monkeypatch):
    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")
    monkeypatch.setattr(background, "PATIENCE_SECONDS", 8)
    shared = sqlite_url(tmp_path / "shared.db")
    with socket.create_server(("127.0.0.1", 0)) as silent:
        server = f"127.0.0.1:{silent.getsockname()[1]}"
        tracking = {"mlflow": f"http://me:hush@{server}", "optuna": shared}
        store, _ = prepare_folder(toy, tmp_path / "out", STUDY | {"tracking": tracking})
        started = time.monotonic()
        warnings = mirrored(store, tracking)
    assert time.monotonic() - started < 100  # one request alone would wait 120 s
    assert warnings == [
        f"MLflow at http://{server} is incomplete (no answer within 8 seconds); run the study again to fill it in"
    ]
    assert not any(b"hush" in (store.root / name).read() for name in store.root.stamps())
    assert sorted(study.n_trials for study in optuna.get_all_study_summaries(shared)) == [1, 10]

    namesake, _ = prepare_folder(toy, tmp_path / "namesake", {"methods": "erm"})
    mirrors = Mirrors(namesake, LOCAL)
    mirrors._feeds["optuna"] = feed.Feed(lambda: background.OptunaMirror(namesake, shared), [])
    assert mirrors.close("finished", None) == []
    assert sorted(study.n_trials for study in optuna.get_all_study_summaries(shared)) == [0, 1, 10]


@given(st.text(min_size=1).map(lambda text: f"<{text}>"), st.sampled_from(["password", "sslpassword", "access_token"]))
def test_no_spelling_of_a_secret_survives(secret, name):
    encoded = quote(secret, safe="")
    for uri in (f"postgresql://me:{encoded}@host:5432/db", f"postgresql://host:5432/db?a=1&{name}={encoded}"):
        assert public_address(uri) == "postgresql://host:5432/db"
        assert encoded not in redacted(f"cannot reach '{uri}' now")
        assert redacted(f"{secret} {encoded}", secrets_in(uri)) == "*** ***"


@pytest.mark.parametrize(
    ("override", "cause"),
    [
        ("tracking.mlflow=postgresql://me:hush@host/db", "http:// or https://"),
        ("tracking.mlflow=http://me:hush@hush@host", "percent-encode"),
        ("tracking.mlflow=http://me:hush/hush@host", "percent-encode"),
        ("tracking.optuna=postgresql://me:hush hush@host/db", "percent-encode"),
        ("tracking.optuna=me:hush@host/db", "not a valid URI"),
        ("tracking.optuna=nonsense://me:hush@host/db", "should be a database URL"),
        ("tracking.optuna=mssql+pymssql://me:hush@host/db", "needs the package pymssql"),
        ("tracking.optuna=sqlite:///relative.db", "absolute path"),
        ("tracking=http://me:hush@host", "should hold keys and values"),
        ("tracking.mlflow=['http://me:hush@host?token=hush']", "valid string"),
        ("tracking.mlflow:http://me:hush@host", "--set takes key.path=value"),
        ("search.prune_at=[0.5, 0.5]", "distinct fractions"),
        ("search.prune_at=0.333", "whole hundredths"),
        ("search.prune_at=1", "less than or equal to 0.99"),
        ("max_hours=0", "greater than 0"),
        ("stage1_cache=ftp://me:hush@host/cache", "neither a folder nor"),
    ],
)
def test_a_bad_setting_is_refused_without_its_secret(toy, override, cause):
    with pytest.raises(jttm.InputError, match=cause) as refusal:
        load_settings(toy, [override])
    assert "hush" not in json.dumps([str(refusal.value), str(refusal.value.__cause__)])


@pytest.mark.parametrize(
    ("address", "cause"),
    [("ray://127.0.0.1:10001", "ray job submit"), ("head", "HOST:PORT"), ("127.0.0.1:{port}", "no Ray head answers")],
)
def test_a_bad_ray_address_is_refused_before_anything_is_written(toy, tmp_path, monkeypatch, address, cause):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        monkeypatch.setenv("RAY_ADDRESS", address.format(port=closed.getsockname()[1]))
        with pytest.raises(jttm.InputError, match=cause):
            jttm.run(toy, tmp_path / "out")
    assert not (tmp_path / "out").exists()
