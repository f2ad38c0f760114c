"""Time a few real steps of a study's model on its own rows."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace

import numpy as np
import torch

from jttm.trainables.config.study_config import StudyConfig
from jttm.trainables.data.tokens import Tokens
from jttm.trainables.errors import InputError
from jttm.trainables.models.loading import load_classifier
from jttm.trainables.training.prediction import predict
from jttm.trainables.training.runtime import Runtime
from jttm.trainables.training.trainer import Trainer

WARM_UP_STEPS = 2
FEWEST_STEPS = 4
SECONDS_TIMED = 4.0


@dataclass(frozen=True)
class Speed:
    device: str
    trained_rows: float  # a second
    predicted_rows: float
    loading_seconds: float
    weight_bytes: int


class _Enough(Exception):
    pass


def measure(study_config: StudyConfig, tokens: Tokens, device: str, threads: int) -> Speed:
    runtime = Runtime.choose(device, study_config.training.precision)
    # The rate has no part in the time, and one that diverges must not end the timing.
    settings = replace(study_config.training, epochs=1000, learning_rate=1e-6)
    with _as_a_trial(runtime, threads, settings.batch_size):
        started = time.perf_counter()
        model = load_classifier(study_config.model, study_config.labels, seed=0).to(runtime.device)
        loading_seconds = time.perf_counter() - started
        labels = np.arange(len(tokens)) % len(study_config.labels)
        trainer = Trainer(model, tokens, labels, np.ones(len(tokens)), settings, 0, runtime)
        rows_a_step = len(tokens) * settings.epochs / trainer.steps
        trained_rows = rows_a_step / _seconds_a_step(trainer)

        count = min(len(tokens), max(FEWEST_STEPS * settings.batch_size, round(trained_rows * SECONDS_TIMED)))
        started = time.perf_counter()
        predict(model, replace(tokens, offsets=tokens.offsets[: count + 1]), settings.batch_size, runtime)
        predicted_rows = count / (time.perf_counter() - started)
    weight_bytes = sum(weights.nbytes for weights in model.parameters())
    return Speed(runtime.device_name, trained_rows, predicted_rows, loading_seconds, weight_bytes)


def _seconds_a_step(trainer: Trainer) -> float:
    ends: list[float] = []

    def after_step() -> None:
        if trainer.runtime.device.type == "cuda":
            torch.cuda.synchronize()
        if trainer.step >= WARM_UP_STEPS:
            ends.append(time.perf_counter())
        if len(ends) > FEWEST_STEPS and ends[-1] - ends[0] > SECONDS_TIMED:
            raise _Enough

    with suppress(_Enough):
        list(trainer.epochs(after_step))
    return (ends[-1] - ends[0]) / (len(ends) - 1)


@contextmanager
def _as_a_trial(runtime: Runtime, threads: int, batch_size: int) -> Iterator[None]:
    """The caller's process gets its own threads back."""
    before = torch.get_num_threads()
    torch.set_num_threads(threads)
    try:
        yield
    except torch.OutOfMemoryError as error:
        raise InputError(f"batches of {batch_size} do not fit on {runtime.device_name}; lower batch_size") from error
    finally:
        torch.set_num_threads(before)
