"""Ray Tune as the planner's hands: one Tune trial for each attempt at a training."""

import logging
from collections.abc import Callable
from pathlib import Path
from typing import Any

from ray import tune
from ray.tune.schedulers import FIFOScheduler

from jttm.study.driver import on_node
from jttm.study.scheduler.dispatcher import Dispatcher
from jttm.study.scheduler.slots import Slots

LONGEST_CAUSE = 400


def run_tuner(dispatcher: Dispatcher, slots: Slots, address: str, cache_name: str | None, scratch: Path) -> None:
    """A fresh Tuner at each start: Tune's own restore repeats finished work, and cannot add trials."""
    # It would warn of each trial that Tune's own result files, which are switched off, are missing.
    logging.getLogger("ray.tune.analysis.experiment_analysis").setLevel(logging.ERROR)
    try:
        tune.Tuner(
            tune.with_resources(_trainable(address, cache_name), tune.PlacementGroupFactory([slots.request])),
            tune_config=tune.TuneConfig(
                search_alg=_Searcher(dispatcher),
                scheduler=_Scheduler(dispatcher),
                num_samples=-1,
                reuse_actors=True,
                trial_dirname_creator=lambda trial: trial.trial_id,
            ),
            run_config=tune.RunConfig(name="tune", storage_path=str(scratch), verbose=0),
        ).fit()
    except Exception:
        if dispatcher.error is None:
            raise
    if dispatcher.error:  # Tune would wrap it
        raise dispatcher.error


def _trainable(address: str, cache_name: str | None) -> Callable[[dict[str, Any]], None]:
    drivers = on_node.installation()

    def jttm_training(config: dict[str, Any]) -> None:
        # A node that joined after the start has not been checked.
        if cache_name and (difference := on_node.difference_from(drivers)):
            failure = {"message": f"a node that joined {difference}", "repeatable": False, "stops_study": True}
            tune.report({"event": ("ended", failure, 0.0, 0.0)})
            return
        from jttm.study.driver.processes import lasting_imports

        with lasting_imports():
            from jttm.trainables.pipeline.tune_adapter import run_job  # the driver itself needs no torch

        run_job(address, cache_name, config)

    return jttm_training


class _Stateless:
    """Tune pickles and saves its searcher and scheduler. All state worth keeping is in the store."""

    def __getstate__(self) -> dict[str, Any]:
        return {}

    def save(self, checkpoint_path: str) -> None:
        Path(checkpoint_path).touch()


class _Searcher(_Stateless, tune.search.Searcher):
    def __init__(self, dispatcher: Dispatcher) -> None:
        super().__init__(metric="event", mode="max")
        self._dispatcher = dispatcher

    def suggest(self, trial_id: str) -> Any:
        """Tune asks at every turn of its loop."""
        order = self._dispatcher.order_for(trial_id)
        return self.FINISHED if order is None and self._dispatcher.is_done() else order

    def on_trial_complete(self, trial_id: str, result: dict[str, Any] | None = None, error: bool = False) -> None:
        pass


class _Scheduler(_Stateless, FIFOScheduler):
    def __init__(self, dispatcher: Dispatcher) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self._dispatcher = dispatcher

    def on_trial_result(self, tune_controller: Any, trial: Any, result: dict[str, Any]) -> str:
        goes_on = self._dispatcher.hear(trial.trial_id, *result["event"])
        return self.CONTINUE if goes_on else self.STOP

    def on_trial_complete(self, tune_controller: Any, trial: Any, result: dict[str, Any]) -> None:
        self._dispatcher.release(trial.trial_id, "it ended without a result")
        # Tune keeps every trial to the end, and these statistics of its own timings are the bulk of one.
        trial.metric_analysis.clear()
        trial.metric_n_steps.clear()

    def on_trial_error(self, tune_controller: Any, trial: Any) -> None:
        lines = Path(trial.error_file).read_text().splitlines() if trial.error_file else []
        last_words = " ".join(line.strip() for line in lines if line[:1].strip() and not line.startswith("Failure #"))
        self._dispatcher.release(trial.trial_id, last_words[-LONGEST_CAUSE:])

    def choose_trial_to_run(self, tune_controller: Any) -> None:
        """Tune starts pending trials by itself. The stock choice would scan all ended ones at every turn."""
