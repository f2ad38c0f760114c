import math
import random

import pytest

from benchmarks.stand_in import stand_in_job
from jttm.search_spaces.searcher import Searcher
from jttm.study.scheduler.slots import Slots
from jttm.trainables.store.records import new_trial


def objective(params):
    return -abs(math.log(params["upweight"] / 2.5)) - 5 * abs(params["mahalanobis_threshold"] - 0.85)


def search(own_plan, sampler, seed=0, window=1, order=None, restart=False, floor=None):
    """Trials end in the order that `order` draws, and only when the proposer waits or the draw says so."""
    searcher, trials, order = Searcher("jtt-m", own_plan, sampler, seed), [], order or random.Random(0)
    while len(trials) < own_plan["trials"]:
        if restart:
            searcher = Searcher("jtt-m", own_plan, sampler, seed)
        params = searcher.suggest(trials, window, floor)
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


@pytest.mark.parametrize(
    ("wanted", "available", "slots"),
    [
        ({"cpus": 1, "gpus": None}, {"CPU": 8}, (8, 1, 0)),
        ({"cpus": 1, "gpus": None}, {"CPU": 8, "GPU": 2}, (2, 1, 1)),
        ({"cpus": 1, "gpus": 0}, {"CPU": 8, "GPU": 2}, (8, 1, 0)),
        ({"cpus": 1, "gpus": 0.4}, {"CPU": 8, "GPU": 2}, (4, 1, 0.4)),
        ({"cpus": 3, "gpus": 0.1}, {"CPU": 8, "GPU": 2}, (2, 3, 0.1)),
    ],
)
def test_slots_use_the_gpus_that_are_found(wanted, available, slots):
    found = Slots.of(wanted | {"slots": None}, [available], is_cluster=False)
    assert (found.count([available]), found.cpus, found.gpus) == slots


@pytest.mark.parametrize(("wanted", "cause"), [({"cpus": 9, "gpus": 0}, "9 CPUs"), ({"cpus": 1, "gpus": 1}, "a GPU")])
def test_a_request_that_cannot_be_met_is_refused(wanted, cause):
    slots = Slots(**wanted)
    assert slots.on({"CPU": 8}) == 0 and f"asks for {cause}" in slots.refusal([{"CPU": 8}])


@pytest.fixture
def stand_in(monkeypatch):
    monkeypatch.setenv("STAND_IN_SECONDS", "0")
    return stand_in_job.do_job


@pytest.mark.parametrize(
    ("wanted", "nodes", "count"),
    [
        ({"gpus": None}, [{"CPU": 8}, {"CPU": 8, "GPU": 2}], 2),
        ({"gpus": 0.4}, [{"CPU": 8, "GPU": 2}, {"CPU": 1, "GPU": 4}], 5),
        ({"cpus": 3}, [{"CPU": 4}, {"CPU": 5}], 2),
        ({"cpus": 1, "slots": 3}, [{"CPU": 8}], 3),
    ],
)
def test_slots_are_counted_node_by_node(wanted, nodes, count):
    assert Slots.of({"cpus": 1, "gpus": 0, "slots": None} | wanted, nodes, True).count(nodes) == count


def test_a_request_that_only_nodes_together_meet_fits_none():
    slots, nodes = Slots(4, 1, is_cluster=True), [{"CPU": 8}, {"CPU": 2, "GPU": 1}]
    assert not any(map(slots.on, nodes))
    assert slots.refusal(nodes).endswith("nodes have 2 CPUs and 1 GPUs; 8 CPUs and 0 GPUs")
