"""Which method is recommended when validation scores are close."""

import pytest

from benchmarks.verdicts import World, power_after_choice
from jttm.analysis.simplest import complexity, is_close
from jttm.trainables.methods.builtin import METHODS
from jttm.trainables.methods.traits import describe_method


def seeds(accuracy, rows):
    groups = {"small": {"correct": accuracy * rows, "total": rows}, "large": {"correct": 9000, "total": 10_000}}
    return [{"worst_group": accuracy, "average": 0.9, "groups": groups}] * 3


@pytest.mark.parametrize(
    ("simpler", "erm", "rows", "expected"),
    [
        (0.47, 0.2, 100, True),  # The standard error is sqrt(0.88 * 0.25 / 100) = 0.047.
        (0.45, 0.2, 100, False),
        (0.47, 0.2, 1000, False),
        (0.45, 0.42, 30, False),  # It is within the error, but has less than half of the gain.
        (0.485, 0.485, 100, True),
        (0.47, 0.47, 30, False),
    ],
)
def test_a_method_is_close_within_one_standard_error_if_it_keeps_half_of_the_gain(simpler, erm, rows, expected):
    assert is_close(seeds(simpler, rows), seeds(0.5, rows), seeds(erm, rows)[0], "worst_group") == expected


def test_methods_are_ordered_by_what_they_add_to_ordinary_training():
    order = ["erm", "class-offsets", "group-refit", "jtt", "jtt-m"]
    shuffled = ["jtt-m", "group-refit", "jtt", "class-offsets", "erm"]
    assert sorted(shuffled, key=lambda name: complexity(name, describe_method(METHODS[name], name))) == order


def test_preferring_erm_when_it_is_close_keeps_the_power_to_find_ten_points():
    of_best, of_simplest = power_after_choice(World(sizes=(150, 150), accuracies=(0.4, 0.9)), 0.1, studies=200)
    assert of_best > 0.45 and of_simplest > of_best - 0.04
