"""The pipeline as Ray Tune trainables: one for a study's driver, one for a user's own Tuner."""

import os
import tempfile
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import ray
from ray import tune

from jttm.trainables.config.parameters import Number, check_values
from jttm.trainables.errors import InputError, unknown_name
from jttm.trainables.methods import METHODS, all_rules
from jttm.trainables.metrics.scores import accuracy, best_epoch
from jttm.trainables.pipeline.job import claim_device, do_job
from jttm.trainables.store.records import Evaluation, IntermediateValue
from jttm.trainables.store.store import Store
from jttm.trainables.training.callback import Callback


def run_job(address: str, cache_name: str | None, order: Mapping[str, Any]) -> None:
    """`cache_name` names this study's folder among the node's temporary files."""
    store, callback = Store(address, _private_folder(cache_name) if cache_name else None), _ToDriver(order["pace"])
    device = _claim_resources()
    if device == "cpu" and ray.get_gpu_ids():
        callback.send("warning", "trials were given a GPU that torch cannot use, and trained on the CPU")
    failure = do_job(store, order, device, callback)
    callback.send("ended", failure)
    # The driver stops the trial at that report, unless this process should not be reused: a CUDA error lasts.
    raise RuntimeError("this worker is replaced after a failure")


def _private_folder(name: str) -> Path:
    folder = Path(tempfile.gettempdir(), name)
    folder.mkdir(mode=0o700, exist_ok=True)
    if folder.lstat().st_uid != os.getuid():
        raise PermissionError(f"{folder} belongs to another user")
    return folder


def user_trainable(address: str) -> Callable[[dict[str, Any]], None]:
    def jttm_trial(config: dict[str, Any]) -> None:
        from jttm.trainables.pipeline.pipeline import Pipeline

        store = Store(address)
        manifest, study_config = store.manifest(), store.study_config()
        params = dict(config)
        method = params.pop("method", "jtt-m")
        if method not in METHODS:
            raise InputError(f"config: {unknown_name('method', str(method), METHODS)}")
        seed = Number(0, whole=True).check(params.pop("seed", manifest["seeds"][0]), "config.seed")

        # As in a study file, each method takes the keys it has.
        scale = study_config.threshold_scale
        checked = check_values(params, all_rules(scale), "config")
        if lacking := [name for name in METHODS[method].rules(scale) if name not in checked]:
            raise InputError(f"config: method {method} needs {', '.join(lacking)}")

        run = Pipeline(store, study_config, _claim_resources(), _ToTuner(), locking=True).run(
            method, checked, int(seed)
        )
        # Tune ranks trials by their last report, so that one repeats the chosen epoch.
        tune.report(_metrics(best_epoch(run["evaluations"]), chosen=True))

    return jttm_trial


def _claim_resources() -> str:
    # A trial without a GPU of its own still sees the node's GPUs.
    return claim_device(tune.get_context().get_trial_resources().head_cpus, bool(ray.get_gpu_ids()))


class _ToDriver(Callback):
    """Events travel as tuples, which Tune passes on without flattening. Each carries the progress too."""

    def __init__(self, seconds_between_reports: float) -> None:
        self._seconds_between_reports, self._reported = seconds_between_reports, time.monotonic()
        self._progress = 0.0, 0.0

    def send(self, kind: str, content: object) -> None:
        tune.report({"event": (kind, content, *self._progress)})
        self._reported = time.monotonic()

    def progress(self, fraction: float, seconds: float) -> None:
        self._progress = fraction, seconds
        if time.monotonic() - self._reported >= self._seconds_between_reports:
            self.send("progress", None)

    def evaluation(self, stage: int, evaluation: Evaluation) -> None:
        self.send("evaluation", evaluation)

    def check(self, check: IntermediateValue) -> None:
        self.send("check", check)


class _ToTuner(Callback):
    def evaluation(self, stage: int, evaluation: Evaluation) -> None:
        if stage == 2:
            tune.report(_metrics(evaluation, chosen=False))


def _metrics(evaluation: Evaluation, chosen: bool) -> dict[str, Any]:
    scores = evaluation["validation"]
    return {
        "worst_group": scores["worst_group"],
        "average": scores["average"],
        "groups": {name: accuracy(count) for name, count in scores["groups"].items()},
        "epoch": evaluation["epoch"],
        "loss": evaluation["loss"],
        "chosen": chosen,
    }
