"""The pipeline as Ray Tune trainables: one for a study's driver, one for a user's own Tuner."""

import gc
import time
import traceback
from collections.abc import Callable, Mapping
from typing import Any

import ray
import torch
from ray import tune

from jttm.trainables.errors import Diverged, InputError, brief, unknown_name
from jttm.trainables.methods import METHODS, all_rules
from jttm.trainables.parameters import Number, check_values
from jttm.trainables.pipeline import Listener, Pipeline
from jttm.trainables.recipe import Recipe
from jttm.trainables.records import Evaluation, Failure
from jttm.trainables.scores import accuracy, chosen_epoch
from jttm.trainables.store import Store

SECONDS_BETWEEN_REPORTS = 2.0


def run_job(folder: str, job: Mapping[str, Any]) -> None:
    """Do one of the driver's jobs. An error is reported as data, since Tune would retry a raised one."""
    try:
        pipeline = _pipeline(folder, _ToDriver())
        if job["method"] is None:
            pipeline.stage1(job["seed"], pipeline.recipe.stage1.epochs)
        else:
            pipeline.run(job["method"], job["params"], job["seed"])
        failure = None
    except Diverged as error:
        failure = Failure(message=str(error), repeatable=True)
    except Exception as error:
        traceback.print_exc()
        failure = Failure(message=brief(error), repeatable=False)
    tune.report({"event": ("ended", failure)})


def user_trainable(folder: str) -> Callable[[dict[str, Any]], None]:
    def jttm_trial(config: dict[str, Any]) -> None:
        manifest = Store(folder).manifest()
        params = dict(config)
        method = params.pop("method", "jtt-m")
        if method not in METHODS:
            raise InputError(f"config: {unknown_name('method', str(method), METHODS)}")
        seed = Number(0, whole=True).check(params.pop("seed", manifest["seeds"][0]), "config.seed")

        # As in a study file, each method takes the keys it has.
        scale = manifest["recipe"]["threshold_scale"]
        checked = check_values(params, all_rules(scale), "config")
        if lacking := [name for name in METHODS[method].rules(scale) if name not in checked]:
            raise InputError(f"config: method {method} needs {', '.join(lacking)}")

        run = _pipeline(folder, _ToTuner()).run(method, checked, int(seed))
        # Tune ranks trials by their last report, so that one repeats the chosen epoch.
        tune.report(_metrics(chosen_epoch(run["evaluations"]), chosen=True))

    return jttm_trial


def _pipeline(folder: str, listener: Listener) -> Pipeline:
    gc.collect()  # a reused actor may still hold the last trial's model
    torch.set_num_threads(max(1, int(tune.get_context().get_trial_resources().head_cpus)))
    # A trial without a GPU of its own still sees the node's GPUs.
    device = "cuda" if ray.get_gpu_ids() and torch.cuda.is_available() else "cpu"
    store = Store(folder)
    return Pipeline(store, Recipe.from_json(store.manifest()["recipe"]), device, listener)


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
