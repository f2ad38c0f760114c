import numpy as np
import pytest

from jttm.analysis.selection import best_trial
from jttm.trainables.data.split import Groups, Split
from jttm.trainables.metrics.scores import best_epoch, mean_scores, score

MASK = np.array([[1, 0, 0, 0], [1, 0, 1, 0], [0, 1, 1, 0], [0, 1, 1, 0], [0, 1, 0, 0]], bool)
SPLIT = Split(np.arange(5), np.array([0, 0, 1, 1, 1]), Groups([], ["a", "b", "overlap", "empty"], MASK, min_size=1))


def test_rows_count_once_in_the_average_and_an_empty_group_is_missing():
    assert score(SPLIT, np.array([0, 1, 0, 1, 1])) == {
        "worst_group": 1 / 3,
        "average": 0.6,
        "groups": {
            "a": {"correct": 1, "total": 2},
            "b": {"correct": 2, "total": 3},
            "overlap": {"correct": 1, "total": 3},
        },
    }


def test_seeds_are_averaged_after_taking_each_seeds_worst_group():
    mean = mean_scores([score(SPLIT, np.array(guess)) for guess in ([1, 0, 1, 1, 1], [0, 0, 1, 1, 0])])
    assert mean["worst_group"] == pytest.approx((1 / 2 + 2 / 3) / 2)
    assert mean["groups"]["a"] == {"correct": 3, "total": 4}


def test_epochs_and_trials_rank_by_worst_group_then_average_then_order():
    accuracies = [(0.3, 0.9), (0.5, 0.6), (0.5, 0.7), (0.5, 0.7), (0.4, 1)]
    results = [{"worst_group": worst_group, "average": average} for worst_group, average in accuracies]
    evaluations = [{"epoch": epoch, "validation": scores} for epoch, scores in enumerate(results)]
    assert best_epoch(evaluations)["epoch"] == 2
    trials = [{"method": "jtt", "number": n, "validation": scores} for n, scores in enumerate([*results, None])]
    assert best_trial(reversed(trials), "jtt")["number"] == 2
    assert best_trial(trials, "erm") is None
