"""The tuned path, against transformers' own forward pass and the plain path."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import torch

from jttm.study.config.defaults import TRAINING
from jttm.trainables.data.batch import TOKEN_MULTIPLE, Batcher
from jttm.trainables.data.tokens import Tokens
from jttm.trainables.methods.base import CustomLoss
from jttm.trainables.methods.group_dro import GroupDRO
from jttm.trainables.models import tuned
from jttm.trainables.models.classifier import Classifier
from jttm.trainables.models.tuned import TunedOperations
from jttm.trainables.runtime import Runtime
from jttm.trainables.training import paths, prediction
from jttm.trainables.training.step import Step
from jttm.trainables.training.trainer import Trainer
from tests.support.models import (
    COLUMNS,
    CPU,
    load,
    outputs_and_gradients,
    save_tiny_model,
    with_random_biases,
    without_dropout,
)

FAMILIES = ["bert", "distilbert", "roberta", "modernbert"]
TOLERANCES = {"fp32": 1e-4, "fp16": 0.01, "bf16": 0.08}  # of a relative error
ROWS = 48
LABELS = np.arange(ROWS) % 3
GROUP_DRO = CustomLoss(partial(GroupDRO().loss, {"dro_step": 0.5}), np.eye(3, dtype=bool)[LABELS], is_capturable=True)


def random_tokens(lengths):
    ids = np.random.default_rng(0).integers(5, 19, sum(lengths), dtype=np.int32)
    return Tokens(ids, np.empty(0, np.int8), np.cumsum([0, *lengths]))


TOKENS = random_tokens(np.random.default_rng(0).integers(3, 60, ROWS))  # their batches have several sizes


def tune(model, runtime):
    model.to(runtime.device)
    model.tuned = TunedOperations(model.projections(), runtime.dtype, is_compiled=False)
    return model


def assert_equals_transformers(model, tokens, runtime, is_tuned=True):
    *exact_outputs, exact = outputs_and_gradients(Classifier(model.network), tokens, replace(runtime, precision="fp32"))
    *outputs, gradients = outputs_and_gradients(model, tokens, runtime, is_tuned)
    assert gradients.keys() == exact.keys()
    # A gradient that is nearly 0 has a large relative error, so it is measured against a typical gradient.
    typical = torch.stack([gradient.norm() for gradient in exact.values()]).median()
    errors = {name: (gradients[name] - exact[name]).norm() / exact[name].norm().maximum(typical) for name in exact}
    for name, ours, wanted in zip(("logits", "embeddings"), outputs, exact_outputs, strict=True):
        errors[name] = (ours - wanted).norm() / wanted.norm()
    assert {name: error for name, error in errors.items() if not error < TOLERANCES[runtime.precision]} == {}


def create_trainer(name, runtime, dropout=False, custom_loss=None, **settings):
    model = load(name)[0].to(runtime.device)
    settings = replace(TRAINING, **{"epochs": 3, "batch_size": 10, "learning_rate": 3e-3, "warmup": 0.2} | settings)
    model = model if dropout else without_dropout(model)
    return Trainer(model, TOKENS, LABELS, np.ones(ROWS), settings, 0, runtime, custom_loss)


def change_of_weights(trainer):
    """Train, and return the epochs' losses and how the weights changed."""

    def weights():
        named = trainer.model.named_parameters()
        return torch.cat([p.detach().flatten().cpu() for name, p in named if not name.endswith("key.bias")])

    before = weights()
    return list(trainer.epochs()), weights() - before


def assert_trains_alike(trainer, reference):
    tolerance = TOLERANCES[trainer.runtime.precision]
    losses, change = change_of_weights(trainer)
    expected_losses, expected_change = change_of_weights(reference)
    assert losses == pytest.approx(expected_losses, rel=tolerance)
    assert (change - expected_change).norm() < 5 * tolerance * expected_change.norm()


@pytest.mark.parametrize("head", ["stock", "relu"])
@pytest.mark.parametrize("family", FAMILIES)
def test_outputs_and_gradients_equal_those_of_transformers(tmp_path, tuned_runtime, family, head):
    columns = [[*column, "<pad>a", "[PAD]", "a"] for column in COLUMNS]
    model, _, tokens = load(save_tiny_model(tmp_path, family), head, columns)
    assert_equals_transformers(tune(with_random_biases(model), tuned_runtime), tokens, tuned_runtime)


@pytest.mark.parametrize("is_tuned", [False, True])
@pytest.mark.parametrize(("length", "pooling"), [(512, "cls"), (2048, "mean")])
def test_modernbert_equals_transformers_on_long_rows(tmp_path, tuned_runtime, length, pooling, is_tuned):
    changes = {"max_position_embeddings": 8192, "local_attention": 128, "classifier_pooling": pooling}
    model = tune(load(save_tiny_model(tmp_path, "modernbert", **changes))[0], tuned_runtime)
    assert_equals_transformers(model, random_tokens([length, 5, length // 3]), tuned_runtime, is_tuned)


@pytest.mark.parametrize("count", [1, TOKEN_MULTIPLE - 1, TOKEN_MULTIPLE, TOKEN_MULTIPLE + 1])
def test_filler_tokens_change_nothing(tiny_bert, tuned_runtime, count):
    lengths = [len(part) for part in np.array_split(np.arange(count), min(count, 5))]
    assert_equals_transformers(tune(load(tiny_bert)[0], tuned_runtime), random_tokens(lengths), tuned_runtime)


def test_batches_have_few_shapes():
    batcher = Batcher(TOKENS, CPU, is_tuned=True)
    generator = np.random.default_rng(0)
    batches = [batcher.batch(generator.choice(ROWS, 10)) for _ in range(200)]
    assert {(batch.mask.shape, len(batch.row_offsets)) for batch in batches} == {((10, TOKENS.lengths.max()), 12)}
    assert {len(batch.ids) for batch in batches} == {256, 384, 512}


@pytest.mark.parametrize("family", FAMILIES)
def test_the_passes_read_no_value_from_the_device(tmp_path, family):
    """Meta tensors have shapes but no values, so reading one raises."""
    runtime = Runtime(torch.device("meta"), "fp32")
    model = tune(load(save_tiny_model(tmp_path, family))[0].train(), runtime)
    model.logits(Batcher(TOKENS, runtime, is_tuned=True).batch(np.array([5, 0, 5]))).sum().backward()
    assert all(module.weight.grad.is_meta for modules in model.projections() for module in modules)


@pytest.mark.parametrize(
    "settings",
    [
        {"weight_decay": 0.5, "max_grad_norm": 0.3},
        {"optimizer": "sgd", "learning_rate": 0.02, "max_grad_norm": 0},
        {"optimizer": "sgd", "learning_rate": 0.1, "custom_loss": GROUP_DRO},
    ],
)
def test_training_equals_the_plain_path_in_float32_on_a_cpu(tiny_bert, tuned_runtime, settings):
    trainer = create_trainer(tiny_bert, tuned_runtime, **settings)
    trainer._optimizer.scaler._init_scale = 256.0  # so that fp16 skips no step
    assert_trains_alike(trainer, create_trainer(tiny_bert, replace(CPU, allows_tuning=False), **settings))
    assert (trainer.path, trainer.warnings) == ("tuned", [])
    assert tuned_runtime is CPU or len(trainer._step.graphs) > 1


def test_dropout_differs_between_steps_and_follows_the_seed(tiny_bert, tuned_runtime):
    def losses():
        # Each epoch is one step on all rows, and the weights do not move. Only the attention weights have dropout.
        trainer = create_trainer(tiny_bert, tuned_runtime, epochs=5, batch_size=ROWS, learning_rate=0.0)
        for layer in trainer.model._layers:
            layer.attention_dropout.p = 0.5
        return list(trainer.epochs())

    first = losses()
    assert np.abs(np.diff(first)).min() > 1e-5
    assert losses() == pytest.approx(first, abs=1e-6)


@pytest.mark.parametrize("family", ["bert", "modernbert"])
def test_compiled_training_equals_the_plain_path(tmp_path, tuned_runtime, monkeypatch, family):
    if tuned_runtime is CPU:  # trace without generating C++
        monkeypatch.setattr(tuned, "compiled", partial(torch.compile, backend="eager", dynamic=False, fullgraph=True))
    torch._dynamo.reset()
    monkeypatch.setattr(paths, "WORK_BEFORE_COMPILING", 0)
    name = save_tiny_model(tmp_path, family)
    trainer = create_trainer(name, tuned_runtime, optimizer="sgd", learning_rate=0.05, epochs=4)
    trainer._optimizer.scaler._init_scale = 256.0
    assert trainer.path == "compiled", trainer.warnings
    plain = replace(CPU, allows_tuning=False)
    assert_trains_alike(trainer, create_trainer(name, plain, optimizer="sgd", learning_rate=0.05, epochs=4))
    assert trainer.warnings == []


def test_a_mismatch_or_an_error_leads_to_a_slower_path(tiny_bert, tuned_runtime, monkeypatch):
    def no_compiler(function):
        raise RuntimeError("no C compiler")

    monkeypatch.setattr(paths, "WORK_BEFORE_COMPILING", 0)
    monkeypatch.setattr(tuned, "compiled", no_compiler)
    trainer = create_trainer(tiny_bert, tuned_runtime)
    assert trainer.path == "tuned"
    assert ["no C compiler" in warning for warning in trainer.warnings] == [True]

    attend = tuned._attend
    monkeypatch.setattr(tuned, "_attend", lambda *arguments: 2 * attend(*arguments))
    assert create_trainer(tiny_bert, tuned_runtime).path == "tuned"  # a process checks once
    paths._history.faults.clear()
    trainer = create_trainer(tiny_bert, tuned_runtime)
    assert trainer.path == "plain"
    assert "differ from those in float32" in trainer.warnings[1]
    assert_trains_alike(trainer, create_trainer(tiny_bert, replace(tuned_runtime, allows_tuning=False)))


@pytest.mark.gpu
def test_a_step_that_cannot_be_captured_goes_on_without_graphs(tiny_bert):
    def reads_a_value(batch):
        return batch.losses.mean() * (batch.labels.max().item() >= 0)

    runtime = Runtime(torch.device("cuda"), "bf16")
    custom_loss = GROUP_DRO._replace(compute=reads_a_value)
    trainer = create_trainer(tiny_bert, runtime, dropout=True, custom_loss=custom_loss)
    assert_trains_alike(trainer, create_trainer(tiny_bert, runtime, dropout=True))
    assert ["could not be captured" in warning for warning in trainer.warnings] == [True]
    assert (
        create_trainer(tiny_bert, runtime, custom_loss=custom_loss._replace(is_capturable=False))._step.graphs is None
    )


@pytest.mark.parametrize("allows_tuning", [False, True])
def test_a_step_that_runs_out_of_memory_is_taken_in_parts(tiny_bert, tuned_runtime, monkeypatch, allows_tuning):
    runtime = replace(tuned_runtime, allows_tuning=allows_tuning)
    settings = {"optimizer": "sgd", "learning_rate": 0.1, "custom_loss": GROUP_DRO}
    trainer, reference = (create_trainer(tiny_bert, runtime, **settings) for _ in range(2))
    learn = Step._learn

    def fail_late_in_the_backward_pass(step, rows, logits, **options):
        if step is trainer._step and trainer.step >= 2 and step.parts < 4:
            step._compute_loss(logits, rows).backward()
            raise torch.OutOfMemoryError
        learn(step, rows, logits, **options)

    monkeypatch.setattr(Step, "_learn", fail_late_in_the_backward_pass)
    for each in (trainer, reference):
        each._optimizer.scaler._init_scale = 256.0
    assert_trains_alike(trainer, reference)
    assert trainer._step.parts == 4
    torch.testing.assert_close(trainer._step.group_state, reference._step.group_state, atol=0.05, rtol=0)
    assert ["computed in parts" in warning for warning in trainer.warnings] == [True]


@pytest.mark.gpu
def test_training_and_prediction_go_on_under_a_real_memory_limit(tmp_path):
    sizes = {"hidden_size": 64, "intermediate_size": 8192, "max_position_embeddings": 128}
    model = load(save_tiny_model(tmp_path, **sizes))[0].cuda()
    tokens = random_tokens([120] * 256)
    settings = replace(TRAINING, epochs=1, batch_size=64)
    runtime = Runtime(torch.device("cuda"), "bf16")
    trainer = Trainer(model, tokens, np.arange(256) % 3, np.ones(256), settings, 0, runtime)
    torch.cuda.empty_cache()
    limit = torch.cuda.memory_reserved() + 400e6  # one batch's activations take over 500 MB
    torch.cuda.set_per_process_memory_fraction(limit / torch.cuda.mem_get_info()[1])
    try:
        [loss] = trainer.epochs()
        probabilities = trainer.predict(tokens).probabilities
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
    assert trainer._step.parts > 1
    assert 0 < loss < 5
    np.testing.assert_allclose(probabilities, trainer.predict(tokens).probabilities, atol=0.02)


def test_prediction_sees_the_latest_weights_in_batches_of_any_size(tiny_bert, tuned_runtime, monkeypatch):
    trainer = create_trainer(tiny_bert, tuned_runtime)
    list(trainer.epochs())
    monkeypatch.setattr(prediction, "TOKENS_PER_GPU_BATCH", 300)
    monkeypatch.setattr(prediction, "VALUES_PER_CPU_BATCH", 300 * 16)
    ours = trainer.predict(TOKENS, embeddings=True)
    stock = Classifier(trainer.model.network)
    exact = prediction.predict(stock, TOKENS, replace(tuned_runtime, precision="fp32"), embeddings=True)
    tolerance = TOLERANCES[tuned_runtime.precision]
    np.testing.assert_allclose(ours.probabilities, exact.probabilities, atol=tolerance)
    np.testing.assert_allclose(ours.embeddings, exact.embeddings, atol=tolerance)
