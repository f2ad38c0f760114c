"""Compare the pass over the rows with transformers in float64, one row at a time."""

import copy

import numpy as np
import pytest
import torch

from jttm.trainables.data.tokens import Tokens
from jttm.trainables.models import cpu_prediction, kernels
from jttm.trainables.training import prediction
from tests.support.data import WORDS
from tests.support.models import CPU, load, save_tiny_model, with_random_biases

needs_onednn = pytest.mark.skipif(not cpu_prediction.can_reorder_weights(), reason="this torch has no oneDNN for x86")


def random_pairs(count):
    generator = np.random.default_rng(count)
    return [[" ".join(generator.choice(WORDS, generator.integers(0, 12))) for _ in range(count)] for _ in range(2)]


@torch.no_grad()
def exact_outputs(model, tokens):
    exact = copy.deepcopy(model.network).double()
    embeddings, logits = [], []
    last_layer = exact.get_submodule(model.last_layer_name)
    last_layer.register_forward_pre_hook(lambda _, arguments: embeddings.append(arguments[0]))
    for start, end in zip(tokens.offsets[:-1], tokens.offsets[1:], strict=True):
        inputs = {"input_ids": tokens.ids[start:end], "token_type_ids": tokens.segments[start:end]}
        logits.append(
            exact(**{name: torch.tensor(ids).long()[None] for name, ids in inputs.items() if len(ids)}).logits
        )
    return torch.cat(logits).softmax(1), torch.cat(embeddings)


@pytest.mark.parametrize("has_onednn", [pytest.param(True, marks=needs_onednn), False])
@pytest.mark.parametrize(
    ("family", "changes"),
    [("bert", {}), ("bert", {"hidden_act": "gelu_new"}), ("roberta", {}), ("distilbert", {}), ("modernbert", {})],
)
def test_outputs_are_exact_to_float32_rounding(tmp_path, monkeypatch, family, changes, has_onednn):
    monkeypatch.setattr(cpu_prediction, "MIN_TOKENS_FOR_REORDERING", 0)
    monkeypatch.setattr(prediction, "VALUES_PER_CPU_BATCH", 300 * 16)
    if not has_onednn:
        monkeypatch.setattr(torch.ops, "mkldnn", object())
        monkeypatch.setattr(cpu_prediction, "can_reorder_weights", cpu_prediction.can_reorder_weights.__wrapped__)
        monkeypatch.setattr(kernels, "prefers_onednn", kernels.prefers_onednn.__wrapped__)
    model, tokenizer, _ = load(save_tiny_model(tmp_path, family, **changes))
    tokens = Tokens.from_texts(tokenizer, random_pairs(40), 40)
    ours = prediction.predict(with_random_biases(model), tokens, CPU, embeddings=True)
    probabilities, embeddings = exact_outputs(model, tokens)
    np.testing.assert_allclose(ours.probabilities, probabilities, rtol=0, atol=3e-6)
    np.testing.assert_allclose(ours.embeddings, embeddings, rtol=0, atol=1e-5)


@needs_onednn
def test_each_pass_reorders_the_current_weights_once(tiny_bert, monkeypatch):
    monkeypatch.setattr(prediction, "VALUES_PER_CPU_BATCH", 1000 * 16)
    reordered = []
    reorder = torch.ops.mkldnn._reorder_linear_weight
    monkeypatch.setattr(
        torch.ops.mkldnn, "_reorder_linear_weight", lambda *given: reordered.append(1) or reorder(*given)
    )
    model, tokenizer, _ = load(tiny_bert)
    tokens = Tokens.from_texts(tokenizer, random_pairs(200), 40)
    before = prediction.predict(model, tokens, CPU).probabilities
    assert len(reordered) == 4 + 4 + 3  # The last layer has no joined query, key and value.

    model.network.bert.encoder.layer[0].intermediate.dense.weight.data.neg_()
    after = prediction.predict(model, tokens, CPU).probabilities
    assert not np.allclose(before, after, atol=1e-3)
    first_rows = tokens.take(np.arange(200) < 5)
    np.testing.assert_allclose(after[:5], exact_outputs(model, first_rows)[0], rtol=0, atol=3e-6)
