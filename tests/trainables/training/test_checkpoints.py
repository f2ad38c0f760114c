"""A stopped run resumes from its checkpoint, and gives the same results as an uninterrupted one."""

import math
import os

import pytest

from jttm.trainables.metrics.scores import rank_key, score
from jttm.trainables.models.saving import load_saved_classifier
from jttm.trainables.pipeline.pipeline import Pipeline
from jttm.trainables.runtime import Runtime
from jttm.trainables.store.store import Store
from jttm.trainables.training import fit
from jttm.trainables.training.callback import Callback
from jttm.trainables.training.prediction import predict
from jttm.trainables.training.trainer import Trainer
from tests.support.studies import prepare_folder

pytestmark = pytest.mark.slow

PARAMS = {"erm_epochs": 2, "upweight": 2.5, "mahalanobis_threshold": 0.9}
EVERY_STEP = {"checkpoint_minutes": 1e-9, "training.batch_size": 48}


class Stopped(Exception):
    pass


class StopEvery(Callback):
    def __init__(self, steps):
        self.steps = steps
        self.seen = 0

    def progress(self, fraction, seconds):
        if fraction < 1:
            self.seen += 1
            if self.seen % self.steps == 0:
                raise Stopped


@pytest.fixture
def steps_taken(monkeypatch):
    taken = []
    train_on = Trainer._train_on

    def record_and_train(trainer, batch):
        taken.append(trainer.step)
        train_on(trainer, batch)

    monkeypatch.setattr(fit, "STEPS_BETWEEN_CHECKS", 1)
    monkeypatch.setattr(Trainer, "_train_on", record_and_train)
    return taken


def train(store, callback=None, device="cpu", check_at=(0.3, 0.6)):
    """Finish a run, resuming it whenever `callback` stops it."""
    while True:
        try:
            return Pipeline(store, device, callback).run("jtt-m", PARAMS, 0, True, 0, check_at)
        except Stopped:
            assert len(list(store.folder.glob("checkpoints/*/*"))) == 1


def results(store):
    files = [*store.folder.glob("stage?/*/*.parquet"), *store.folder.glob("weights/*/*.safetensors")]
    [run] = [folder.run() for folder in store.runs("stage2")]
    return {path.relative_to(store.folder): path.read_bytes() for path in files} | {
        "losses": [evaluation["loss"] for evaluation in run["evaluations"]],
        "test": run["test"],
    }


@pytest.mark.parametrize(
    "overrides",
    [
        {"training.evaluations_per_epoch": 3},
        {"training.optimizer": "sgd", "training.warmup": 0.3, "model.head": "relu"},
    ],
    ids=str,
)
def test_stopping_after_any_step_changes_no_bit_and_repeats_no_step(toy, tmp_path, steps_taken, overrides):
    plain, stopped = (prepare_folder(toy, tmp_path / name, EVERY_STEP | overrides)[0] for name in ("plain", "stopped"))
    expected = train(plain)
    once = steps_taken.copy()
    steps_taken.clear()
    run = train(stopped, StopEvery(1))
    assert steps_taken == once
    assert results(stopped) == results(plain)
    assert [check["validation"] for check in run["checks"]] == [check["validation"] for check in expected["checks"]]
    assert [check["fraction"] for check in run["checks"]] == [0.3, 0.6]
    assert stopped.root.stamps().keys() == plain.root.stamps().keys()
    assert not list(stopped.folder.glob("checkpoints/*"))


def test_intermediate_values_do_not_change_the_run(toy, tmp_path):
    plain, checked = (prepare_folder(toy, tmp_path / name)[0] for name in ("plain", "checked"))
    train(plain, check_at=())
    train(checked)
    assert results(checked) == results(plain)


def test_evaluations_within_epochs_leave_training_unchanged_and_the_best_ones_weights_are_kept(toy, tmp_path):
    whole = train(prepare_folder(toy, tmp_path / "whole")[0])["evaluations"]
    store, _ = prepare_folder(toy, tmp_path / "parts", {"training.evaluations_per_epoch": 4})
    evaluations = train(store)["evaluations"]
    assert [evaluation["epoch"] for evaluation in evaluations] == [0.25, 0.5, 0.75, 1, 1.25, 1.5, 1.75, 2]
    assert [evaluation["loss"] for evaluation in evaluations[3::4]] == [evaluation["loss"] for evaluation in whole]
    assert evaluations[0]["loss"] == pytest.approx(math.log(2), abs=0.1)  # a mean over the rows so far
    assert store.runs("stage1")[0].name == Store(tmp_path / "whole").runs("stage1")[0].name

    best = max(evaluations, key=lambda evaluation: rank_key(evaluation["validation"]))
    assert best["epoch"] % 1
    store.runs("weights")[0].fetch(tmp_path / "model")
    model = load_saved_classifier(tmp_path / "model", False)
    predicted = predict(model, store.tokens("validation"), Runtime.choose("cpu", "fp32")).labels
    assert score(store.split("validation"), predicted) == best["validation"]


def test_a_cut_off_checkpoint_does_not_change_the_results(toy, tmp_path, steps_taken):
    plain, damaged = (prepare_folder(toy, tmp_path / name, EVERY_STEP)[0] for name in ("plain", "damaged"))
    train(plain)
    with pytest.raises(Stopped):
        Pipeline(damaged, callback=StopEvery(3)).stage1(0, 2)
    os.truncate(next(damaged.folder.glob("checkpoints/*/3/optimizer.safetensors")), 100)
    train(damaged)
    assert results(damaged) == results(plain)
