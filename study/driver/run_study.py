"""Run or resume a study in the driver: repair its folder, train, and write the report."""

import signal
import traceback
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path
from typing import TypeVar

import optuna
import ray

from jttm.study.driver import nodes
from jttm.study.driver.connection import cluster_ray, dashboard_url, local_ray, start_local_ray
from jttm.study.driver.dashboard import describe_dashboard
from jttm.study.driver.messages import DriverConfig
from jttm.study.driver.pool import WithoutPool, WorkerPool
from jttm.study.driver.processes import on_stop_signals
from jttm.study.driver.tuner import Tuner
from jttm.study.scheduler.budget import OutOfTime
from jttm.study.scheduler.dispatcher import Dispatcher
from jttm.study.scheduler.planner import Planner
from jttm.study.scheduler.repair import remove_damaged
from jttm.study.scheduler.slots import Slots
from jttm.study.tracking.loggers import Loggers
from jttm.study.tracking.mlflow_artifacts import artifact_warnings
from jttm.trainables.errors import Damaged, InputError, StudyFailed, Unreachable, disk_trouble, summarise_error
from jttm.trainables.store.records import Activity, activity
from jttm.trainables.store.store import WORKING_FOLDERS, Store

T = TypeVar("T")


def start_early(store: Store, config: DriverConfig, scratch: Path) -> Tuner | None:
    """Start a local Ray and one worker while the command still loads the model, unless the study has finished."""
    try:
        if store.exists() and store.activity()["state"] == "finished":
            return None
        start_local_ray(scratch, config)
        slots = Slots.of(config.resources, nodes.node_resources(), is_cluster=False)
    except Exception:  # `drive` tries again, once there is a folder to report to.
        ray.shutdown()
        return None
    if config.dashboard or not any(map(slots.on, nodes.node_resources())):
        return None
    tuner = _new_tuner(store, config, scratch, slots)
    tuner.start()
    return tuner


def drive(store: Store, config: DriverConfig, scratch: Path, log: Path, tuner: Tuner | None) -> Activity:
    """Run the study, and return how it ended. `tuner` is the one that was started early, if any."""
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    loggers = Loggers(store, config.tracking)
    warnings: list[str] = []
    planner = None
    try:
        warnings += remove_damaged(store)
        warnings += artifact_warnings(config.tracking.mlflow, store.manifest().spec.name)
        planner = Planner(store, loggers.trial_changed)
        loggers.open(planner.all_trials())
        planner.resume()
        if not planner.is_done():
            _train(planner, config, scratch, log, tuner, warnings, loggers.warnings)
        planner.require_result()

        from jttm.study.results.baselines import score_baselines  # Its libraries would delay the first run.

        warnings += score_baselines(store)
        if planner.spec.data.extra_tests:
            from jttm.study.results.extra_tests import score_extra_tests

            store.write_activity(activity("running") | {"training": ["data.extra_tests"]})
            score_extra_tests(store, partial(_where_trials_run, planner, config.ray_address))
        for name in WORKING_FOLDERS:
            (store.root / name).remove()
        outcome = activity("finished")
    except OutOfTime:
        outcome = activity("interrupted", "max_hours ran out; raise it, and the same command resumes the study")
    except (KeyboardInterrupt, SystemExit):  # Ray turns SIGTERM into SystemExit
        outcome = activity("interrupted")
    except Exception as error:
        outcome = _failed(error, log)
    on_stop_signals(signal.SIG_IGN)
    if tuner:  # It and Ray may have been started early and never used.
        tuner.stop()
    ray.shutdown()

    outcome["warnings"] = warnings
    report = None
    try:
        if planner:
            planner.budget.save()
            warnings += planner.warnings()
        if outcome["state"] != "interrupted" or outcome["error"]:
            from jttm.study.results.report import write_report  # Its libraries would delay the first run.

            report = write_report(store, outcome)
    except Exception as error:
        traceback.print_exc()
        warnings.append(f"the report could not be written: {disk_trouble(error) or summarise_error(error)}")
    warnings += loggers.close(outcome["state"], report, in_a_hurry=outcome["state"] == "interrupted" and not report)
    return outcome


def _train(
    planner: Planner,
    config: DriverConfig,
    scratch: Path,
    log: Path,
    tuner: Tuner | None,
    warnings: list[str],
    logger_warnings: Callable[[], list[str]],
) -> None:
    planner.budget.require_time()
    store = planner.store
    address = config.ray_address
    with ExitStack() as held:
        held.enter_context(cluster_ray(address) if address else local_ray(scratch, config, keep_logs_in=log.parent))
        if tuner:
            held.callback(tuner.stop)
        slots = _usable_slots(planner, is_cluster=bool(address))
        dashboard = describe_dashboard(dashboard_url(), scratch, is_cluster=bool(address)) if config.dashboard else None
        dispatcher = Dispatcher(planner, slots, nodes.node_resources, lambda: warnings + logger_warnings(), dashboard)
        tuner = tuner or _new_tuner(store, config, scratch, slots)
        if isinstance(tuner.workers, WorkerPool):
            tuner.workers.size = min(slots.count(nodes.node_resources()), planner.runs_left())
            tuner.workers.needs_transformers = not planner.spec.model.freeze
        try:
            tuner.run(dispatcher)
        finally:
            warnings += dispatcher.warnings
        if address:
            with suppress(Exception):  # A leftover cache does not affect the results.
                nodes.remove_caches(store, slots)


def _where_trials_run(planner: Planner, address: str | None, work: Callable[[], T]) -> T:
    """Call the function here, or on one of the cluster's nodes, since a cluster's head often has no GPU."""
    if not address:
        return work()
    with cluster_ray(address):
        return nodes.run_in_a_slot(work, _usable_slots(planner, is_cluster=True))


def _usable_slots(planner: Planner, is_cluster: bool) -> Slots:
    slots = Slots.of(planner.spec.resources, nodes.node_resources(), is_cluster)
    nodes.require_a_slot(slots, lambda: _wait_for_autoscaler(planner))
    if is_cluster:
        nodes.require_usable_nodes(planner.store, slots)
    return slots


def _new_tuner(store: Store, config: DriverConfig, scratch: Path, slots: Slots) -> Tuner:
    has_pool = not config.ray_address and not config.dashboard
    workers = WorkerPool(slots.request, config.needs_transformers) if has_pool else WithoutPool()
    cache_name = nodes.cache_name(store) if config.ray_address else None
    return Tuner(workers, str(store), cache_name, scratch, config.dashboard)


def _wait_for_autoscaler(planner: Planner) -> None:
    planner.budget.require_time()
    notice = "no node can take a trial yet; waiting for the autoscaler"
    planner.store.write_activity(activity("running") | {"warnings": [notice]})


def _failed(error: Exception, log: Path) -> Activity:
    if isinstance(error, InputError | StudyFailed | Unreachable):
        is_bad_input = isinstance(error, InputError) and not isinstance(error, Damaged)
        return activity("failed", str(error)) | {"bad_input": is_bad_input}
    traceback.print_exc()
    return activity("failed", disk_trouble(error) or f"{summarise_error(error)}; see {log}")
