"""Run each job attempt as a Ray Tune trial."""

import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ray import tune
from ray.tune.schedulers import FIFOScheduler

from jttm.study.driver import on_node
from jttm.study.driver.dashboard import named_after_its_trial
from jttm.study.scheduler.dispatcher import Dispatcher
from jttm.trainables.pipeline.trial_log import file_name

MAX_CAUSE_LENGTH = 400


def run_tuner(dispatcher: Dispatcher, address: str, cache_name: str | None, scratch: Path, dashboard: bool) -> None:
    """Run jobs until the dispatcher is done.

    A resumed study gets a new Tuner, because Tune's own restore repeats finished work and cannot add trials.
    """
    # It would warn of each trial that Tune's own result files, which are switched off, are missing.
    logging.getLogger("ray.tune.analysis.experiment_analysis").setLevel(logging.ERROR)
    trainable = _trainable(address, cache_name)
    if dashboard:
        trainable = named_after_its_trial(trainable)
    try:
        tune.Tuner(
            tune.with_resources(trainable, lambda config: tune.PlacementGroupFactory([config["resources"]])),
            tune_config=tune.TuneConfig(
                search_alg=_Searcher(dispatcher),
                scheduler=_Scheduler(dispatcher),
                num_samples=-1,
                reuse_actors=not dashboard,  # The dashboard lists actors, and reads each one's name only once.
                trial_name_creator=lambda trial: tune_trial_name(trial.config),
                trial_dirname_creator=lambda trial: trial.trial_id,
            ),
            run_config=tune.RunConfig(name="tune", storage_path=str(scratch), verbose=0),
        ).fit()
    except Exception:
        if dispatcher.error is None:
            raise
    if dispatcher.error:  # Tune would wrap it
        raise dispatcher.error


def tune_trial_name(config: Mapping[str, Any]) -> str:
    """Return a name such as "jtt-trial-3_erm_epochs=2,upweight=4.92"."""
    values = [
        f"{name}={value:.3g}" if isinstance(value, float) else f"{name}={value}"
        for name, value in config["run"]["params"].items()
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
        from jttm.study.driver.environment import restore_home
        from jttm.study.driver.processes import imports_without_gc

        restore_home()
        with imports_without_gc():
            from jttm.trainables.tune_adapter import run_job  # The driver itself needs no torch.

        run_job(address, cache_name, config)

    return jttm_training


class _Stateless:
    """Tune pickles and saves its searcher and scheduler. Ours save nothing, since the study folder holds all state."""

    def __getstate__(self) -> dict[str, Any]:
        return {}

    def save(self, checkpoint_path: str) -> None:
        Path(checkpoint_path).touch()


class _Searcher(_Stateless, tune.search.Searcher):
    def __init__(self, dispatcher: Dispatcher) -> None:
        super().__init__(metric="event", mode="max")
        self._dispatcher = dispatcher

    def suggest(self, trial_id: str) -> Any:
        """Return the next trial's config, or None for now. Tune calls this at every turn of its loop."""
        config = self._dispatcher.next_config(trial_id)
        return self.FINISHED if config is None and self._dispatcher.is_done() else config

    def on_trial_complete(self, trial_id: str, result: dict[str, Any] | None = None, error: bool = False) -> None:
        pass


class _Scheduler(_Stateless, FIFOScheduler):
    def __init__(self, dispatcher: Dispatcher) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self._dispatcher = dispatcher

    def on_trial_result(self, tune_controller: Any, trial: Any, result: dict[str, Any]) -> str:
        goes_on = self._dispatcher.on_report(trial.trial_id, *result["event"])
        return self.CONTINUE if goes_on else self.STOP

    def on_trial_complete(self, tune_controller: Any, trial: Any, result: dict[str, Any]) -> None:
        self._dispatcher.release(trial.trial_id, "it ended without a result")
        # Tune keeps every trial in memory, and these statistics, which nothing reads, are most of its size.
        trial.metric_analysis.clear()
        trial.metric_n_steps.clear()

    def on_trial_error(self, tune_controller: Any, trial: Any) -> None:
        lines = Path(trial.error_file).read_text().splitlines() if trial.error_file else []
        cause = " ".join(line.strip() for line in lines if line[:1].strip() and not line.startswith("Failure #"))
        self._dispatcher.release(trial.trial_id, cause[-MAX_CAUSE_LENGTH:])

    def choose_trial_to_run(self, tune_controller: Any) -> None:
        """Choose none: Tune starts pending trials by itself, and the default scans all ended trials each turn."""
