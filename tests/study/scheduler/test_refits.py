"""Scheduling of the methods that refit a last layer on a shared encoder."""

from pathlib import Path

import pytest

import jttm
from jttm.trainables.pipeline.job import do_job
from jttm.trainables.pipeline.pipeline import Pipeline
from jttm.trainables.store.records import Failure
from tests.support.data import generated_rows, write_jsonl
from tests.support.studies import prepare_folder, summary, work_through

pytestmark = pytest.mark.slow


def test_last_layers_share_their_encoders_and_resume(toy, tmp_path):
    sections = {"methods": ["erm", "dfr", "afr", "group-refit"], "search": {"trials": 6}, "confirm": {"seeds": 1}}
    whole, _ = prepare_folder(toy | sections, tmp_path / "whole")
    jobs = work_through(whole)
    assert len({job.key for job in jobs}) == len(jobs)
    # DFR shares ERM's two runs, and AFR has two. group-refit has one for each length, and one on the fresh seed.
    assert sum(job.encoder is None for job in jobs) == summary(whole)["work"]["stage2_runs"] == 2 + 2 + 3

    pieces, _ = prepare_folder(toy | sections, tmp_path / "pieces")
    while work_through(pieces, stop_after=7):
        pass
    assert summary(pieces)["methods"] == summary(whole)["methods"]

    for name in (whole.root / "weights").names():
        whole.weights(name).remove()
    work_through(whole)
    assert jttm.export(whole.folder, tmp_path / "model", method="group-refit")["test"]


def test_an_encoder_that_fails_takes_its_last_layers_with_it(toy, tmp_path):
    def failing(store, spec, device, callback):
        return Failure(message="no luck", repeatable=True) if spec.kind == "encoder" else do_job(store, spec)

    store, _ = prepare_folder(toy | {"methods": ["erm", "afr"], "search": {"trials": 3}}, tmp_path / "out")
    assert len(work_through(store, work=failing, stop_after=9)) == 2
    assert {trial["failure"] for trial in summary(store)["trials"] if trial["method"] == "afr"} == {"no luck"}


@pytest.mark.parametrize("name", ["dfr", "group-refit"])
def test_memorised_validation_rows_do_not_raise_the_validation_score(toy, tmp_path, name):
    rows = generated_rows(24, seed=3, noise=0.5)
    write_jsonl(Path(toy["data"]["validation"]), rows)
    same = write_jsonl(tmp_path / "test.jsonl", rows)
    pipe = Pipeline(prepare_folder(toy, tmp_path / "out", {"data.test": same, "groups": {}})[0])
    run = pipe.run(name, {"dfr_c": 1e4, "epoch_multiplier": 1, "refit_penalty": 1e-6}, 0, confirm=True)
    assert run["test"]["average"] > 0.9 and run["evaluations"][0]["validation"]["average"] < 0.75
