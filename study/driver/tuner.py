"""Run each job attempt as a Ray Tune trial."""

import time
from collections.abc import Mapping
from concurrent.futures import Future, ThreadPoolExecutor, wait
from pathlib import Path
from typing import Any

from ray import tune
from ray.tune.execution import class_cache
from ray.tune.schedulers import FIFOScheduler

from jttm.study.driver import on_node
from jttm.study.driver.dashboard import named_after_its_trial
from jttm.study.driver.pool import WithoutPool, WorkerPool
from jttm.study.scheduler.dispatcher import Dispatcher
from jttm.trainables.pipeline.trial_log import file_name

MAX_CAUSE_LENGTH = 400
IDLE_SECONDS = 0.1

# Tune would give its workers a runtime environment with the driver's AWS keys, which the whole cluster can read. A
# worker without a runtime environment also starts sooner.
class_cache.ENV_VARS_TO_PROPAGATE.clear()
class_cache.DEFAULT_ENV_VARS.clear()


class Tuner:
    """Tune's loop, on a thread of its own, so that a pool can start a worker before the study folder exists.

    A resumed study gets a new Tuner, because Tune's own restore repeats finished work and cannot add trials.
    """

    def __init__(
        self, workers: WorkerPool | WithoutPool, address: str, cache_name: str | None, scratch: Path, dashboard: bool
    ) -> None:
        self.workers = workers
        trainable = _trainable(address, cache_name)
        self._trainable = named_after_its_trial(trainable) if dashboard else trainable
        self._reuses_actors = not dashboard  # The dashboard lists actors, and reads each one's name only once.
        self._scratch = scratch
        self._scheduler = _Scheduler(workers)
        self._searcher = _Searcher(workers, self._scheduler)
        self._loop: Future[None] | None = None

    def start(self) -> Future[None]:
        if self._loop is None:
            self._loop = ThreadPoolExecutor(1).submit(self._fit)
        return self._loop

    def run(self, dispatcher: Dispatcher) -> None:
        """Run jobs until the dispatcher is done."""
        self.workers.dispatcher = dispatcher
        try:
            self.start().result()
        except Exception:
            if dispatcher.error is None:
                raise
        finally:
            self.stop()
        if dispatcher.error:  # Tune would wrap it.
            raise dispatcher.error

    def stop(self) -> None:
        """End the loop. Ray must not be shut down while it runs."""
        self._searcher.is_stopped = True
        wait([self._loop] if self._loop else [])

    def _fit(self) -> None:
        try:
            tune.Tuner(
                tune.with_resources(self._trainable, lambda config: tune.PlacementGroupFactory([config["resources"]])),
                tune_config=tune.TuneConfig(
                    search_alg=self._searcher,
                    scheduler=self._scheduler,
                    num_samples=-1,
                    reuse_actors=self._reuses_actors,
                    trial_name_creator=lambda trial: tune_trial_name(trial.config),
                    trial_dirname_creator=lambda trial: trial.trial_id,
                ),
                run_config=tune.RunConfig(name="tune", storage_path=str(self._scratch), verbose=0),
            ).fit()
        except _LeaveLoop:
            return


class _LeaveLoop(BaseException):
    """It is no Exception, so Tune neither saves its state nor waits for its workers, which end with Ray's job."""


def tune_trial_name(config: Mapping[str, Any]) -> str:
    """Return a name such as "jtt-trial-3_erm_epochs=2,upweight=4.92"."""
    values = [
        f"{name}={value:.3g}" if isinstance(value, float) else f"{name}={value}"
        for name, value in (config["run"]["params"].items() if "run" in config else ())
    ]
    return "_".join(filter(None, [file_name(config["title"]), ",".join(values)]))


def _trainable(address: str, cache_name: str | None) -> Any:
    driver_installation = on_node.installation()

    def jttm_training(config: dict[str, Any]) -> None:
        # A node that joined after the start has not been checked.
        if cache_name and (difference := on_node.difference_from(driver_installation)):
            failure = {"message": f"a node that joined {difference}", "repeatable": False, "stops_study": True}
            tune.report({"event": ("ended", failure, 0.0, 0.0)})
            return
        from jttm.study.driver.worker import run_trial

        run_trial(address, cache_name, config)

    return jttm_training


class _Stateless:
    """Tune pickles and saves its searcher and scheduler. Ours save nothing, since the study folder holds all state."""

    def __getstate__(self) -> dict[str, Any]:
        return {}

    def save(self, checkpoint_path: str) -> None:
        Path(checkpoint_path).touch()


class _Scheduler(_Stateless, FIFOScheduler):
    def __init__(self, workers: WorkerPool | WithoutPool) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self._workers = workers
        self._controller: Any = None
        self._trials: dict[str, Any] = {}  # It holds those that have not ended.

    def stop_trial(self, trial_id: str) -> None:
        self._controller.stop_trial(self._trials[trial_id])

    def on_trial_add(self, tune_controller: Any, trial: Any) -> None:
        self._controller = tune_controller
        self._trials[trial.trial_id] = trial

    def on_trial_result(self, tune_controller: Any, trial: Any, result: dict[str, Any]) -> str:
        return self._workers.on_report(trial.trial_id, result["event"]).value

    def on_trial_complete(self, tune_controller: Any, trial: Any, result: dict[str, Any]) -> None:
        self._release(trial, "it ended without a result")
        # Tune keeps every trial in memory, and these statistics, which nothing reads, are most of its size.
        trial.metric_analysis.clear()
        trial.metric_n_steps.clear()

    def on_trial_error(self, tune_controller: Any, trial: Any) -> None:
        lines = Path(trial.error_file).read_text().splitlines() if trial.error_file else []
        cause = " ".join(line.strip() for line in lines if line[:1].strip() and not line.startswith("Failure #"))
        self._release(trial, cause[-MAX_CAUSE_LENGTH:])

    def choose_trial_to_run(self, tune_controller: Any) -> None:
        """Choose none: Tune starts pending trials by itself, and the default scans all ended trials each turn."""

    def _release(self, trial: Any, cause: str) -> None:
        self._trials.pop(trial.trial_id, None)
        self._workers.release(trial.trial_id, cause)


class _Searcher(_Stateless, tune.search.Searcher):
    def __init__(self, workers: WorkerPool | WithoutPool, scheduler: _Scheduler) -> None:
        super().__init__(metric="event", mode="max")
        self._workers = workers
        self._scheduler = scheduler
        self.is_stopped = False

    def suggest(self, trial_id: str) -> Any:
        """Return the next trial's config, or None for now. Tune calls this at every turn of its loop."""
        dispatcher = self._workers.dispatcher
        if self.is_stopped or (dispatcher and (dispatcher.error or dispatcher.is_done())):
            raise _LeaveLoop
        config = self._workers.next_config(trial_id, self._scheduler.stop_trial)
        if config is None and dispatcher is None and not self._workers.is_starting():
            time.sleep(IDLE_SECONDS)  # With no trial to wait for, the loop would take a core from the command.
        return config

    def on_trial_complete(self, trial_id: str, result: dict[str, Any] | None = None, error: bool = False) -> None:
        pass
