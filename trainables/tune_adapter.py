"""The pipeline as Ray Tune trainables: one for a study's driver, and one for a user's own Tuner."""

import itertools
import json
import socket
import time
import warnings
from collections.abc import Callable, Mapping
from typing import Any

import ray
from ray import tune

from jttm.trainables.errors import InputError
from jttm.trainables.methods.builtin import parameter_rules
from jttm.trainables.methods.study_methods import study_method
from jttm.trainables.metrics.scores import accuracy, best_epoch
from jttm.trainables.parameters import Number, check_values
from jttm.trainables.pipeline.job import claim_device, do_job
from jttm.trainables.pipeline.pipeline import Pipeline
from jttm.trainables.pipeline.planning import RunSpec
from jttm.trainables.pipeline.trial_log import TrialLog
from jttm.trainables.store.records import Evaluation, GpuUsage, IntermediateValue, Scores
from jttm.trainables.store.store import Store
from jttm.trainables.training.callback import Callback

_jobs_run = itertools.count()  # It counts the jobs that this process has run.


def run_job(address: str, cache_name: str | None, config: Mapping[str, Any]) -> None:
    """Run one of the driver's jobs. On a cluster, `cache_name` names the study's cache folder on each node."""
    store = Store.on_node(address, cache_name) if cache_name else Store(address)
    spec = RunSpec(**config["run"])
    log = TrialLog(store, config["title"])
    callback = _ReportToDriver(config["report_seconds"], log)
    with log.capturing_output():
        device = _claim_resources()
        log.note(f"{config['title']} starts on {socket.gethostname()} ({device}), as run {spec.key}")
        log.note(f"seed {spec.seed}, parameters {json.dumps(spec.params)}")
        # The driver waits for a worker's first report, and counts GPU time from a job's.
        if next(_jobs_run) == 0 or ray.get_gpu_ids():
            callback.send("progress", None)
        if device == "cpu" and ray.get_gpu_ids():
            callback.send("warning", "trials were given a GPU that torch cannot use, so they trained on the CPU")
        try:
            failure = do_job(store, spec, device, callback)
        except SystemExit:  # This is how Tune ends a trial.
            log.note("stopped early: the trial was pruned, or the study was interrupted")
            raise
        log.note(f"failed: {failure['message']}" if failure else "finished")
    callback.send("ended", failure)
    # The driver normally stops the trial at that report. It lets it reach this line when the process must not be
    # reused, as after a CUDA error.
    raise RuntimeError("this worker is replaced after a failure")


def user_trainable(address: str) -> Callable[[dict[str, Any]], None]:
    """Return the function that `jttm.trainable` gives to a user's Tuner."""

    def jttm_trial(config: dict[str, Any]) -> None:
        store = Store(address)
        manifest = store.manifest()
        params = dict(config)
        name = str(params.pop("method", "jtt-m"))
        method = study_method(store, name)
        seed = Number(0, whole=True).check(params.pop("seed", manifest.spec.seed), "config.seed")

        # As in a study file, the config may hold parameters of other methods, which are ignored.
        scale = manifest.spec.search.threshold_scale
        listed = [study_method(store, other) for other in manifest.searches]
        checked = check_values(params, parameter_rules(scale, *listed, method), "config")
        if missing := [parameter for parameter in method.parameters if parameter not in checked]:
            raise InputError(f"config: method {name} needs {', '.join(missing)}")

        pipeline = Pipeline(store, _claim_resources(), _ReportToTuner(), locking=True)
        run = pipeline.run(name, checked, int(seed))
        # Tune ranks trials by their last report, so the last one repeats the best epoch.
        tune.report(_epoch_metrics(best_epoch(run["evaluations"]), chosen=True))

    return jttm_trial


def _claim_resources() -> str:
    # A trial that was given no GPU still sees the node's GPUs.
    return claim_device(tune.get_context().get_trial_resources().head_cpus, bool(ray.get_gpu_ids()))


class _ReportToDriver(Callback):
    """Report the latest metrics to Tune, with an `event` for the driver.

    The event is a tuple, because Tune flattens dicts. It ends with the run's progress and seconds.
    """

    def __init__(self, seconds_between_reports: float, log: TrialLog) -> None:
        self._seconds_between_reports = seconds_between_reports
        self._log = log
        self._last_report = time.monotonic()
        self._progress = 0.0, 0.0
        self._metrics: dict[str, Any] = {}
        self._evaluations: list[Evaluation] = []

    def send(self, kind: str, content: object) -> None:
        if kind == "ended" and self._evaluations:
            self._metrics = _epoch_metrics(best_epoch(self._evaluations), chosen=True)
        tune.report({**self._metrics, "event": (kind, content, *self._progress)})
        self._last_report = time.monotonic()

    def progress(self, fraction: float, seconds: float) -> None:
        self._progress = fraction, seconds
        if time.monotonic() - self._last_report >= self._seconds_between_reports:
            self.send("progress", None)

    def evaluation(self, stage: int, evaluation: Evaluation) -> None:
        scores = _describe(evaluation["validation"])
        self._log.note(f"stage {stage}, epoch {evaluation['epoch']}: loss {evaluation['loss']:.4f}, {scores}")
        self._evaluations.append(evaluation)
        self._metrics = _epoch_metrics(evaluation, chosen=False)
        self.send("evaluation", evaluation)

    def check(self, check: IntermediateValue) -> None:
        self._log.note(f"at {check['fraction']:.0%} of the steps: {_describe(check['validation'])}")
        self.send("check", check)

    def warning(self, message: str) -> None:
        self._log.note(f"warning: {message}")
        self.send("warning", message)

    def gpu_usage(self, usage: GpuUsage) -> None:
        self._log.note(f"the GPU was busy {usage['busy']:.0%} of the time; peak {usage['peak_bytes'] / 1e9:.1f} GB")
        self.send("gpu", usage)


class _ReportToTuner(Callback):
    def evaluation(self, stage: int, evaluation: Evaluation) -> None:
        if stage == 2:
            tune.report(_epoch_metrics(evaluation, chosen=False))

    def warning(self, message: str) -> None:
        warnings.warn(message, stacklevel=1)


def _describe(scores: Scores) -> str:
    return f"validation worst group {scores['worst_group']:.1%}, average {scores['average']:.1%}"


def _epoch_metrics(evaluation: Evaluation, chosen: bool) -> dict[str, Any]:
    scores = evaluation["validation"]
    return {
        "worst_group": scores["worst_group"],
        "average": scores["average"],
        **({"objective": scores["objective"]} if "objective" in scores else {}),
        "groups": {name: accuracy(count) for name, count in scores["groups"].items()},
        "epoch": evaluation["epoch"],
        "loss": evaluation["loss"],
        "chosen": chosen,
    }
