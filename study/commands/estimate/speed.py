"""Time a few real training steps of a study's model on the study's rows."""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace

import numpy as np
import torch

from jttm.trainables.data.tokens import Features, Tokens
from jttm.trainables.errors import InputError
from jttm.trainables.models.classifier import Classifier
from jttm.trainables.models.frozen import FrozenHead
from jttm.trainables.models.loading import load_classifier
from jttm.trainables.runtime import Runtime, limited_threads
from jttm.trainables.store.records import Manifest
from jttm.trainables.training.trainer import Trainer

WARM_UP_STEPS = 2
MIN_STEPS = 4
MAX_STEPS = 1000  # A much longer run would be compiled first.
SECONDS_TIMED = 4.0


@dataclass(frozen=True)
class Speed:
    device: str
    trained_rows_per_second: float
    predicted_rows_per_second: float
    loading_seconds: float
    weight_bytes: int
    float32_slowdown: float = 1.0  # Prediction takes this many times as long in float32 as in the run's precision.


class _StopTiming(Exception):
    """Raised from the trainer's step callback once enough steps have been timed."""


def measure(manifest: Manifest, tokens: Tokens, device: str, threads: int) -> Speed:
    """Time loading, training and prediction, with the device, the threads and the path that one trial would get."""
    spec = manifest.spec
    runtime = Runtime.choose(device, spec.training.precision, spec.resources.tuned)
    epochs = math.ceil(MAX_STEPS * spec.training.batch_size / len(tokens))
    # The learning rate does not affect the speed. A tiny one cannot diverge and end the timing.
    settings = replace(spec.training, epochs=epochs, learning_rate=1e-6)
    with _trial_conditions(runtime, threads, settings.batch_size):
        started = time.perf_counter()
        if manifest.head and isinstance(tokens, Features):
            model: Classifier = FrozenHead.new(manifest.head, tokens.vectors, len(manifest.labels), seed=0)
        else:
            model = load_classifier(spec.model, manifest.labels, seed=0)
        model.to(runtime.device)
        loading_seconds = time.perf_counter() - started
        labels = np.arange(len(tokens)) % len(manifest.labels)
        trainer = Trainer(model, tokens, labels, np.ones(len(tokens)), settings, 0, runtime)
        rows_per_step = len(tokens) * settings.epochs / trainer.steps
        training_rate = rows_per_step / _seconds_per_step(trainer)

        count = min(len(tokens), max(MIN_STEPS * settings.batch_size, round(training_rate * SECONDS_TIMED)))
        sample = tokens.take(np.arange(len(tokens)) < count)
        seconds = _seconds_to_predict(trainer, sample, in_float32=False)
        is_half = trainer.runtime.precision != "fp32"
        slowdown = _seconds_to_predict(trainer, sample, in_float32=True) / seconds if is_half else 1.0
    weight_bytes = sum(weights.nbytes for weights in model.parameters())
    return Speed(runtime.device_name, training_rate, count / seconds, loading_seconds, weight_bytes, slowdown)


def _seconds_to_predict(trainer: Trainer, tokens: Tokens, in_float32: bool) -> float:
    trainer.predict(tokens.take(np.arange(len(tokens)) == 0), in_float32=in_float32)  # This loads a GPU's kernels.
    started = time.perf_counter()
    trainer.predict(tokens, in_float32=in_float32)
    return time.perf_counter() - started


def _seconds_per_step(trainer: Trainer) -> float:
    step_ends: list[float] = []

    def after_step() -> None:
        if trainer.runtime.device.type == "cuda":
            torch.cuda.synchronize()
        if trainer.step >= WARM_UP_STEPS:
            step_ends.append(time.perf_counter())
        if len(step_ends) > MIN_STEPS and step_ends[-1] - step_ends[0] > SECONDS_TIMED:
            raise _StopTiming

    with suppress(_StopTiming):
        list(trainer.epochs(after_step))
    return (step_ends[-1] - step_ends[0]) / (len(step_ends) - 1)


@contextmanager
def _trial_conditions(runtime: Runtime, threads: int, batch_size: int) -> Iterator[None]:
    """Use a trial's number of threads, and turn out-of-memory into InputError."""
    try:
        with limited_threads(threads):
            yield
    except torch.OutOfMemoryError as error:
        message = f"a batch of {batch_size} does not fit in the memory of {runtime.device_name}; lower batch_size"
        raise InputError(message) from error
