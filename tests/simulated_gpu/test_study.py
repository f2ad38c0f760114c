"""Whole commands on a simulated GPU, in this process."""

import pickle
import shutil
import sys
from collections import Counter
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file
from transformers import AutoModelForSequenceClassification, AutoTokenizer

import jttm
from jttm.study.config import defaults, models
from jttm.study.results.extra_tests import score_extra_tests
from jttm.trainables.data.batch import Batcher
from jttm.trainables.pipeline.job import do_job
from jttm.trainables.store.store import Store
from jttm.trainables.training import fit
from tests.support.data import generated_rows, toy_study, write_jsonl
from tests.support.models import save_tiny_model
from tests.support.pretend_cuda import pretend_cuda
from tests.support.studies import prepare_folder, summary, work_through

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("simulated-gpu")]

TEST_ROWS = generated_rows(60, seed=60)
SHORT = {
    "training": {"epochs": 1, "batch_size": 64, "learning_rate": 1e-2},
    "search": {"trials": 1, "space": {"erm_epochs": 1, "upweight": 2}},
}


@contextmanager
def on_the_gpu_alone():
    """Simulate a GPU, and fail if a model ran on the CPU, except on the single row with which it is tested."""
    rows = Counter()
    create = Batcher.__init__

    def count(batcher, tokens, runtime, *others):
        rows[runtime.device.type] += len(tokens) - 1
        create(batcher, tokens, runtime, *others)

    with pretend_cuda(), pytest.MonkeyPatch.context() as patch:
        patch.setattr(Batcher, "__init__", count)
        yield
    assert rows["cuda"] and not rows["cpu"]


class Killed(BaseException):
    pass


def gpu_job(store, spec, _, callback):
    assert do_job(store, spec, "cuda", callback) is None


class Finished(NamedTuple):
    study: dict
    store: Store
    model: Path  # the export
    resumed_at: list[int]  # the step at which each restored run went on


@pytest.fixture(scope="module")
def shallow_bert(tmp_path_factory):
    return save_tiny_model(tmp_path_factory.mktemp("shallow"), num_hidden_layers=2)


@pytest.fixture(scope="module")
def simulated(tmp_path_factory, shallow_bert):
    """A study that was killed in the middle of its first run, and then resumed, finished and exported."""
    folder = tmp_path_factory.mktemp("simulated")
    sections = {"methods": ["erm", "jtt-m", "group-dro", "group-refit", "afr", "dfr"]}
    study = toy_study(folder / "data", shallow_bert, **SHORT, **sections, confirm={"seeds": 1}, checkpoint_minutes=1e-9)
    study["data"]["extra_tests"] = {"again": str(write_jsonl(folder / "again.jsonl", TEST_ROWS))}
    resumed_at = []
    restore = fit.Trainer.restore

    def killed_job(store, spec, device, callback):
        def kill(fraction, seconds):
            if fraction > 0.5:
                raise Killed

        callback.progress = kill
        gpu_job(store, spec, device, callback)

    def note_and_restore(trainer, position, tensors):
        resumed_at.append(position["step"])
        restore(trainer, position, tensors)

    with on_the_gpu_alone(), pytest.MonkeyPatch.context() as patch:
        store, _ = prepare_folder(study, folder / "out")
        patch.setattr(fit, "STEPS_BETWEEN_CHECKS", 1)
        patch.setattr(fit.Trainer, "restore", note_and_restore)
        with pytest.raises(Killed):
            work_through(store, work=killed_job)
        prepare_folder(study | {"checkpoint_minutes": 10}, folder / "out")
        work_through(store, work=gpu_job)
        jttm.export(store.folder, folder / "model", method="group-refit")
    return Finished(study, store, folder / "model", resumed_at)


@torch.no_grad()
def plain_labels(model, rows):
    """Return what transformers predicts on the CPU, outside the simulation."""
    network = AutoModelForSequenceClassification.from_pretrained(model)
    texts = [[row[column] for row in rows] for column in ("claim", "evidence")]
    logits = network(**AutoTokenizer.from_pretrained(model)(*texts, padding=True, return_tensors="pt")).logits
    return np.array([network.config.id2label[index] for index in logits.argmax(1).tolist()])


def plain_accuracy(model):
    return np.mean(plain_labels(model, TEST_ROWS) == [row["label"] for row in TEST_ROWS])


def test_a_killed_study_resumes_from_its_checkpoint_and_finishes(simulated):
    assert len(simulated.resumed_at) == 1 and simulated.resumed_at[0] > 0
    assert set(summary(simulated.store)["methods"]) == set(simulated.study["methods"])
    assert work_through(simulated.store, work=gpu_job) == []


def test_evaluate_and_predict_agree_with_transformers_on_the_cpu(simulated):
    with on_the_gpu_alone():
        result = jttm.evaluate(simulated.model, TEST_ROWS)
        predicted = jttm.predict(simulated.model, TEST_ROWS, progress=False, as_dataframe=True)
    assert result["average"] == pytest.approx(plain_accuracy(simulated.model))
    assert predicted["prediction"].tolist() == plain_labels(simulated.model, TEST_ROWS).tolist()


def test_repair_undoes_a_shifted_bias(simulated, tmp_path):
    shifted = shutil.copytree(simulated.model, tmp_path / "shifted")
    rows = generated_rows(400, seed=1)
    rows = [row | {"label": str(label)} for row, label in zip(rows, plain_labels(shifted, rows), strict=True)]
    weights = load_file(shifted / "model.safetensors")
    weights["classifier.bias"][0] += 5
    save_file(weights, shifted / "model.safetensors", {"format": "pt"})
    with on_the_gpu_alone():
        result = jttm.repair(shifted, rows, tmp_path / "repaired", progress=False)
    assert result["confirmed"]
    assert np.mean(plain_labels(tmp_path / "repaired", rows) == [row["label"] for row in rows]) > 0.8


def test_extra_tests_run_on_a_worker_that_has_the_gpu_and_lacks_the_file(simulated, tmp_path):
    store = Store(shutil.copytree(simulated.store.folder, tmp_path / "out"))
    file = Path(simulated.study["data"]["extra_tests"]["again"])

    def on_a_worker(work):
        hidden = file.rename(tmp_path / "hidden")
        with on_the_gpu_alone():
            outputs = pickle.dumps(pickle.loads(pickle.dumps(work))())
        hidden.rename(file)
        return pickle.loads(outputs)

    score_extra_tests(store, on_a_worker)
    scores = store.extra_tests()["again"]["methods"]
    assert scores["group-refit"]["average"] == pytest.approx(plain_accuracy(simulated.model))
    score_extra_tests(store, lambda work: pytest.fail("stored scores need no worker"))


def test_the_pilot_and_a_frozen_study_use_the_gpu(tmp_path, shallow_bert, monkeypatch):
    listed = [defaults.Candidate(str(shallow_bert), freeze) for freeze in (True, False)]
    monkeypatch.setattr(defaults, "candidates", lambda *arguments: listed)
    monkeypatch.setattr(defaults, "training_length", lambda *arguments: {"epochs": 1})
    monkeypatch.setattr(models, "is_english", lambda rows: True)
    monkeypatch.setattr("jttm.study.config.pilot.MARGIN", 2)  # The frozen candidate stays ahead.
    study = toy_study(tmp_path / "data", "auto", **SHORT, methods=["jtt-m", "class-offsets"])
    with on_the_gpu_alone():
        store, manifest = prepare_folder(study, tmp_path / "out")
        work_through(store, work=gpu_job)
        jttm.export(store.folder, tmp_path / "model")
    assert manifest.spec.model.freeze
    assert len(plain_labels(tmp_path / "model", TEST_ROWS)) == len(TEST_ROWS)


@pytest.mark.parametrize("module", ["pipeline.pipeline", "training.embedding", "results.table_classifier"])
def test_the_simulation_fails_if_a_model_is_not_moved_to_the_gpu(simulated, tmp_path, monkeypatch, capsys, module):
    move = torch.nn.Module.to

    def move_except_in_that_module(model, *arguments):
        return model if sys._getframe(1).f_globals["__name__"].endswith(module) else move(model, *arguments)

    monkeypatch.setattr(torch.nn.Module, "to", move_except_in_that_module)
    with pretend_cuda(), pytest.raises(Exception, match="same device"):
        if module == "results.table_classifier":
            jttm.evaluate(simulated.model, TEST_ROWS)
        else:
            overrides = {"model.freeze": module == "training.embedding"}
            work_through(prepare_folder(simulated.study, tmp_path / "out", overrides)[0], work=gpu_job)
