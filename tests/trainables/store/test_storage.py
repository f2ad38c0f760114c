"""Bundles, the node's cache, and the lease that locks a store on S3. The cluster scenarios run them on a real S3."""

import os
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
from jttm.study.config.loading import load_settings
from jttm.study.prepare.folder import opened
from jttm.trainables.pipeline.pipeline import Pipeline
from jttm.trainables.store.storage import lease
from jttm.trainables.store.storage.artifact import Artifact
from jttm.trainables.store.storage.path import LocalPath, Locked
from jttm.trainables.store.store import Store
from tests.support.commands import wait_until
from tests.support.studies import prepare_folder


def test_of_two_writers_the_first_to_finish_counts(tmp_path):
    artifact = Artifact(LocalPath(tmp_path / "run"))
    with artifact.drafted() as slow:
        (slow / "file").write_text("slow")
        with artifact.drafted() as quick:
            (quick / "file").write_text("quick")
    assert (artifact.read("file"), artifact.damage(), os.listdir(tmp_path)) == (b"quick", None, ["run"])  # noqa: PTH208


@pytest.mark.parametrize("weights", ["safetensors", "pickle"])
def test_a_node_fetches_data_and_model_once_and_needs_no_other_source(toy, tiny_bert, tmp_path, monkeypatch, weights):
    expected = Pipeline(*prepare_folder(toy, tmp_path / "plain")).run("erm", {}, 0)["evaluations"]
    model = shutil.copytree(tiny_bert, tmp_path / "model")
    if weights == "pickle":
        torch.save(load_file(model / "model.safetensors"), model / "pytorch_model.bin")
        (model / "model.safetensors").unlink()
    with opened(Store(tmp_path / "out"), load_settings(toy, {"model.name": model}), for_cluster=True):
        shutil.rmtree(model)
    assert not list(tmp_path.glob("out/**/*.bin"))

    fetched, fetch = [], Artifact.fetch
    monkeypatch.setattr(Artifact, "fetch", lambda self, target: (fetched.append(self.name), fetch(self, target)))
    for seed in (1, 0):
        store = Store(tmp_path / "out", node_cache=tmp_path / "node")
        run = Pipeline(store, store.study_config()).run("erm", {}, seed)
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
def test_a_bad_store_uri_is_refused_before_any_request(uri, cause):
    with pytest.raises(jttm.InputError, match=cause) as refusal:
        jttm.status(uri)
    assert "hush" not in str(refusal.value)


@pytest.fixture
def leases(tmp_path, monkeypatch):
    monkeypatch.setattr(lease, "SECONDS_BETWEEN_BEATS", 0.1)
    monkeypatch.setattr(lease, "SECONDS_TO_EXPIRY", 2.0)
    return LocalPath(tmp_path / "lock")


def test_a_lease_keeps_others_out_until_it_is_released(leases):
    with lease.held(leases, 0):
        assert lease.is_held(leases)
        with pytest.raises(Locked), lease.held(leases, 0):
            pass
        assert lease.is_held(leases)
    assert not lease.is_held(leases) and leases.names() == []


def test_claimants_that_come_at_once_never_hold_it_together(leases):
    inside, start = [], threading.Barrier(4)

    def claim(_):
        start.wait()
        with lease.held(leases, None):
            inside.append(1)
            time.sleep(0.1)
            together = len(inside)
            inside.pop()
        return together

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(claim, range(4))) == [1] * 4


@pytest.mark.parametrize("where", ["here", "elsewhere"])
def test_a_dead_holders_lease_is_not_in_the_way(leases, where):
    with subprocess.Popen([sys.executable, "-c", ""]) as dead:
        pass
    machine = lease._machine() if where == "here" else "another"
    (leases / "old").write_json({"machine": machine, "process": dead.pid, "time": time.time() + 3600})
    started = time.monotonic()
    with lease.held(leases, 0):
        assert "old" not in leases.names()
    assert (time.monotonic() - started >= lease.SECONDS_TO_EXPIRY) == (where == "elsewhere")


def test_a_holder_that_was_taken_over_is_interrupted(leases):
    interrupts = []
    before = signal.signal(signal.SIGINT, lambda *_: interrupts.append(1))
    try:
        with lease.held(leases, 0):
            wait_until(lambda: leases.remove() or interrupts, seconds=10)
    finally:
        signal.signal(signal.SIGINT, before)
    assert interrupts == [1]
