"""What jttm does differently on different GPUs, each of them simulated."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy.stats import spearmanr
from torch.nn import functional

import jttm
from jttm.study.commands.estimate import speed, study_cost
from jttm.study.commands.estimate.workload import Runs
from jttm.study.config.defaults import TRAINING
from jttm.trainables.methods.distances import mahalanobis
from jttm.trainables.pipeline import pipeline
from jttm.trainables.runtime import Runtime
from jttm.trainables.training import paths
from jttm.trainables.training.hardware import gpu_problem
from jttm.trainables.training.prediction import predict
from jttm.trainables.training.trainer import Trainer
from tests.support.models import CPU, load, save_tiny_model
from tests.support.pretend_cuda import CUDA_13_WHEEL, pretend_cuda
from tests.support.studies import prepare_folder

CUDA_12_6_WHEEL = ["sm_50", "sm_60", "sm_70", "sm_75", "sm_80", "sm_86", "sm_90"]


@pytest.mark.parametrize(
    ("capability", "architectures", "advice"),
    [
        ((7, 0), CUDA_13_WHEEL, "whl/cu126"),
        ((6, 1), CUDA_13_WHEEL, "whl/cu126"),
        ((12, 0), CUDA_12_6_WHEEL, "a later CUDA"),
        ((7, 0), CUDA_12_6_WHEEL, None),
        ((8, 9), CUDA_13_WHEEL, None),
        ((13, 0), CUDA_13_WHEEL, None),
        ((9, 0), ["sm_90a"], None),
        ((9, 4), ["gfx90a", "gfx942"], None),
    ],
)
def test_a_gpu_without_kernels_is_named_with_the_wheel_to_install(capability, architectures, advice):
    with pretend_cuda(capability, architectures):
        if advice is None:
            assert gpu_problem() is None
            assert Runtime.choose("cuda", "fp32").device.type == "cuda"
        else:
            assert advice in gpu_problem()
            with pytest.raises(jttm.InputError, match=advice):
                Runtime.choose("cuda", "fp32")


def test_a_study_on_a_v100_stops_before_anything_is_written(toy, tmp_path):
    with pretend_cuda((7, 0)), pytest.raises(jttm.InputError, match=r"capability 7\.0.*no kernels.*cu126"):
        jttm.run(toy, tmp_path / "out", progress=False)
    assert not (tmp_path / "out").exists()


def test_attention_in_half_precision_may_not_use_cudnn(tiny_bert, monkeypatch):
    allowed = []
    attend = functional.scaled_dot_product_attention

    def note_and_attend(*arguments):
        allowed.append((torch.backends.cuda.cudnn_sdp_enabled(), torch.backends.cuda.mem_efficient_sdp_enabled()))
        return attend(*arguments)

    monkeypatch.setattr(functional, "scaled_dot_product_attention", note_and_attend)
    model, _, tokens = load(tiny_bert)
    with pretend_cuda((9, 0)):
        predict(model.to("cuda"), tokens, Runtime.choose("cuda", "auto"))
    assert set(allowed) == {(False, True)}
    assert torch.backends.cuda.cudnn_sdp_enabled()  # The user's own code keeps it.


@pytest.mark.parametrize(
    ("family", "capability", "precision"),
    [("roberta", (7, 5), "fp16"), ("distilbert", (6, 1), "fp32"), ("modernbert", (9, 0), "bf16")],
)
def test_each_precision_trains_and_predicts_as_the_cpu_does(tmp_path, family, capability, precision):
    model, _, tokens = load(save_tiny_model(tmp_path, family))
    before = predict(model, tokens, CPU).probabilities
    settings = replace(TRAINING, epochs=2, learning_rate=1e-2, warmup=0)
    with pretend_cuda(capability, CUDA_12_6_WHEEL):
        runtime = Runtime.choose("cuda", "auto", allows_tuning=False)
        trainer = Trainer(model.to("cuda"), tokens, np.arange(12) % 3, np.ones(12), settings, 0, runtime)
        list(trainer.epochs())
        on_gpu = trainer.predict(tokens).probabilities
        model.to("cpu")
    assert trainer.runtime.precision == precision
    np.testing.assert_allclose(on_gpu, predict(model, tokens, CPU).probabilities, atol=0.03)
    assert np.abs(on_gpu - before).max() > 0.03


def test_stage_1_in_half_precision_has_the_distances_of_float32(toy, tmp_path, monkeypatch):
    trainers = []
    create = pipeline.Trainer
    monkeypatch.setattr(pipeline, "Trainer", lambda *given: trainers.append(create(*given)) or trainers[-1])
    store, manifest = prepare_folder(toy, tmp_path / "out", {"search.space.erm_epochs": 1})
    tokens, labels = store.tokens("train"), store.split("train").labels
    with pretend_cuda():
        run = pipeline.Pipeline(store, "cuda").stage1(seed=0, epochs=1)
        [trainer] = trainers
        in_bf16 = trainer.predict(tokens, embeddings=True).embeddings
        trainer.model.to("cpu")
    assert run["precision"] == "bf16"
    exact, _ = mahalanobis(predict(trainer.model, tokens, CPU, embeddings=True).embeddings, labels)
    stored = store.stage1(pipeline.stage1_key(manifest, 0), 1).stage1_rows(1).distance
    np.testing.assert_allclose(stored, exact, rtol=1e-3)
    assert spearmanr(mahalanobis(in_bf16, labels)[0], exact).statistic < 0.99 < spearmanr(stored, exact).statistic


@pytest.mark.parametrize("is_tuned", [False, True])
def test_the_estimate_times_the_path_and_the_precisions_of_the_study(toy, monkeypatch, is_tuned):
    asked, predicted = [], set()
    monkeypatch.setattr(paths, "supports_tuning", lambda runtime: asked.append(runtime))
    monkeypatch.setattr("jttm.trainables.training.trainer.predict", lambda *given: predicted.add(given[2].precision))
    monkeypatch.setattr(speed, "SECONDS_TIMED", 0)
    with pretend_cuda():
        estimate = jttm.check(toy, overrides={"resources.tuned": is_tuned}, estimate=True)["estimate"]
    assert estimate["device"] == "Pretend GPU"
    assert asked == [Runtime(torch.device("cuda"), "bf16", is_tuned)]
    assert predicted == {"bf16", "fp32"}


def test_the_estimate_counts_rows_in_float32_at_their_own_speed():
    measured = speed.Speed("GPU", 10, 100, loading_seconds=1, weight_bytes=0, float32_slowdown=5)
    runs = Runs(count=1, trained_rows=200, predicted_rows=300, float32_rows=400)
    assert study_cost._phase_seconds([runs], measured, slots=1) == 1 + 20 + 3 + 20
