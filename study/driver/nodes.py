"""List a cluster's nodes, and check that they can work on the study."""

import json
import time
import uuid
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import ray
from ray.exceptions import RayError, RayTaskError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from jttm.study.driver import on_node
from jttm.study.scheduler.slots import Node, Slots
from jttm.trainables.errors import InputError, StudyFailed, list_names
from jttm.trainables.store.store import Store

ray.cloudpickle.register_pickle_by_value(on_node)

T = TypeVar("T")

PROBE = ".probe"
PROBE_SECONDS = 300.0  # A node may have a runtime environment to build first.
CLEAN_UP_SECONDS = 5.0
# An autoscaler looks at the demand every five seconds.
SECONDS_FOR_AN_AUTOSCALER_TO_REACT = 20.0
MAX_MINUTES_FOR_AN_AUTOSCALER = 30


def node_resources() -> list[Node]:
    return [node["Resources"] for node in _alive()]


def cache_name(store: Store) -> str:
    return f"jttm-{store.manifest().id}"


def require_a_slot(slots: Slots, on_waiting: Callable[[], None]) -> None:
    """Raise InputError if no node can take a run.

    Ray does not say which nodes an autoscaler could add. So request a slot, and wait while any node is being added.
    """
    if any(map(slots.on, node_resources())):
        return
    if slots.is_cluster:
        demand = ray.util.placement_group([slots.request])
        try:
            asked = last_sign = time.monotonic()
            while time.monotonic() - last_sign < SECONDS_FOR_AN_AUTOSCALER_TO_REACT:
                time.sleep(1)
                if any(map(slots.on, node_resources())):
                    return
                if _is_adding_nodes():
                    last_sign = time.monotonic()
                    on_waiting()
                if last_sign - asked > 60 * MAX_MINUTES_FOR_AN_AUTOSCALER:
                    raise StudyFailed(
                        f"the autoscaler has added no node for a trial in {MAX_MINUTES_FOR_AN_AUTOSCALER} minutes; "
                        "see `ray status`"
                    )
        finally:
            ray.util.remove_placement_group(demand)
    raise InputError(slots.refusal(node_resources()))


def require_usable_nodes(store: Store, slots: Slots) -> None:
    """Raise InputError unless every node with a slot has this jttm and the methods, and can use the study folder."""
    token = uuid.uuid4().hex
    nodes = _nodes_with_slots(slots)
    (store.root / PROBE / token).write(b"")
    try:
        arguments = on_node.installation(), str(store), cache_name(store), PROBE, token, bool(slots.gpus)
        answers = _on_each(nodes, PROBE_SECONDS, on_node.find_problem, *arguments)
    finally:
        (store.root / PROBE).remove()
    hosts: dict[str, list[str]] = {}
    for node, problem in zip(nodes, answers, strict=True):
        if problem:
            hosts.setdefault(problem, []).append(node["NodeManagerAddress"])
    if hosts:
        raise InputError("; ".join(f"node {list_names(names, 3)} {problem}" for problem, names in hosts.items()))


def run_in_a_slot(work: Callable[[], T], slots: Slots) -> T:
    """Call the function on a node, with the resources of one run."""
    task: Any = ray.remote(num_cpus=slots.cpus, num_gpus=slots.gpus)(lambda: work())
    try:
        result: T = ray.get(task.remote())
    except RayTaskError as error:
        raise error.cause from error
    return result


def remove_caches(store: Store, slots: Slots) -> None:
    _on_each(_nodes_with_slots(slots), CLEAN_UP_SECONDS, on_node.remove_cache, cache_name(store))


def _alive() -> list[dict[str, Any]]:
    return [node for node in ray.nodes() if node["Alive"]]


def _nodes_with_slots(slots: Slots) -> list[dict[str, Any]]:
    return [node for node in _alive() if slots.on(node["Resources"])]


def _on_each(nodes: Sequence[dict[str, Any]], seconds: float, function: Any, *arguments: object) -> list[str | None]:
    """Call the function on each node, and return its result or what went wrong. A node that dies gives None."""
    task = ray.remote(num_cpus=0, max_retries=0)(function)
    calls = [
        task.options(scheduling_strategy=NodeAffinitySchedulingStrategy(node["NodeID"], soft=False)).remote(*arguments)
        for node in nodes
    ]
    ready, _ = ray.wait(calls, num_returns=len(calls), timeout=seconds) if calls else ([], [])
    answers: list[str | None] = []
    for call in calls:
        try:
            answers.append(ray.get(call) if call in ready else f"did not answer within {seconds:g} seconds")
        except RayTaskError as error:
            answers.append(f"cannot run jttm: {error.cause!r}")
        except RayError:
            answers.append(None)
    return answers


def _is_adding_nodes() -> bool:
    """Return whether the autoscaler is starting a node. Its versions 1 and 2 report that differently."""
    from ray.autoscaler.v2.sdk import get_cluster_status
    from ray.autoscaler.v2.utils import is_autoscaler_v2
    from ray.experimental import internal_kv

    if is_autoscaler_v2():
        status = get_cluster_status(ray.get_runtime_context().gcs_address)
        return bool(status.pending_launches or status.pending_nodes)
    report = json.loads(internal_kv._internal_kv_get("__autoscaling_status") or "{}").get("autoscaler_report", {})
    return bool(report.get("pending_launches") or report.get("pending_nodes"))
