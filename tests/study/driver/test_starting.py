"""What goes wrong before the first run, on users' machines."""

import subprocess
import sys
from importlib import import_module

import pytest
import torch
from mlflow import MlflowClient

import jttm
from jttm.study.scheduler import dispatcher as dispatcher_module
from jttm.study.tracking import mlflow_artifacts
from jttm.study.tracking.sqlite import sqlite_url
from jttm.trainables.training.hardware import allotted_cpus
from tests.support.commands import ROOT
from tests.support.studies import dispatcher_for, prepare_folder


def test_a_gpu_that_torch_cannot_use_is_named_before_anything_is_written(toy, tmp_path, monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    with pytest.raises(jttm.InputError, match="driver is too old"):
        jttm.run(toy, tmp_path / "out", progress=False)
    assert not (tmp_path / "out").exists()


def test_tune_does_not_send_the_drivers_aws_keys_to_workers(monkeypatch):
    from ray.tune.execution.class_cache import _ActorClassCache

    import_module("jttm.study.driver.tuner")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "hush")
    assert "hush" not in str(_ActorClassCache().get(type("Trial", (), {}))._default_options["runtime_env"])


def test_slurm_limits_the_cpus(monkeypatch):
    monkeypatch.setenv("SLURM_CPUS_PER_TASK", "1")
    assert allotted_cpus() == 1


@pytest.mark.parametrize("has_reported", [False, True])
def test_a_worker_that_never_starts_ends_the_study(toy, tmp_path, monkeypatch, has_reported):
    _, dispatcher = dispatcher_for(prepare_folder(toy, tmp_path / "out")[0], [{"CPU": 1}])
    assert dispatcher.next_config("first")
    if has_reported:
        dispatcher.on_report("first", "progress", None, 0.0, 0.0)
    monkeypatch.setattr(dispatcher_module, "MAX_MINUTES_TO_START_A_WORKER", 0)
    monkeypatch.setattr(dispatcher_module, "SECONDS_BETWEEN_COUNTS", 0)
    if has_reported:
        assert dispatcher.next_config("second") is None
    else:
        with pytest.raises(jttm.StudyFailed, match="started no worker"):
            dispatcher.next_config("second")


def test_an_artifact_root_on_s3_asks_for_boto3(tmp_path, monkeypatch):
    uri = sqlite_url(tmp_path / "server.db")
    MlflowClient(uri).create_experiment("mine", "s3://bucket/files")
    monkeypatch.setattr(mlflow_artifacts, "find_spec", lambda name: None)
    assert "`aws` extra" in mlflow_artifacts.artifact_warnings(uri, "mine")[0]
    assert mlflow_artifacts.artifact_warnings(uri, "another") == []


def test_databricks_is_accepted_with_a_workspace_path(toy, tmp_path):
    with pytest.raises(jttm.InputError, match="workspace path"):
        jttm.check(toy, overrides={"tracking.mlflow": "databricks://profile"})
    store, _ = prepare_folder(toy, tmp_path / "out", {"tracking.mlflow": "databricks", "name": "/Shared/mine"})
    assert store.manifest().spec.tracking.mlflow == "databricks"


def test_windows_gets_one_line_and_no_traceback():
    code = "import sys; sys.platform = 'win32'; from jttm.study.cli import main"
    ended = subprocess.run([sys.executable, "-c", code], cwd=ROOT, capture_output=True, text=True, check=False)
    assert ended.returncode == 1 and ended.stderr.count("\n") == 1 and "WSL" in ended.stderr
