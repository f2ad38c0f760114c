import numpy as np
import pytest

from jttm.trainables.methods.class_offsets import ClassOffsets, fit_offsets
from jttm.trainables.methods.hooks import refit
from jttm.trainables.methods.last_layer import Embedded, LastLayer
from jttm.trainables.metrics.scores import worst_quarter


def scored(sizes, seed):
    """Generated logits that favour the larger classes, with a group for each class."""
    generator = np.random.default_rng(seed)
    labels = np.repeat(np.arange(len(sizes)), sizes)
    in_class = labels[:, None] == np.arange(len(sizes))
    return Embedded(1.5 * (1.5 * in_class + generator.normal(size=in_class.shape)) + np.log(sizes), labels, in_class)


def worst(rows, offsets):
    is_correct = (rows.embeddings + offsets).argmax(axis=1) == rows.labels
    return min(is_correct[members].mean() for members in rows.group_mask.T)


@pytest.mark.parametrize("seed", range(3))
def test_without_a_penalty_it_is_as_good_as_a_search_over_a_grid(seed):
    rows = scored([1500, 400, 150], seed)
    grid = np.arange(0, 4, 0.1)
    best = max(worst(rows, [0, second, third]) for second in grid for third in grid)
    assert worst(rows, fit_offsets(rows, penalty=0)) >= best - 0.015 > worst(rows, 0) + 0.2


def test_an_offset_that_few_rows_support_is_shrunk_more():
    def kept_share(scale):
        rows = scored([100 * scale, 10 * scale], seed=0)
        return np.ptp(fit_offsets(rows, penalty=10)) / np.ptp(fit_offsets(rows, penalty=0))

    assert kept_share(1) < 0.75 and kept_share(50) > 0.9


def test_only_the_bias_changes_and_not_that_of_a_class_without_a_group():
    rows = scored([300, 30, 2], seed=0)
    layer = LastLayer(np.eye(3) * 2, np.array([0.1, 0.2, 0.3]))
    rows = Embedded(rows.embeddings / 2, rows.labels, rows.group_mask[:, :2])
    new = refit(rows, ClassOffsets(), {"offset_penalty": 1.0}, layer)
    assert np.array_equal(new.weight, layer.weight)
    assert new.bias[0] < 0.1 and new.bias[1] > 0.2 and new.bias[2] == 0.3


def test_the_worst_quarter_leaves_out_groups_that_are_too_small():
    groups = {str(correct): {"correct": correct, "total": 10} for correct in (0, 9, 2, 8, 5, 7)}
    assert worst_quarter({"groups": groups, "too_small": ["0"]}) == pytest.approx(0.35)
