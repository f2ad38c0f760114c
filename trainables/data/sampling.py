"""Draw an epoch's rows from their sample weights, and split rows into batches."""

import numpy as np

from jttm.trainables.data.split import Floats, Ints

MAX_BATCHES_PER_POOL = 16
MIN_POOLS = 8


def epoch_rows(weights: Floats, generator: np.random.Generator) -> Ints:
    """Return one epoch's row indices, in order, with each row repeated according to its weight.

    A row of weight 2.3 appears twice, and a third time with probability 0.3.
    """
    whole = np.floor(weights)
    gets_extra_copy = generator.random(len(weights)) < weights - whole
    copies = whole.astype(np.int64)
    copies[gets_extra_copy] += 1
    return np.repeat(np.arange(len(weights)), copies)


def shuffled_batches(rows: Ints, lengths: Ints, batch_size: int, generator: np.random.Generator) -> list[Ints]:
    """Split `rows` into training batches of similar length, in random order. `lengths[i]` is row i's token count.

    The rows are shuffled, cut into pools of a few batches, and sorted by length within each pool. This saves most of
    the padding, and keeps batches mixed and different in every epoch. Sorting all rows would not: length correlates
    with the label in real data, and all copies of an upweighted row have the same length.
    """
    rows = generator.permutation(rows)
    full_batches = len(rows) // batch_size
    batches_per_pool = min(MAX_BATCHES_PER_POOL, max(1, full_batches // MIN_POOLS))
    batches = []
    for pool in _split_into_chunks(rows, batches_per_pool * batch_size):
        by_length = pool[np.argsort(lengths[pool], kind="stable")]
        batches += _split_into_chunks(by_length, batch_size)
    return [batches[index] for index in generator.permutation(len(batches))]


def sorted_batches(lengths: Ints, max_tokens: int) -> list[Ints]:
    """Split all rows into batches for prediction, longest first, so that an out-of-memory error comes at once.

    A batch has at most `max_tokens` tokens when padded to its longest row, or else a single row.
    """
    order = np.argsort(-lengths, kind="stable")
    batches = []
    start = 0
    while start < len(order):
        size = max(1, max_tokens // max(1, int(lengths[order[start]])))
        batches.append(order[start : start + size])
        start += size
    return batches


def _split_into_chunks(rows: Ints, size: int) -> list[Ints]:
    return [rows[start : start + size] for start in range(0, len(rows), size)]
