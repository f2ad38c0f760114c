import random
import statistics

from jttm.search_spaces.pruner import Pruner


def checks(*scores):
    return [{"fraction": (n + 1) / 4, "validation": {"worst_group": score}} for n, score in enumerate(scores)]


def test_a_trial_is_pruned_below_the_median_of_five_complete_ones():
    generator = random.Random(0)
    pruner = Pruner()
    curves = []  # the intermediate values of each complete trial
    for _ in range(30):
        scores = [generator.randint(0, 9) / 10 for _ in range(generator.randint(1, 3))]
        median = statistics.median([curve[len(scores) - 1] for curve in curves] or [0])
        assert pruner.should_prune(checks(*scores)) == (len(curves) >= 5 and max(scores) < median)
        curves.append([generator.randint(0, 9) / 10 for _ in range(3)])
        pruner.learn_from({"validation": {"worst_group": 0.5}, "checks": checks(*curves[-1])})
