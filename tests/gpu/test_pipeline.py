from dataclasses import replace

import pytest
import torch

import jttm
from benchmarks.gpu.folder import LabelledTexts, write_study_folder
from jttm.study.config.defaults import DEFAULTS, TRAINING
from jttm.trainables.methods.builtin import METHODS
from jttm.trainables.pipeline.pipeline import Pipeline
from jttm.trainables.training import fit
from jttm.trainables.training.callback import Callback
from tests.support.data import generated_rows

PARAMS = {
    "erm_epochs": 2,
    "upweight": 2.5,
    "mahalanobis_threshold": 0.9,
    "epoch_multiplier": 1,
    "refit_penalty": 0.1,
    "dro_step": 0.01,
    "dfr_c": 3.0,
    "afr_gamma": 1.0,
    "afr_penalty": 0.01,
}


def study_folder(folder, model, precision="auto", checkpoint_minutes=10):
    sizes = {"train": 160, "validation": 80, "test": 60}
    splits = {}
    for name, size in sizes.items():
        rows = generated_rows(size, seed=size, noise=0)
        texts = [[row[column] for row in rows] for column in ("claim", "evidence")]
        splits[name] = LabelledTexts(texts, [row["label"] for row in rows])
    spec = replace(DEFAULTS.model, name=str(model), max_length=32)
    training = replace(
        TRAINING, epochs=3, batch_size=16, learning_rate=3e-3, precision=precision, evaluations_per_epoch=1
    )
    return write_study_folder(folder, splits, spec, training, checkpoint_minutes)


@pytest.mark.gpu
@pytest.mark.parametrize("method", METHODS)
def test_each_method_trains_and_is_scored_on_the_gpu(tiny_bert, tmp_path, method):
    store = study_folder(tmp_path, tiny_bert)
    run = Pipeline(store, "cuda").run(method, PARAMS, seed=0, confirm=True)
    assert run["device"] == torch.cuda.get_device_name()
    assert sum(count["total"] for count in run["test"]["groups"].values()) == 60


class Stopped(Exception):
    pass


class StopAfterEverySeventhStep(Callback):
    steps = 0

    def progress(self, fraction, seconds):
        self.steps += fraction < 1
        if fraction < 1 and self.steps % 7 == 0:
            raise Stopped


@pytest.mark.parametrize(
    ("device", "precision"),
    [("cpu", "bf16"), *(pytest.param("cuda", kind, marks=pytest.mark.gpu) for kind in ("bf16", "fp16"))],
)
def test_mixed_precision_resumes_from_a_checkpoint(tiny_bert, tmp_path, monkeypatch, device, precision):
    monkeypatch.setattr(fit, "STEPS_BETWEEN_CHECKS", 1)

    def train(name, callback):
        store = study_folder(tmp_path / name, tiny_bert, precision, checkpoint_minutes=1e-9)
        stops = 0
        while True:
            try:
                run = Pipeline(store, device, callback).run("group-dro", PARAMS, seed=0)
                return [evaluation["loss"] for evaluation in run["evaluations"]], stops
            except Stopped:
                stops += 1

    expected, _ = train("plain", Callback())
    losses, stops = train("stopped", StopAfterEverySeventhStep())
    assert stops >= 3
    assert losses == pytest.approx(expected, rel=0.05)


@pytest.mark.gpu
def test_the_estimate_times_the_gpu_that_a_trial_would_get(toy):
    for package in ("optuna", "pydantic", "ray", "mlflow", "datasets"):
        pytest.importorskip(package)
    estimate = jttm.check(toy, estimate=True)["estimate"]
    assert estimate["device"] == torch.cuda.get_device_name()
    assert estimate["rows_a_second"] > 0
