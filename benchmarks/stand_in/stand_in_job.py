"""Simulate a run: sleep for STAND_IN_SECONDS, then report and store generated results in the real format."""

import os
import sys
import time
from typing import Any

import numpy as np

from jttm.trainables.data.stage1_rows import Stage1Rows
from jttm.trainables.keys import stage1_key
from jttm.trainables.metrics.scores import best_epoch, score
from jttm.trainables.pipeline.planning import RunSpec, plan_stage2
from jttm.trainables.store.records import Evaluation, GpuUsage, IntermediateValue, Run
from jttm.trainables.store.store import Store
from jttm.trainables.training.callback import Callback

STEPS = 20
if worker := sys.modules.get("jttm.study.driver.worker"):  # A simulated run needs none of the slow imports.
    worker.IMPORTED_BY_OPTIMISERS.clear()
    worker.IMPORTED_BY_NETWORKS.clear()


def claim_device(cpus: float, has_gpu: bool) -> str:
    return "cpu"


def do_job(store: Store, spec: RunSpec, device: str, callback: Callback) -> None:
    manifest = store.manifest()
    train = store.split("train")
    if spec.kind == "stage1":
        generator = np.random.default_rng(spec.seed)
        rows = len(train)
        epochs = manifest.spec.stage1.epochs
        with store.stage1(stage1_key(manifest, spec.seed), epochs).draft() as draft:
            for epoch in range(1, epochs + 1):
                predicted = np.where(generator.random(rows) < 0.3, 1 - train.labels, train.labels)
                draft.write_stage1_rows(epoch, Stage1Rows(predicted, *generator.random((3, rows))))
            draft.write_run(_sleep(store, spec, epochs, generator, callback))
        return
    plan = plan_stage2(store, manifest, train, spec.method, spec.params, spec.seed, spec.confirm)
    generator = np.random.default_rng(int(plan.key, 16))
    run = _sleep(store, spec, plan.training.epochs, generator, callback)
    splits = {name: store.split(name) for name in ["validation", *["test"] * plan.evaluate_on_test]}
    probabilities = {name: generator.dirichlet([1, 1], len(split)) for name, split in splits.items()}
    if plan.evaluate_on_test:
        run["test"] = score(splits["test"], probabilities["test"].argmax(axis=1))
    best = best_epoch(run["evaluations"])["validation"]["worst_group"]
    if spec.keep_weights_from is not None and best >= spec.keep_weights_from:
        with store.weights(plan.key).draft() as draft:
            draft.write_run(run)
    with store.stage2(plan.key).draft() as draft:
        for name, values in probabilities.items():
            draft.write_probabilities(name, values.astype(np.float32))
        draft.write_run(run)


def _sleep(store: Store, spec: RunSpec, epochs: int, generator: Any, callback: Callback) -> Run:
    validation = store.split("validation")
    seconds = float(os.environ["STAND_IN_SECONDS"])
    skill = 0.9 - 0.2 * abs(np.log(float(spec.params.get("upweight", 1)) / 3))
    evaluations: list[Evaluation] = []
    checks = []
    for step in range(1, STEPS + 1):
        time.sleep(seconds / STEPS)
        fraction = step / STEPS
        is_right = generator.random(len(validation)) < skill
        callback.progress(fraction, fraction * seconds)
        scores = score(validation, np.where(is_right, validation.labels, 1 - validation.labels))
        if fraction in spec.check_at:
            checks.append(
                IntermediateValue(fraction=fraction, validation=scores, seconds=fraction * seconds, time=time.time())
            )
            callback.check(checks[-1])
        if step * epochs // STEPS > len(evaluations):
            evaluations.append(Evaluation(epoch=len(evaluations) + 1, loss=1.0, validation=scores, time=time.time()))
            callback.evaluation(2, evaluations[-1])
    if "STAND_IN_GPU_BUSY" in os.environ:
        callback.gpu_usage(GpuUsage(busy=float(os.environ["STAND_IN_GPU_BUSY"]), peak_bytes=1, available_bytes=2**36))
    return Run(
        seed=spec.seed,
        evaluations=evaluations,
        checks=checks,
        test=None,
        seconds=seconds,
        device="stand-in",
        precision="fp32",
        borrowed=False,
        path="plain",
    )
