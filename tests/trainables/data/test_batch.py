import numpy as np
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn.utils.rnn import pad_sequence

from jttm.trainables.data.batch import Batcher
from jttm.trainables.data.tokens import Tokens
from jttm.trainables.runtime import Runtime
from tests.support.models import CPU, load


def test_a_batch_and_its_gradients_need_no_value_from_the_device(tiny_bert):
    """Meta tensors have shapes but no values, so reading one raises. They take the same branches as a GPU."""
    model, _, tokens = load(tiny_bert)
    batch = Batcher(tokens, Runtime(torch.device("meta"), "fp32")).batch(np.array([5, 0, 5]))
    model.to("meta").train().logits(batch).sum().backward()
    assert model.last_layer.weight.grad.is_meta
    assert batch.mask.shape == (3, tokens.lengths[[0, 5]].max())


@given(st.lists(st.integers(1, 40), min_size=1, max_size=9), st.data())
def test_a_batch_holds_its_rows_in_order(lengths, data):
    ids = np.arange(1, sum(lengths) + 1, dtype=np.int32)
    tokens = Tokens(ids, (ids % 2).astype(np.int8), np.cumsum([0, *lengths]))
    rows = data.draw(st.lists(st.integers(0, len(lengths) - 1), min_size=1, max_size=9))
    batch = Batcher(tokens, CPU).batch(np.array(rows))
    ids_by_row = torch.from_numpy(ids).long().split(lengths)
    expected = pad_sequence([ids_by_row[row] for row in rows], batch_first=True)
    assert batch.padded(batch.ids, 0).equal(expected)
    assert batch.padded(batch.segments, 0).equal(expected % 2)
    assert batch.mask.equal(expected > 0)
    assert len(batch.ids) <= batch.mask.sum() * 17 / 16
