from itertools import pairwise

import pytest
import torch

from jttm.trainables.models import tuned
from jttm.trainables.runtime import Runtime
from jttm.trainables.training import paths
from tests.support.models import CPU


def attention_row_by_row(query, key, value, query_offsets, key_offsets, longest_query, longest_key, **options):
    """Compute what FlashAttention computes on packed rows, and insist on what it takes for granted."""
    assert query_offsets.dtype == key_offsets.dtype == torch.int32
    assert (query_offsets[-1], key_offsets[-1]) == (len(query), len(key))  # it leaves other tokens uninitialised
    contexts = []
    for queries, keys in zip(*(pairwise(offsets.tolist()) for offsets in (query_offsets, key_offsets)), strict=True):
        scores = torch.einsum("qhd,khd->hqk", query[slice(*queries)], key[slice(*keys)]) / query.shape[2] ** 0.5
        assert 0 < scores.shape[1] <= longest_query
        assert 0 < scores.shape[2] <= longest_key
        if options["window_size_left"] is not None:
            near = torch.ones(scores.shape[1:], dtype=torch.bool)
            near = near.triu(-options["window_size_left"]).tril(options["window_size_right"])
            scores = scores.masked_fill(~near, -torch.inf)
        weights = torch.nn.functional.dropout(scores.softmax(-1), options["dropout_p"])
        contexts.append(torch.einsum("hqk,khd->qhd", weights, value[slice(*keys)]))
    return [torch.cat(contexts)]


@pytest.fixture(params=["cpu", *(pytest.param(kind, marks=pytest.mark.gpu) for kind in ("bf16", "fp16"))])
def tuned_runtime(request, monkeypatch):
    """A runtime that takes the tuned path. A CPU takes it in float32, without graphs and with the attention above."""
    monkeypatch.setattr(paths, "_history", paths._ProcessHistory())
    if request.param != "cpu":
        return Runtime(torch.device("cuda"), request.param)
    monkeypatch.setattr(tuned, "_flash_attention", attention_row_by_row)
    monkeypatch.setattr(paths, "supports_tuning", lambda runtime: runtime.allows_tuning)
    return CPU
