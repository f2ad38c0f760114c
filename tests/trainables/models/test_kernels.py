"""Each shortcut against torch's own way."""

import pytest
import torch
from torch.nn import functional

from jttm.trainables.models import kernels
from jttm.trainables.models.packed import _attend_from_first
from tests.support.models import load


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
