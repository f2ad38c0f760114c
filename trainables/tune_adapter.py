"""The pipeline as Ray Tune trainables: one for a study's driver, one for a user's own Tuner."""

import gc
import time
from collections.abc import Callable, Mapping
from typing import Any

import ray
import torch
from ray import tune

from jttm.trainables.errors import InputError, unknown_name
from jttm.trainables.job import do_job
from jttm.trainables.methods import METHODS, all_rules
from jttm.trainables.parameters import Number, check_values
from jttm.trainables.pipeline import Listener, Pipeline
from jttm.trainables.records import Evaluation
from jttm.trainables.scores import accuracy, chosen_epoch
from jttm.trainables.store import Store

SECONDS_BETWEEN_REPORTS = 2.0


def run_job(folder: str, order: Mapping[str, Any]) -> None:
    tune.report({"event": ("ended", do_job(Store(folder), order, _claim_resources(), _ToDriver()))})


def user_trainable(folder: str) -> Callable[[dict[str, Any]], None]:
    def jttm_trial(config: dict[str, Any]) -> None:
        store = Store(folder)
        manifest, recipe = store.manifest(), store.recipe()
        params = dict(config)
        method = params.pop("method", "jtt-m")
        if method not in METHODS:
            raise InputError(f"config: {unknown_name('method', str(method), METHODS)}")
        seed = Number(0, whole=True).check(params.pop("seed", manifest["seeds"][0]), "config.seed")

        # As in a study file, each method takes the keys it has.
        scale = recipe.threshold_scale
        checked = check_values(params, all_rules(scale), "config")
        if lacking := [name for name in METHODS[method].rules(scale) if name not in checked]:
            raise InputError(f"config: method {method} needs {', '.join(lacking)}")

        run = Pipeline(store, recipe, _claim_resources(), _ToTuner()).run(method, checked, int(seed))
        # Tune ranks trials by their last report, so that one repeats the chosen epoch.
        tune.report(_metrics(chosen_epoch(run["evaluations"]), chosen=True))

    return jttm_trial


def _claim_resources() -> str:
    """Use as many threads as the trial has CPUs, and return its device."""
    gc.collect()  # a reused actor may still hold the last trial's model
    torch.set_num_threads(max(1, int(tune.get_context().get_trial_resources().head_cpus)))
    # A trial without a GPU of its own still sees the node's GPUs.
    return "cuda" if ray.get_gpu_ids() and torch.cuda.is_available() else "cpu"


class _ToDriver(Listener):
    """Events travel as tuples, which Tune passes on without flattening."""

    def __init__(self) -> None:
        self.started = time.monotonic()
        self.reported = -SECONDS_BETWEEN_REPORTS

    def progress(self, fraction: float) -> None:
        seconds = time.monotonic() - self.started
        if seconds - self.reported >= SECONDS_BETWEEN_REPORTS:
            self.reported = seconds
            tune.report({"event": ("progress", (fraction, seconds))})

    def evaluation(self, stage: int, evaluation: Evaluation) -> None:
        tune.report({"event": ("evaluation", evaluation)})


class _ToTuner(Listener):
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
