"""The training loop that both stages and every method use."""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from jttm.trainables.data.sampling import epoch_rows, shuffled_batches
from jttm.trainables.data.split import Floats, Ints
from jttm.trainables.data.tokens import Tokens
from jttm.trainables.errors import Diverged
from jttm.trainables.methods.base import CustomLoss
from jttm.trainables.models.classifier import Classifier
from jttm.trainables.runtime import Runtime
from jttm.trainables.spec import TrainingConfig
from jttm.trainables.training.checkpoints import Tensors
from jttm.trainables.training.paths import choose_path
from jttm.trainables.training.prediction import Predictions, predict
from jttm.trainables.training.step import Step

# Reading the loss makes the host wait for the GPU, so it is not read at every step.
STEPS_BETWEEN_CHECKS = 25


class Trainer:
    """Train a classifier, with row i appearing `weights[i]` times in an epoch.

    An epoch's randomness depends only on the seed and the epoch's number. The length of the run does not change it,
    and neither does anything that the caller does between epochs.
    """

    def __init__(
        self,
        model: Classifier,
        tokens: Tokens,
        labels: Ints,
        weights: Floats,
        settings: TrainingConfig,
        seed: int,
        runtime: Runtime,
        custom_loss: CustomLoss | None = None,
    ) -> None:
        self.model = model.train()
        self.settings = settings
        self.seed = seed
        self._lengths = tokens.lengths
        self._has_custom_loss = custom_loss is not None

        self._generators = [np.random.default_rng([seed, epoch]) for epoch in range(settings.epochs)]
        self._rows = [epoch_rows(weights, generator) for generator in self._generators]
        self.steps = sum(math.ceil(len(rows) / settings.batch_size) for rows in self._rows)

        self.path, self.runtime, self._path_warnings = choose_path(model, tokens, runtime, self.steps)
        self._step = Step(model, tokens, labels, settings, self.runtime, custom_loss)
        self._optimizer = self._step.optimizer

        self.step = 0
        self._epochs_done = 0
        self._batches_done = 0  # in the current epoch
        self._batches: list[Ints] = []  # of the current epoch

    @property
    def warnings(self) -> list[str]:
        """Why the run is slower than it could be."""
        return [*self._path_warnings, *self._step.warnings]

    def epochs(self, after_step: Callable[[], None] = lambda: None) -> Iterator[float]:
        """Train the remaining epochs, and yield each one's mean loss. `after_step` may call `predict` and `state`."""
        for epoch in range(self._epochs_done, self.settings.epochs):
            rows = self._rows[epoch]
            generator = self._generators[epoch]
            dropout_seed = int(generator.integers(2**62))
            if not self._batches_done:
                torch.manual_seed(dropout_seed)
            self._batches = shuffled_batches(rows, self._lengths, self.settings.batch_size, generator)
            for batch in self._batches[self._batches_done :]:
                self._train_on(batch)
                after_step()
            mean_loss = self.mean_loss()
            self._epochs_done += 1
            self._batches_done = 0
            self._step.summed_loss.zero_()
            self._optimizer.write_word_vectors()
            yield mean_loss

    def position(self) -> tuple[int, int, int]:
        """Return the number of finished epochs, the batches done in the current one, and its number of batches."""
        return self._epochs_done, self._batches_done, len(self._batches)

    def mean_loss(self) -> float:
        """Return the mean loss of the current epoch's rows so far."""
        return self._read_summed_loss() / sum(map(len, self._batches[: self._batches_done]))

    def predict(self, tokens: Tokens, embeddings: bool = False, in_float32: bool = False) -> Predictions:
        if self._batches_done:
            self._optimizer.write_word_vectors()
        runtime = replace(self.runtime, precision="fp32") if in_float32 else self.runtime
        return predict(self.model, tokens, runtime, embeddings)

    def state(self) -> tuple[dict[str, Any], dict[str, Tensors]]:
        """Return what a checkpoint needs: the position in the run as JSON, and named tensors."""
        self._optimizer.write_word_vectors()
        position = {
            "step": self.step,
            "epochs": self._epochs_done,
            "batches": self._batches_done,
            "loss": self._read_summed_loss(),
            "scaler": self._optimizer.scaler.state_dict(),
        }
        tensors = {
            "model": self.model.state_dict(),
            "randomness": {"cpu": torch.get_rng_state()},
            **self._optimizer.state(),
        }
        if self.runtime.device.type == "cuda":
            tensors["randomness"]["cuda"] = torch.cuda.get_rng_state(self.runtime.device)
        if len(self._step.group_state):
            tensors["groups"] = {"state": self._step.group_state}
        return position, tensors

    def restore(self, position: Mapping[str, Any], tensors: Mapping[str, Tensors]) -> None:
        """Load what `state` returned, before the first step. It may come from another kind of device."""
        self.step = position["step"]
        self._epochs_done = position["epochs"]
        self._batches_done = position["batches"]
        self._step.summed_loss.fill_(position["loss"])
        self.model.load_state_dict(tensors["model"])
        if len(self._step.group_state):
            self._step.group_state.copy_(tensors["groups"]["state"])
        self._optimizer.restore(self.step, tensors)
        if position["scaler"]:
            self._optimizer.scaler.load_state_dict(position["scaler"])

        torch.set_rng_state(tensors["randomness"]["cpu"])
        if self.runtime.device.type == "cuda" and "cuda" in tensors["randomness"]:
            torch.cuda.set_rng_state(tensors["randomness"]["cuda"], self.runtime.device)

    def _train_on(self, rows: Ints) -> None:
        if not self.model.training:
            self.model.train()
        self._step.take(rows, learning_rate(self.settings, self.step, self.steps))
        self.step += 1
        self._batches_done += 1
        if self.step % STEPS_BETWEEN_CHECKS == 0:
            self._read_summed_loss()

    def _read_summed_loss(self) -> float:
        """Return the epoch's loss so far, summed over rows. Raise Diverged if it is not finite."""
        loss = self._step.summed_loss.item()
        if not math.isfinite(loss):
            advice = "check the method's loss, or " if self._has_custom_loss else ""
            raise Diverged(
                f"the loss became NaN or infinite in epoch {self._epochs_done + 1}; "
                f"{advice}try a learning rate below {self.settings.learning_rate:g}"
            )
        return loss


def learning_rate(settings: TrainingConfig, step: int, steps: int) -> float:
    """Return the rate at `step` of `steps`: a linear warm-up, then a constant rate or a linear decay to 0."""
    warmup_steps = math.ceil(settings.warmup * steps)
    if step < warmup_steps:
        return settings.learning_rate * step / warmup_steps
    if settings.schedule == "constant":
        return settings.learning_rate
    return settings.learning_rate * (steps - step) / (steps - warmup_steps)
