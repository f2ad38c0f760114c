import itertools

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from jttm.trainables.data.sampling import epoch_rows, shuffled_batches, sorted_batches


@given(
    weights=st.lists(st.floats(1, 6), min_size=1, max_size=300), batch_size=st.integers(1, 40), seed=st.integers(0, 99)
)
def test_batches_hold_each_row_its_weight_rounded_up_or_down(weights, batch_size, seed):
    generator = np.random.default_rng(seed)
    weights = np.array(weights)
    lengths = generator.integers(3, 50, len(weights))
    batches = shuffled_batches(epoch_rows(weights, generator), lengths, batch_size, generator)
    counts = np.bincount(np.concatenate(batches))
    assert (np.floor(weights) <= counts).all()
    assert (counts <= np.ceil(weights)).all()
    assert sum(len(batch) != batch_size for batch in batches) <= 1


def test_a_fractional_weight_is_a_seeded_draw_with_the_right_mean():
    weights = np.full(20_000, 2.3)
    first, again, other = (epoch_rows(weights, np.random.default_rng(seed)) for seed in (0, 0, 1))
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)
    assert abs(len(first) / len(weights) - 2.3) < 0.01


@given(lengths=st.lists(st.integers(1, 90), max_size=60), max_tokens=st.integers(1, 400))
def test_prediction_batches_fill_the_token_budget(lengths, max_tokens):
    lengths = np.array(lengths, np.int64)
    batches = sorted_batches(lengths, max_tokens)
    assert sorted(row for batch in batches for row in batch) == list(range(len(lengths)))
    assert all(len(batch) == 1 or len(batch) * lengths[batch].max() <= max_tokens for batch in batches)
    assert all((len(batch) + 1) * lengths[batch].max() > max_tokens for batch in batches[:-1])


def pairs_in_one_batch(batches):
    return {pair for batch in batches for pair in itertools.combinations(sorted(batch), 2)}


def test_batches_save_padding_and_stay_shuffled():
    generator = np.random.default_rng(0)
    lengths = generator.integers(10, 129, 6400)
    first, second = (shuffled_batches(np.arange(6400), lengths, 32, generator) for _ in range(2))

    assert sum(len(batch) * lengths[batch].max() for batch in first) < 1.08 * lengths.sum()
    mean_lengths = [lengths[batch].mean() for batch in first]
    assert abs(np.corrcoef(mean_lengths[:-1], mean_lengths[1:])[0, 1]) < 0.2
    first_pairs = pairs_in_one_batch(first)
    assert len(first_pairs & pairs_in_one_batch(second)) < 0.08 * len(first_pairs)


def test_a_rows_copies_seldom_share_a_batch():
    generator = np.random.default_rng(0)
    weights = np.where(np.arange(6000) % 4 == 0, 4.0, 1.0)
    batches = shuffled_batches(epoch_rows(weights, generator), generator.integers(10, 129, 6000), 32, generator)
    assert sum(len(batch) - len(set(batch)) for batch in batches) < 0.05 * weights.sum()
