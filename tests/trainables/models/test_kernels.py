"""Compare each fast CPU operation with the standard torch computation."""

import pytest
import torch
from torch.nn import functional

from jttm.trainables.models import kernels
from jttm.trainables.models.operations import _attend_from_first_token
from tests.support.models import load


@pytest.mark.skipif(not hasattr(torch.ops.mkldnn, "_linear_pointwise"), reason="this torch has no oneDNN")
@pytest.mark.parametrize("shape", [(24, 40), (40, 24)])
def test_onednn_gives_the_product_and_its_gradients(monkeypatch, shape):
    monkeypatch.setattr(kernels, "prefers_onednn", lambda: True)
    torch.manual_seed(0)
    operands = [torch.randn(size, requires_grad=True) for size in [(130, shape[1]), shape, shape[0]]]
    ours = kernels.linear(*operands)
    exact = functional.linear(*(operand.double() for operand in operands)).float()
    assert "OneDnn" in ours.grad_fn.name()
    torch.testing.assert_close(ours, exact, atol=2e-4, rtol=1e-4)
    our_gradients = torch.autograd.grad(ours.sin().sum(), operands)
    exact_gradients = torch.autograd.grad(exact.sin().sum(), operands)
    torch.testing.assert_close(our_gradients, exact_gradients, atol=2e-4, rtol=1e-4)


@pytest.mark.parametrize("rate", [0.1, 0.5])
def test_dropout_masks_are_unbiased_independent_and_follow_the_seed(rate):
    torch.manual_seed(0)
    masks = torch.stack([kernels.dropout(torch.ones(40, 50), rate).flatten() for _ in range(400)])
    assert masks.unique().tolist() == pytest.approx([0, 1 / (1 - rate)])
    standard_error = (rate / (1 - rate) / 400) ** 0.5
    assert masks.mean(0).mean() == pytest.approx(1, abs=0.01)
    assert masks.mean(0).std() == pytest.approx(standard_error, rel=0.1)
    for correlations in (torch.corrcoef(masks), torch.corrcoef(masks.T[:200])):
        assert correlations.triu(1).abs().quantile(0.999) < 0.2
    torch.manual_seed(0)
    assert torch.equal(kernels.dropout(torch.ones(2000), rate), masks[0])
    assert kernels.dropout(masks, kernels.dropout_rate(torch.nn.Dropout(rate).eval())) is masks


def test_attention_applies_dropout_to_the_weights_of_real_tokens(tiny_bert):
    model = load(tiny_bert)[0].train()
    layer = model._layers[-1]
    torch.nn.init.normal_(layer.value.bias)
    hidden = torch.randn(3, 5, 16)  # [B, L, width]
    mask = torch.arange(5) < torch.tensor([[5], [2], [4]])
    query, key, value = (
        projection(hidden).view(3, 5, 2, 8).transpose(1, 2) for projection in (layer.query, layer.key, layer.value)
    )
    first_query = query[:, :, :1]
    scores = first_query @ key.mT / 8**0.5
    weights = scores.masked_fill(~mask[:, None, None], -torch.inf).softmax(-1)

    torch.manual_seed(1)
    expected = (kernels.dropout(weights, layer.attention_dropout.p) @ value).flatten(1)
    torch.manual_seed(1)
    from_kernel = kernels.attention(first_query, key, value, mask[:, None, None], layer.attention_dropout.p).flatten(1)
    torch.manual_seed(1)
    from_first_token = _attend_from_first_token(layer, hidden[:, 0], hidden, mask)

    torch.testing.assert_close(from_kernel, expected)
    torch.testing.assert_close(from_first_token, expected)
    assert not torch.allclose(expected, (weights @ value).flatten(1))
