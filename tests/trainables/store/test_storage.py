"""Artifacts, a node's cache, and the lease that locks a study folder on S3. tests/cluster runs them on S3."""

import shutil
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from safetensors.torch import load_file

import jttm
from jttm.study.prepare.folder import open_study
from jttm.trainables.pipeline.pipeline import Pipeline
from jttm.trainables.store.storage import lease
from jttm.trainables.store.storage.artifact import Artifact
from jttm.trainables.store.storage.path import LocalPath, Locked
from jttm.trainables.store.store import Store
from tests.support.commands import wait_until
from tests.support.studies import prepare_folder


def test_of_two_writers_the_first_to_finish_is_kept(tmp_path):
    artifact = Artifact(LocalPath(tmp_path / "run"))
    with artifact.drafted() as slow:
        (slow / "file").write_text("slow")
        with artifact.drafted() as quick:
            (quick / "file").write_text("quick")
    assert artifact.read("file") == b"quick"
    assert artifact.damage() is None
    assert [path.name for path in tmp_path.iterdir()] == ["run"]


@pytest.mark.parametrize("weights", ["safetensors", "pickle"])
def test_a_node_fetches_data_and_model_once_and_needs_no_other_source(toy, tiny_bert, tmp_path, monkeypatch, weights):
    expected = Pipeline(prepare_folder(toy, tmp_path / "plain")[0]).run("erm", {}, 0)["evaluations"]
    model = shutil.copytree(tiny_bert, tmp_path / "model")
    if weights == "pickle":
        torch.save(load_file(model / "model.safetensors"), model / "pytorch_model.bin")
        (model / "model.safetensors").unlink()
    with open_study(Store(tmp_path / "out"), toy, {"model.name": model}, for_cluster=True):
        shutil.rmtree(model)
    assert not list(tmp_path.glob("out/**/*.bin"))

    fetched = []
    fetch = Artifact.fetch

    def record_and_fetch(artifact, target):
        fetched.append(artifact.name)
        fetch(artifact, target)

    monkeypatch.setattr(Artifact, "fetch", record_and_fetch)
    for seed in (1, 0):
        store = Store(tmp_path / "out", node_cache=tmp_path / "node")
        run = Pipeline(store).run("erm", {}, seed)
    assert sorted(fetched) == ["pretrained", "train", "validation"]
    assert [epoch["loss"] for epoch in run["evaluations"]] == [epoch["loss"] for epoch in expected]


@pytest.mark.parametrize(
    ("uri", "cause"),
    [
        ("gs://bucket/study", "neither a folder nor an s3:// URI"),
        ("s3://bucket", "should name a bucket and a folder"),
        ("s3://bucket/a//b", "should name a bucket and a folder"),
        ("s3://key:hush@bucket/study", "go in AWS_ACCESS_KEY_ID"),
        ("s3://key:hu/sh@bucket/study", "go in AWS_ACCESS_KEY_ID"),
        ("s3://bucket/study?secret_key=hush", "go in AWS_ACCESS_KEY_ID"),
    ],
)
def test_a_bad_study_folder_uri_is_refused_before_any_request(uri, cause):
    with pytest.raises(jttm.InputError, match=cause) as refusal:
        jttm.status(uri)
    assert "hush" not in str(refusal.value)


@pytest.fixture
def lock_folder(tmp_path, monkeypatch):
    monkeypatch.setattr(lease, "SECONDS_BETWEEN_HEARTBEATS", 0.1)
    monkeypatch.setattr(lease, "SECONDS_TO_EXPIRY", 2.0)
    return LocalPath(tmp_path / "lock")


def test_a_lease_keeps_others_out_until_it_is_released(lock_folder):
    with lease.hold(lock_folder, 0):
        assert lease.is_held(lock_folder)
        with pytest.raises(Locked), lease.hold(lock_folder, 0):
            pass
        assert lease.is_held(lock_folder)
    assert not lease.is_held(lock_folder)
    assert lock_folder.names() == []


def test_simultaneous_claimants_never_hold_the_lease_together(lock_folder):
    inside = []
    start = threading.Barrier(4)

    def claim(_):
        start.wait()
        with lease.hold(lock_folder, None):
            inside.append(1)
            time.sleep(0.1)
            together = len(inside)
            inside.pop()
        return together

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(claim, range(4))) == [1] * 4


@pytest.mark.parametrize("where", ["here", "elsewhere"])
def test_a_dead_holders_lease_is_taken_over(lock_folder, where):
    with subprocess.Popen([sys.executable, "-c", ""]) as dead:
        pass
    machine = lease._machine_id() if where == "here" else "another"
    (lock_folder / "old").write_json({"machine": machine, "process": dead.pid, "time": time.time() + 3600})
    started = time.monotonic()
    with lease.hold(lock_folder, 0):
        assert "old" not in lock_folder.names()
    assert (time.monotonic() - started >= lease.SECONDS_TO_EXPIRY) == (where == "elsewhere")


def test_a_holder_that_was_taken_over_is_interrupted(lock_folder):
    interrupts = []

    def remove_claim_and_check():
        lock_folder.remove()  # on every poll, since a heartbeat in progress may write the claim again
        return interrupts

    previous_handler = signal.signal(signal.SIGINT, lambda *_: interrupts.append(1))
    try:
        with lease.hold(lock_folder, 0):
            wait_until(remove_claim_and_check, seconds=10)
    finally:
        signal.signal(signal.SIGINT, previous_handler)
    assert interrupts == [1]
