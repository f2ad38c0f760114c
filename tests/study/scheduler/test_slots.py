from dataclasses import replace

import pytest

from jttm.study.scheduler.slots import Slots
from jttm.trainables.spec import Resources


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
    found = Slots.of(Resources(**wanted, slots=None, tuned=False), [available], is_cluster=False)
    assert (found.count([available]), found.cpus, found.gpus) == slots


@pytest.mark.parametrize(("wanted", "cause"), [({"cpus": 9, "gpus": 0}, "9 CPUs"), ({"cpus": 1, "gpus": 1}, "a GPU")])
def test_a_request_that_cannot_be_met_is_refused(wanted, cause):
    slots = Slots(**wanted)
    assert slots.on({"CPU": 8}) == 0 and f"asks for {cause}" in slots.refusal([{"CPU": 8}])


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
    assert (
        Slots.of(replace(Resources(cpus=1, gpus=0, slots=None, tuned=False), **wanted), nodes, True).count(nodes)
        == count
    )


def test_a_request_that_only_nodes_together_meet_fits_none():
    slots = Slots(4, 1, is_cluster=True)
    nodes = [{"CPU": 8}, {"CPU": 2, "GPU": 1}]
    assert not any(map(slots.on, nodes))
    assert slots.refusal(nodes).endswith("nodes have 2 CPUs and 1 GPU; 8 CPUs and 0 GPUs")
