"""Each shortcut against torch's own way."""

import copy

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence

from jttm.trainables.config.study_config import Training
from jttm.trainables.data.batch import Batcher
from jttm.trainables.data.tokens import Tokens
from jttm.trainables.models import kernels
from jttm.trainables.models.classifier import Classifier
from jttm.trainables.models.packed import _attend_from_first
from jttm.trainables.training.runtime import Runtime
from jttm.trainables.training.trainer import Trainer
from jttm.trainables.training.word_optimizer import WordOptimizer
from tests.support.models import CPU, load

LABELS = np.arange(12) % 3


@pytest.mark.skipif(not hasattr(torch.ops.mkldnn, "_linear_pointwise"), reason="this torch has no oneDNN")
@pytest.mark.parametrize("shape", [(24, 40), (40, 24)])
def test_onednn_gives_the_product_and_its_gradients(monkeypatch, shape):
    monkeypatch.setattr(kernels, "prefers_onednn", lambda: True)
    torch.manual_seed(0)
    operands = [torch.randn(size, requires_grad=True) for size in [(130, shape[1]), shape, shape[0]]]
    ours, exact = kernels.linear(*operands), functional.linear(*(own.double() for own in operands)).float()
    assert "OneDnn" in ours.grad_fn.name()
    both = [(own, torch.autograd.grad(own.sin().sum(), operands)) for own in (ours, exact)]
    torch.testing.assert_close(*both, atol=2e-4, rtol=1e-4)


@pytest.mark.parametrize("rate", [0.1, 0.5])
def test_dropout_masks_are_unbiased_independent_and_follow_the_seed(rate):
    module = torch.nn.Dropout(rate)
    torch.manual_seed(0)
    masks = torch.stack([kernels.dropout(torch.ones(40, 50), module).flatten() for _ in range(400)])
    assert masks.unique().tolist() == pytest.approx([0, 1 / (1 - rate)])
    error = (rate / (1 - rate) / 400) ** 0.5
    assert masks.mean(0).mean() == pytest.approx(1, abs=0.01)
    assert masks.mean(0).std() == pytest.approx(error, rel=0.1)
    for correlations in (torch.corrcoef(masks), torch.corrcoef(masks.T[:200])):
        assert correlations.triu(1).abs().quantile(0.999) < 0.2
    torch.manual_seed(0)
    assert torch.equal(kernels.dropout(torch.ones(2000), module), masks[0])
    assert kernels.dropout(masks, module.eval()) is masks


def test_attention_drops_the_shares_of_real_tokens(tiny_bert):
    model = load(tiny_bert)[0].train()
    layer, rows, mask = model._layers[-1], torch.randn(3, 5, 16), torch.arange(5) < torch.tensor([[5], [2], [4]])
    torch.nn.init.normal_(layer.value.bias)
    query, key, value = (part(rows).view(3, 5, 2, 8).transpose(1, 2) for part in (layer.query, layer.key, layer.value))
    shares = (query[:, :, :1] @ key.mT / 8**0.5).masked_fill(~mask[:, None, None], -torch.inf).softmax(-1)
    results = []
    for attend in (
        lambda: kernels.dropout(shares, layer.attention_dropout) @ value,
        lambda: kernels.attention(query[:, :, :1], key, value, mask, layer.attention_dropout),
        lambda: _attend_from_first(layer, rows[:, 0], rows, mask),
    ):
        torch.manual_seed(1)
        results.append(attend().flatten(1))
    torch.testing.assert_close(results[1:], results[:1] * 2)
    assert not torch.allclose(results[0], (shares @ value).flatten(1))


@pytest.mark.parametrize("weight_decay", [0, 0.3])
def test_words_move_as_under_dense_adamw(weight_decay):
    torch.manual_seed(0)
    dense = torch.nn.Embedding(200, 6, padding_idx=3)
    table, start, targets = copy.deepcopy(dense), dense.weight.detach().clone(), torch.randn(200, 6)
    adamw, ours = torch.optim.AdamW(dense.parameters(), weight_decay=weight_decay), WordOptimizer(table, weight_decay)
    for step in range(300):
        ids = torch.multinomial(1 / torch.arange(1.0, 201), 8, replacement=True)  # a few common words, many rare ones
        rate = adamw.param_groups[0]["lr"] = 0.01 * (1 - step / 400)
        for vectors in (dense(ids), ours.look_up(ids)):
            (vectors - targets[ids]).square().sum().backward()
        adamw.step()
        adamw.zero_grad()
        ours.step(rate)
    ours.write_table()
    assert (dense.weight - start).abs().max() > 0.5
    torch.testing.assert_close(table.weight, dense.weight, atol=2e-5, rtol=0)
    torch.testing.assert_close(ours.dense_state(), adamw.state[dense.weight], atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("first_is_packed", [True, False])
def test_a_training_goes_on_where_words_are_updated_the_other_way(tiny_bert, first_is_packed):
    def trainer(is_packed):
        model, _, tokens = load(tiny_bert)
        for module in model.modules():
            if isinstance(module, torch.nn.Dropout):
                module.p = 0.0
        settings = Training(epochs=2, batch_size=2, learning_rate=1e-3)
        return Trainer(model if is_packed else Classifier(model.network), tokens, LABELS, np.ones(12), settings, 0, CPU)

    first, second = trainer(first_is_packed), trainer(not first_is_packed)
    list(first.epochs(lambda: second.restore(*copy.deepcopy(first.state())) if first.step == 4 else None))
    assert second.step == 4
    list(second.epochs())
    tables = [own.model.network.bert.embeddings.word_embeddings.weight for own in (first, second)]
    torch.testing.assert_close(*tables, atol=1e-5, rtol=0)


def test_a_batch_and_its_gradients_need_no_value_from_the_device(tiny_bert):
    """The meta device has shapes alone, and takes a GPU's branches."""
    model, _, tokens = load(tiny_bert)
    batch = Batcher(tokens, Runtime(torch.device("meta"), "fp32")).batch(np.array([5, 0, 5]))
    model.to("meta").train().logits(batch).sum().backward()
    assert model.last_layer.weight.grad.is_meta and batch.mask.shape == (3, tokens.lengths[[0, 5]].max())


@given(st.lists(st.integers(1, 40), min_size=1, max_size=9), st.data())
def test_a_batch_holds_its_rows_in_order(lengths, data):
    ids = np.arange(1, sum(lengths) + 1, dtype=np.int32)
    tokens = Tokens(ids, (ids % 2).astype(np.int8), np.cumsum([0, *lengths]))
    rows = data.draw(st.lists(st.integers(0, len(lengths) - 1), min_size=1, max_size=9))
    batch = Batcher(tokens, CPU).batch(np.array(rows))
    expected = pad_sequence([torch.from_numpy(ids).long().split(lengths)[row] for row in rows], batch_first=True)
    assert batch.padded(batch.ids, 0).equal(expected) and batch.padded(batch.segments, 0).equal(expected % 2)
    assert batch.mask.equal(expected > 0) and len(batch.ids) <= batch.mask.sum() * 17 / 16
