"""Which rows an epoch holds, and how they fall into batches."""

import numpy as np

from jttm.trainables.data.split import Floats, Ints

# Length correlates with the label in real data, and a row's copies have one length. Sorting only within small
# random pools saves most of the padding, yet keeps batches mixed and different in every epoch.
MOST_BATCHES_IN_A_POOL = 16
FEWEST_POOLS = 8


def epoch_rows(weights: Floats, generator: np.random.Generator) -> Ints:
    """Row i appears floor(weights[i]) times, and once more with the fraction's probability."""
    whole = np.floor(weights)
    copies = whole.astype(np.int64) + (generator.random(len(weights)) < weights - whole)
    return np.repeat(np.arange(len(weights)), copies)


def shuffled_batches(rows: Ints, lengths: Ints, batch_size: int, generator: np.random.Generator) -> list[Ints]:
    rows = generator.permutation(rows)
    batches_in_a_pool = min(MOST_BATCHES_IN_A_POOL, max(1, len(rows) // batch_size // FEWEST_POOLS))
    batches = [
        batch
        for pool in _cut(rows, batches_in_a_pool * batch_size)
        for batch in _cut(pool[np.argsort(lengths[pool], kind="stable")], batch_size)
    ]
    return [batches[index] for index in generator.permutation(len(batches))]


def sorted_batches(lengths: Ints, batch_size: int) -> list[Ints]:
    """For prediction. The longest come first, so that a lack of memory shows at once."""
    return _cut(np.argsort(-lengths, kind="stable"), batch_size)


def _cut(rows: Ints, size: int) -> list[Ints]:
    return [rows[start : start + size] for start in range(0, len(rows), size)]
