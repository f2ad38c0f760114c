"""What holds for every method, on one study of them all through real Ray, Optuna and MLflow."""

from pathlib import Path
from types import SimpleNamespace

import pytest

import jttm
from jttm.trainables.methods.builtin import METHODS
from jttm.trainables.pipeline.job import do_job
from jttm.trainables.pipeline.pipeline import Pipeline
from jttm.trainables.store.records import Failure
from jttm.trainables.store.store import Store
from tests.support.data import generated_rows, toy_study, write_jsonl
from tests.support.studies import prepare_folder, summary, work_through

TRIALS, FRESH_SEEDS = 3, [1000, 1001]


@pytest.fixture(scope="module")
def study(tmp_path_factory, tiny_bert):
    root = tmp_path_factory.mktemp("methods")
    sections = {"methods": list(METHODS), "search": {"trials": TRIALS}}
    settings = toy_study(root / "data", tiny_bert, **sections, confirm={"seeds": 2, "comparisons": [["dfr", "erm"]]})
    report = jttm.run(settings, root / "out", progress=False)
    return SimpleNamespace(settings=settings, report=report, store=Store(root / "out"))


def test_last_layers_share_their_encoders_and_resume(toy, tmp_path):
    sections = {"methods": ["erm", "dfr", "afr", "group-refit"], "search": {"trials": 6}, "confirm": {"seeds": 1}}
    whole, _ = prepare_folder(toy | sections, tmp_path / "whole")
    jobs = work_through(whole)
    assert len({job.key for job in jobs}) == len(jobs)
    # ERM's serves DFR; AFR has one; JTT-m-plus has one for each length, and its winner's on the fresh seed.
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
    def failing(store, order, device, callback):
        return Failure(message="no luck", repeatable=True) if order["encoder_only"] else do_job(store, order)

    store, _ = prepare_folder(toy | {"methods": ["erm", "afr"], "search": {"trials": 3}}, tmp_path / "out")
    assert len(work_through(store, work=failing, stop_after=9)) == 2
    assert {trial["failure"] for trial in summary(store)["trials"] if trial["method"] == "afr"} == {"no luck"}


@pytest.mark.parametrize("name", ["dfr", "group-refit"])
def test_rows_that_a_layer_has_learnt_by_heart_do_not_score(toy, tmp_path, name):
    write_jsonl(Path(toy["data"]["validation"]), rows := generated_rows(24, seed=3, noise=0.5))
    same = write_jsonl(tmp_path / "test.jsonl", rows)
    pipe = Pipeline(*prepare_folder(toy, tmp_path / "out", {"data.test": same, "groups": {}}))
    run = pipe.run(name, {"dfr_c": 1e4, "plus_length": 1, "plus_penalty": 1e-6}, 0, confirm=True)
    assert run["test"]["average"] > 0.9 and run["evaluations"][0]["validation"]["average"] < 0.75
