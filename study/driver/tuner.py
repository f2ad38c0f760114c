"""Ray Tune as the planner's hands: one Tune trial for each training."""

import time
from pathlib import Path
from typing import Any

import ray
from ray import tune

from jttm.study.driver.planner import Planner
from jttm.study.driver.slots import Slots
from jttm.trainables.records import Failure, activity
from jttm.trainables.store import Store

# Trainables report their own errors, so Tune retries only a worker that died.
RETRIES = 2
SECONDS_BETWEEN_WRITES = 1.0
WORKER_DIED = Failure(
    message=f"its worker process died {RETRIES + 1} times, perhaps for lack of memory; see logs/driver.log",
    repeatable=False,
)


def run_tuner(store: Store, planner: Planner, scratch: Path) -> None:
    """A fresh Tuner at each start: Tune's own restore repeats finished work, and cannot add trials."""
    slots = Slots.fitting(planner.manifest["settings"]["resources"], ray.cluster_resources())
    folder = str(store.folder)

    def jttm_training(config: dict[str, Any]) -> None:
        from jttm.trainables.tune_adapter import run_job  # the driver itself needs no torch

        run_job(folder, config)

    tune.Tuner(
        tune.with_resources(jttm_training, {"cpu": slots.cpus, "gpu": slots.gpus}),
        tune_config=tune.TuneConfig(
            search_alg=_PlannerSearcher(store, planner, slots),
            num_samples=-1,
            max_concurrent_trials=slots.count,
            reuse_actors=True,
        ),
        run_config=tune.RunConfig(
            name="tune",
            storage_path=str(scratch),
            failure_config=tune.FailureConfig(max_failures=RETRIES),
            verbose=0,
        ),
    ).fit()
    if not planner.is_done():
        raise RuntimeError("Ray Tune stopped before the study was done")


class _PlannerSearcher(tune.search.Searcher):
    def __init__(self, store: Store, planner: Planner, slots: Slots) -> None:
        super().__init__(metric="event", mode="max")
        self._store, self._planner, self._slots = store, planner, slots
        self._keys: dict[str, str] = {}
        self._written = 0.0

    def suggest(self, trial_id: str) -> Any:
        job = self._planner.next_job(self._slots.window(len(self._planner.seeds)))
        self._write_activity()
        if job is None:
            return self.FINISHED if self._planner.is_done() else None
        self._keys[trial_id] = job.key
        return job.order()

    def on_trial_result(self, trial_id: str, result: dict[str, Any]) -> None:
        if trial_id not in self._keys:
            return
        kind, content = result["event"]
        if kind == "progress":
            job = self._planner.ledger.jobs.open[self._keys[trial_id]]
            job.fraction, job.seconds = content
        elif kind == "evaluation":
            self._planner.ledger.evaluated(self._keys[trial_id], content)
        else:
            self._planner.ended(self._keys.pop(trial_id), content)
        self._write_activity()

    def on_trial_complete(self, trial_id: str, result: dict[str, Any] | None = None, error: bool = False) -> None:
        if trial_id in self._keys:
            self._planner.ended(self._keys.pop(trial_id), WORKER_DIED)

    def _write_activity(self) -> None:
        if time.monotonic() - self._written >= SECONDS_BETWEEN_WRITES:
            self._written = time.monotonic()
            now = activity("running")
            now["training"] = self._planner.ledger.jobs.under_way()
            now["seconds_left"] = self._planner.seconds_left(self._slots.count)
            self._store.write_activity(now)

    # Tune pickles and saves its searcher. All state worth keeping is in the store.

    def __getstate__(self) -> dict[str, Any]:
        return {}

    def save(self, checkpoint_path: str) -> None:
        Path(checkpoint_path).touch()
