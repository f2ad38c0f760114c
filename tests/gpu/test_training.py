from dataclasses import replace

import numpy as np
import pytest
import torch

from jttm.study.config.defaults import TRAINING
from jttm.trainables.models.classifier import Classifier
from jttm.trainables.models.packed import PackedClassifier
from jttm.trainables.runtime import Runtime
from jttm.trainables.training.trainer import Trainer
from tests.support.models import COLUMNS, CPU, load, outputs_and_gradients, save_tiny_model, with_random_biases

LABELS = np.arange(12) % 3


@pytest.mark.parametrize("head", ["stock", "relu"])
@pytest.mark.parametrize("text_columns", [1, 2])
@pytest.mark.parametrize("family", ["bert", "distilbert", "roberta", "modernbert"])
@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_the_packed_path_equals_the_plain_one(tmp_path, head, text_columns, family, device):
    name = save_tiny_model(tmp_path, family)
    packed, _, tokens = load(name, head, [[*column, "<pad>a", "[PAD]", "a"] for column in COLUMNS[:text_columns]])
    with_random_biases(packed)
    assert isinstance(packed, PackedClassifier)
    assert len(set(tokens.lengths)) > 2
    runtime = Runtime.choose(device, "fp32")
    fast = outputs_and_gradients(packed.to(device), tokens, runtime)
    plain = outputs_and_gradients(Classifier(packed.network), tokens, runtime)
    torch.testing.assert_close(fast, plain, atol=2e-5, rtol=1e-4)


@pytest.mark.parametrize(
    ("device", "precision"),
    [("cpu", "bf16"), *(pytest.param("cuda", kind, marks=pytest.mark.gpu) for kind in ("auto", "fp16"))],
)
def test_mixed_precision_stays_close_to_full(tiny_bert, device, precision):
    model, _, tokens = load(tiny_bert)
    full = outputs_and_gradients(model, tokens, CPU)[0]
    mixed = outputs_and_gradients(model.to(device), tokens, Runtime.choose(device, precision))[0].cpu()
    assert 0 < (full - mixed).abs().max() < 0.05


@pytest.mark.parametrize(
    ("device", "precision"),
    [
        ("cpu", "bf16"),
        ("cpu", "fp16"),
        *(pytest.param("cuda", kind, marks=pytest.mark.gpu) for kind in ("bf16", "fp16")),
    ],
)
def test_mixed_precision_learns(tiny_bert, device, precision):
    model, _, tokens = load(tiny_bert)
    settings = replace(TRAINING, epochs=40, batch_size=12, learning_rate=1e-2)
    runtime = Runtime(torch.device(device), precision)
    losses = list(Trainer(model.to(device), tokens, LABELS, np.ones(12), settings, 0, runtime).epochs())
    assert losses[-1] < losses[0] / 2


@pytest.mark.parametrize("precision", [pytest.param(kind, marks=pytest.mark.gpu) for kind in ("bf16", "fp16")])
def test_a_step_does_not_wait_for_the_gpu(tiny_bert, precision):
    model, _, tokens = load(tiny_bert)
    runtime = Runtime(torch.device("cuda"), precision)
    trainer = Trainer(model.cuda(), tokens, LABELS, np.ones(12), replace(TRAINING, epochs=1, batch_size=2), 0, runtime)
    assert trainer.path == "tuned"

    def raise_on_sync_in_later_steps():
        torch.cuda.set_sync_debug_mode("error" if 2 <= trainer.step < 6 else "default")

    try:
        list(trainer.epochs(raise_on_sync_in_later_steps))
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert trainer.step == 6
