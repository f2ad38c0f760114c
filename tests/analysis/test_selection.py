import math
from dataclasses import replace
from types import SimpleNamespace

import pytest

from jttm.analysis.selection import Selection, front
from jttm.study.config.defaults import DEFAULTS


def trial(method, number, worst_group, average):
    scores = {"worst_group": worst_group, "average": average}
    return {"method": method, "number": number, "validation": scores}


@pytest.mark.parametrize(("limit", "best_number"), [(None, 0), (0.1, 1), (0.05, 2), (0.0, None)])
def test_a_drop_of_exactly_the_limit_is_allowed(limit, best_number):
    trials = [
        trial("erm", 0, 0.1, 0.8),
        trial("jtt", 0, 0.5, 0.5),
        trial("jtt", 1, 0.4, 0.7),
        trial("jtt", 2, 0.3, 0.75),
    ]
    spec = replace(DEFAULTS, search=replace(DEFAULTS.search, max_average_drop=limit))
    manifest = SimpleNamespace(searches={"erm": {}, "jtt": {}}, spec=spec, late_changes=[])
    assert Selection.of(manifest, trials, [], [], {}).best_trials.get("jtt", {}).get("number") == best_number


def test_the_front_holds_the_trials_that_none_beats():
    points = [(round(math.sin(n) ** 2, 1), round(math.cos(3 * n) ** 2, 1)) for n in range(60)]
    unbeaten = {n for n, p in enumerate(points) if not any(q[0] >= p[0] and q[1] >= p[1] and q != p for q in points)}
    assert {kept["number"] for kept in front(trial("jtt", n, *p) for n, p in enumerate(points))} == unbeaten
