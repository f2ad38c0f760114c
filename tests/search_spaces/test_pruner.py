import random
import statistics

import pytest

from benchmarks.stand_in import stand_in_job
from jttm.search_spaces.pruner import Pruner


@pytest.fixture
def stand_in(monkeypatch):
    monkeypatch.setenv("STAND_IN_SECONDS", "0")
    return stand_in_job.do_job


def checks(*scores):
    return [{"fraction": (n + 1) / 4, "validation": {"worst_group": score}} for n, score in enumerate(scores)]


def test_a_trial_is_hopeless_below_the_median_of_five_complete_ones():
    generator, pruner, curves = random.Random(0), Pruner(), []
    for _ in range(30):
        scores = [generator.randint(0, 9) / 10 for _ in range(generator.randint(1, 3))]
        median = statistics.median([curve[len(scores) - 1] for curve in curves] or [0])
        assert pruner.should_prune(checks(*scores)) == (len(curves) >= 5 and max(scores) < median)
        curves.append([generator.randint(0, 9) / 10 for _ in range(3)])
        pruner.learn_from({"validation": {"worst_group": 0.5}, "checks": checks(*curves[-1])})
