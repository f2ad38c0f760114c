import itertools
import math
import random
from dataclasses import replace
from statistics import fmean

import pytest
from hypothesis import given
from hypothesis import strategies as st

from jttm.search_spaces.plans import plan_searches
from jttm.search_spaces.searcher import Searcher
from jttm.study.config.defaults import DEFAULTS
from jttm.trainables.errors import InputError
from jttm.trainables.methods.builtin import METHODS, parameter_rules
from jttm.trainables.metrics.limits import Limit
from jttm.trainables.store.records import new_trial


def plan(method="jtt-m", sampler="tpe", trials=12, **space):
    search = replace(DEFAULTS.search, sampler=sampler, trials=trials, threshold_scale="quantile", space=space)
    return plan_searches(replace(DEFAULTS, search=search), [METHODS[method]], parameter_rules("quantile"))[method]


def objective(params):
    return -abs(math.log(params["upweight"] / 2.5)) - 5 * abs(params["mahalanobis_threshold"] - 0.85)


def search(own_plan, sampler, seed=0, window=1, order=None, restart=False, floor=None):
    """Trials end in the order that `order` draws, and only when the proposer waits or the draw says so."""
    searcher, trials, order = Searcher("jtt-m", own_plan, sampler, seed), [], order or random.Random(0)
    while len(trials) < own_plan["trials"]:
        if restart:
            searcher = Searcher("jtt-m", own_plan, sampler, seed)
        params = searcher.suggest(trials, window, [Limit("floor", "average", floor)] if floor else [])
        if params is not None:
            trials.append(new_trial("search", "jtt-m", len(trials), params, [seed]))
        running = [trial for trial in trials if trial["state"] == "running"]
        if params is None or order.random() < 0.6:
            ended = order.choice(running)
            ended.update(
                state="complete",
                validation={"worst_group": objective(ended["params"]), "average": ended["params"]["upweight"] / 10},
            )
    return [trial["params"] for trial in trials]


def test_the_default_space_and_first_trial():
    default = plan()
    assert default["space"] == {
        "erm_epochs": {"low": 1, "high": 2, "log": False, "step": 1},
        "upweight": {"low": 1.5, "high": 8, "log": True, "step": None},
        "mahalanobis_threshold": {"low": 0.8, "high": 1, "log": False, "step": None},
    }
    assert default["trials"] == 12
    for sampler in ("tpe", "random"):
        assert search(default, sampler)[0] == {"erm_epochs": 2, "upweight": 4, "mahalanobis_threshold": 0.95}


def test_each_method_takes_the_keys_it_has():
    assert (plan("erm")["space"], plan("erm")["trials"]) == ({}, 1)
    assert list(plan("jtt")["space"]) == ["erm_epochs", "upweight"]
    assert plan("jtt", erm_epochs=1, upweight={"low": 3, "high": 3})["trials"] == 1
    tuned = plan("erm", learning_rate={"low": 1e-5, "high": 1e-3, "log": True})
    assert (tuned["first"], tuned["trials"]) == ({"learning_rate": 3e-4}, 12)


@given(
    low=st.integers(1, 6),
    steps=st.integers(1, 9),
    step=st.sampled_from([0.1, 0.25, 1]),
    sampler=st.sampled_from(["tpe", "random", "grid"]),
)
def test_every_proposal_lies_in_the_users_space(low, steps, step, sampler):
    allowed = [round(low + index * step, 2) for index in range(steps + 1)]
    space = {
        "upweight": {"low": low, "high": allowed[-1], "step": step},
        "erm_epochs": [1, 5],
        "mahalanobis_threshold": 0.5,
        "optimizer": ["sgd"],
        "batch_size": {"low": 4, "high": 9, "log": True},
    }
    for params in search(plan(sampler=sampler, trials=7, **space), sampler):
        assert params["upweight"] in allowed and params["erm_epochs"] in (1, 5)
        assert params["batch_size"] in range(4, 10) and isinstance(params["batch_size"], int)
        assert (params["mahalanobis_threshold"], params["optimizer"]) == (0.5, "sgd")


def test_a_grid_visits_each_cell_once():
    grid = plan(sampler="grid", trials=99, upweight=[2, 4])
    cells = [tuple(params.values()) for params in search(grid, "grid")]
    assert sorted(cells) == list(itertools.product([1, 2], [2, 4], [0.8, 0.9, 1.0]))


def test_tpe_learns_from_results():
    def late_mean(sampler):
        return fmean(objective(p) for seed in range(3) for p in search(plan(trials=40), sampler, seed)[20:])

    assert late_mean("tpe") > late_mean("random") + 0.2


def test_tpe_steers_away_from_trials_that_lose_too_much_average():
    def late_share_allowed(floor):
        late = [p for seed in range(3) for p in search(plan(trials=40), "tpe", seed, floor=floor)[20:]]
        return fmean(params["upweight"] >= 5 for params in late)

    assert late_share_allowed(0.5) > 0.5 > 0.2 > late_share_allowed(None)


def test_tpe_does_not_depend_on_the_order_of_endings_or_on_restarts():
    first = search(plan(trials=20), "tpe", window=3, order=random.Random(1))
    assert search(plan(trials=20), "tpe", window=3, order=random.Random(2)) == first
    assert search(plan(trials=20), "tpe", window=3, order=random.Random(3), restart=True) == first
    assert search(plan(trials=20), "tpe", seed=1, window=3) != first
    assert len({tuple(params.values()) for params in first}) == 20


def test_without_a_window_tpe_never_waits():
    searcher, trials = Searcher("jtt-m", plan(), "tpe", 0), []
    for number in range(12):
        trials.append({"number": number, "params": searcher.suggest(trials, None), "state": "running"})
    assert all(trial["params"] for trial in trials)


def test_group_refit_samples_the_trials_that_it_did_under_its_first_names():
    """The expected values are those of commit 323cbeb."""
    own_plan = plan("group-refit", learning_rate={"low": 1e-5, "high": 1e-3, "log": True})
    searcher, trials = Searcher("group-refit", own_plan, "tpe", 0), []
    for number in range(7):
        trial = new_trial("search", "group-refit", number, searcher.suggest(trials, 1), [0])
        trials.append(trial | {"state": "complete", "validation": {"worst_group": number % 3 / 3, "average": 0.5}})
    assert list(trials[1]["params"].values()) == pytest.approx([1, 0.13321545, 2.0738370e-05])
    assert list(trials[6]["params"].values()) == pytest.approx([2, 0.49240092, 4.2459732e-05])


def test_a_parameters_earlier_name_is_refused_with_the_new_one():
    with pytest.raises(InputError, match="plus_penalty is now called refit_penalty"):
        plan("group-refit", plus_penalty=0.1)
