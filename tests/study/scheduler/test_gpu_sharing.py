import pytest
import torch

from jttm.study.scheduler import dispatcher as dispatcher_module
from jttm.study.scheduler.gpu_sharing import runs_per_gpu
from jttm.study.scheduler.slots import Slots
from jttm.trainables.pipeline import pipeline
from jttm.trainables.pipeline.job import do_job
from jttm.trainables.pipeline.planning import RunSpec
from tests.support.studies import dispatcher_for, prepare_folder, summary

NODE = {"CPU": 16, "GPU": 1, "memory": 100e9}
HALF_IDLE = {"busy": 0.5, "peak_bytes": 4e9, "available_bytes": 80e9}
SEARCH = {"methods": "erm", "search.trials": 20, "search.sampler": "random", "resources.tuned": True}
SEARCH["search.space.learning_rate"] = {"low": 1e-4, "high": 1e-2}


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({}, 3),
        ({"usage": {"busy": 0.9}}, 1),
        ({"usage": {"busy": 0.7}}, 2),
        ({"usage": {"busy": 0.0}}, 4),
        ({"usage": {"available_bytes": 12e9}}, 2),
        ({"usage": {"peak_bytes": 40e9}}, 1),
        ({"node": {"CPU": 4, "GPU": 2}}, 2),
        ({"node": {"memory": 7e9}}, 1),
        ({"node": {"GPU": 4}, "limit": 8}, 2),
        ({"node": {"GPU": 4}, "runs_left": 7}, 1),
        ({"seconds_left": 60}, 1),
    ],
)
def test_runs_share_a_gpu_as_far_as_they_fit_and_it_pays(changes, expected):
    usages = [HALF_IDLE | changes.get("usage", {})]
    nodes = [{"CPU": 2}, NODE | changes.get("node", {})]
    left = changes.get("runs_left", 100), changes.get("seconds_left", 3600)
    assert runs_per_gpu(usages, Slots(1, 1, changes.get("limit")), nodes, *left) == expected


def start_all(dispatcher, prefix):
    configs = {}
    while config := dispatcher.next_config(attempt := f"{prefix}{len(configs)}"):
        configs[attempt] = config
    return configs


def shares(configs):
    return [config["resources"]["GPU"] for config in configs.values()]


@pytest.mark.parametrize(("gpus", "expected"), [(None, [1 / 3] * 2), (1, [])])
def test_a_measurement_opens_more_slots_unless_the_user_set_the_share(toy, tmp_path, gpus, expected):
    store, _ = prepare_folder(toy, tmp_path / "out", SEARCH | {"resources.gpus": gpus})
    _, dispatcher = dispatcher_for(store, [NODE])
    assert shares(start_all(dispatcher, "a")) == [1]
    dispatcher.on_report("a0", "gpu", HALF_IDLE, 1.0, 100.0)
    assert shares(start_all(dispatcher, "b")) == expected


def test_a_run_that_is_out_of_memory_on_a_shared_gpu_gets_a_whole_one(toy, tmp_path, monkeypatch):
    def no_memory(*arguments):
        raise torch.OutOfMemoryError("CUDA out of memory")

    monkeypatch.setattr(pipeline, "Trainer", no_memory)
    store, _ = prepare_folder(toy, tmp_path / "out", SEARCH | {"resources.gpus": 0.5})
    _, dispatcher = dispatcher_for(store, [NODE])

    def fail(attempt, config):
        dispatcher.on_report(attempt, "ended", do_job(store, RunSpec(**config["run"])), 0.0, 0.0)
        dispatcher.release(attempt, "replaced")
        return [trial["state"] for trial in store.trials()]

    first = start_all(dispatcher, "a")["a0"]
    assert fail("a0", first) == ["running", "running"]
    again = dispatcher.next_config("b")
    assert (again["run"]["key"], again["resources"]["GPU"]) == (first["run"]["key"], 1)
    assert fail("b", again) == ["failed", "running"]
    assert dispatcher.next_config("c")["resources"]["GPU"] == 0.5


def test_gpu_hours_count_each_run_with_its_share_over_all_starts(toy, tmp_path, monkeypatch):
    store, _ = prepare_folder(toy, tmp_path / "out", SEARCH | {"resources.gpus": 0.25, "resources.slots": 2})
    for _ in range(2):
        planner, dispatcher = dispatcher_for(store, [NODE])
        attempts = start_all(dispatcher, "a")
        for seconds in (100, 1900, 3700):
            with monkeypatch.context() as patch:
                patch.setattr(dispatcher_module.time, "monotonic", lambda seconds=seconds: seconds)
                for attempt in attempts:
                    dispatcher.on_report(attempt, "progress", None, 0.0, 0.0)
        planner.budget.save()
    assert summary(store)["gpu_hours"] == pytest.approx(2 * 2 * 0.25)
