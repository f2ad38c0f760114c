"""The training loop that both stages and every method use."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch.nn import functional

from jttm.trainables.config.study_config import TrainingConfig
from jttm.trainables.data.batch import Batcher
from jttm.trainables.data.sampling import epoch_rows, shuffled_batches
from jttm.trainables.data.split import Floats, Ints
from jttm.trainables.data.tokens import Tokens
from jttm.trainables.errors import Diverged
from jttm.trainables.methods.base import CustomLoss, LossBatch
from jttm.trainables.models.classifier import Classifier
from jttm.trainables.models.packed import PackedClassifier
from jttm.trainables.training.prediction import Predictions, predict
from jttm.trainables.training.runtime import Runtime
from jttm.trainables.training.word_optimizer import WordOptimizer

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
        self.runtime = runtime
        self._batcher = Batcher(tokens, runtime)
        self._labels = runtime.tensor(labels)

        self._custom_loss = custom_loss
        group_mask = custom_loss.group_mask if custom_loss else np.zeros((0, 0), bool)
        self._group_mask = runtime.tensor(group_mask)
        self._group_state = torch.zeros(group_mask.shape[1], device=runtime.device)

        self._generators = [np.random.default_rng([seed, epoch]) for epoch in range(settings.epochs)]
        self._rows = [epoch_rows(weights, generator) for generator in self._generators]
        self.steps = sum(math.ceil(len(rows) / settings.batch_size) for rows in self._rows)

        self._parameters = list(model.parameters())
        self._optimizer = _create_optimizer(model, settings)
        self._word_optimizer = _create_word_optimizer(model, settings, runtime)
        self._scaler = torch.GradScaler(runtime.device.type, enabled=runtime.precision == "fp16")

        self.step = 0
        self._epochs_done = 0
        self._batches_done = 0  # in the current epoch
        self._batches: list[Ints] = []  # of the current epoch
        self._summed_loss = torch.zeros((), device=runtime.device)

    def epochs(self, after_step: Callable[[], None] = lambda: None) -> Iterator[float]:
        """Train the remaining epochs, and yield each one's mean loss. `after_step` may call `predict` and `state`."""
        for epoch in range(self._epochs_done, self.settings.epochs):
            rows = self._rows[epoch]
            generator = self._generators[epoch]
            dropout_seed = int(generator.integers(2**62))
            if not self._batches_done:
                torch.manual_seed(dropout_seed)
            self._batches = shuffled_batches(rows, self._batcher.lengths, self.settings.batch_size, generator)
            for batch in self._batches[self._batches_done :]:
                self._train_on(batch)
                after_step()
            mean_loss = self.mean_loss()
            self._epochs_done += 1
            self._batches_done = 0
            self._summed_loss.zero_()
            self._update_word_vectors()
            yield mean_loss

    def position(self) -> tuple[int, int, int]:
        """Return the number of finished epochs, the batches done in the current one, and its number of batches."""
        return self._epochs_done, self._batches_done, len(self._batches)

    def mean_loss(self) -> float:
        """Return the mean loss of the current epoch's rows so far."""
        return self._read_summed_loss() / sum(map(len, self._batches[: self._batches_done]))

    def predict(self, tokens: Tokens, embeddings: bool = False) -> Predictions:
        if self._batches_done:
            self._update_word_vectors()
        return predict(self.model, tokens, self.settings.batch_size, self.runtime, embeddings)

    def state(self) -> tuple[dict[str, Any], dict[str, dict[str, torch.Tensor]]]:
        """Return what a checkpoint needs: the position in the run as JSON, and named tensors."""
        self._update_word_vectors()
        position = {
            "step": self.step,
            "epochs": self._epochs_done,
            "batches": self._batches_done,
            "loss": self._read_summed_loss(),
            "scaler": self._scaler.state_dict(),
        }
        moments = self._optimizer.state_dict()["state"]
        if self._word_optimizer:  # the run may resume on a device that uses dense AdamW
            moments[self._word_table_index()] = self._word_optimizer.dense_state()
        tensors = {
            "model": self.model.state_dict(),
            "optimizer": {
                f"{index}.{name}": value
                for index, parameter_state in moments.items()
                for name, value in parameter_state.items()
                if value is not None
            },
            "randomness": {"cpu": torch.get_rng_state()},
        }
        if self.runtime.device.type == "cuda":
            tensors["randomness"]["cuda"] = torch.cuda.get_rng_state(self.runtime.device)
        if len(self._group_state):
            tensors["groups"] = {"state": self._group_state}
        if self._word_optimizer:
            tensors["words"] = self._word_optimizer.state()
        return position, tensors

    def restore(self, position: Mapping[str, Any], tensors: Mapping[str, dict[str, torch.Tensor]]) -> None:
        """Load what `state` returned. It may come from another kind of device."""
        self.step = position["step"]
        self._epochs_done = position["epochs"]
        self._batches_done = position["batches"]
        self._summed_loss.fill_(position["loss"])
        self.model.load_state_dict(tensors["model"])
        if len(self._group_state):
            self._group_state.copy_(tensors["groups"]["state"])

        moments: dict[int, dict[str, torch.Tensor]] = defaultdict(dict)
        for key, value in tensors["optimizer"].items():
            index, _, name = key.partition(".")
            moments[int(index)][name] = value
        if self._word_optimizer:
            self._word_optimizer.restore(self.step, tensors.get("words"), moments.pop(self._word_table_index()))
        self._optimizer.load_state_dict(self._optimizer.state_dict() | {"state": dict(moments)})
        if position["scaler"]:
            self._scaler.load_state_dict(position["scaler"])

        torch.set_rng_state(tensors["randomness"]["cpu"])
        if self.runtime.device.type == "cuda" and "cuda" in tensors["randomness"]:
            torch.cuda.set_rng_state(tensors["randomness"]["cuda"], self.runtime.device)

    def _update_word_vectors(self) -> None:
        if self._word_optimizer:
            self._word_optimizer.write_table()

    def _word_table_index(self) -> int:
        table = self.model.network.base_model.get_input_embeddings().weight
        parameters = self._optimizer.param_groups[0]["params"]
        return next(index for index, parameter in enumerate(parameters) if parameter is table)

    def _train_on(self, rows: Ints) -> None:
        """Take one optimiser step on these rows."""
        if not self.model.training:
            self.model.train()
        rate = learning_rate(self.settings, self.step, self.steps)
        for group in self._optimizer.param_groups:
            group["lr"] = rate

        batch = self._batcher.batch(rows)
        parameters: list[torch.Tensor] = list(self._parameters)
        with self.runtime.autocast():
            if self._word_optimizer:
                batch = replace(batch, words=self._word_optimizer.look_up(batch.ids))
                parameters.append(self._word_optimizer.in_batch)
            logits = self.model.logits(batch)
        loss = self._compute_loss(logits.float(), batch.rows)
        self._scaler.scale(loss).backward()

        if self.settings.max_grad_norm:
            self._scaler.unscale_(self._optimizer)
            torch.nn.utils.clip_grad_norm_(parameters, self.settings.max_grad_norm, foreach=True)
        self._scaler.step(self._optimizer)
        if self._word_optimizer:
            self._word_optimizer.step(rate)
        self._scaler.update()
        self._optimizer.zero_grad()

        self._summed_loss += loss.detach() * len(rows)
        self.step += 1
        self._batches_done += 1
        if self.step % STEPS_BETWEEN_CHECKS == 0:
            self._read_summed_loss()

    def _compute_loss(self, logits: torch.Tensor, rows: torch.Tensor) -> torch.Tensor:
        labels = self._labels[rows]
        if self._custom_loss is None:
            return functional.cross_entropy(logits, labels)
        losses = functional.cross_entropy(logits, labels, reduction="none")
        group_mask = self._group_mask[rows].float()
        return self._custom_loss.compute(LossBatch(logits, labels, losses, rows, group_mask, self._group_state))

    def _read_summed_loss(self) -> float:
        """Return the epoch's loss so far, summed over rows. Raise Diverged if it is not finite."""
        loss = self._summed_loss.item()
        if not math.isfinite(loss):
            advice = "check the method's loss, or " if self._custom_loss else ""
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


def _create_optimizer(model: Classifier, settings: TrainingConfig) -> torch.optim.Optimizer:
    # Biases and normalisation gains take no weight decay, as in BERT's original training.
    groups = [
        {"params": [p for p in model.parameters() if p.ndim > 1], "weight_decay": settings.weight_decay},
        {"params": [p for p in model.parameters() if p.ndim <= 1], "weight_decay": 0.0},
    ]
    if settings.optimizer == "sgd":
        return torch.optim.SGD(groups, lr=settings.learning_rate, momentum=settings.momentum, foreach=True)
    return torch.optim.AdamW(groups, lr=settings.learning_rate, fused=True)


def _create_word_optimizer(model: Classifier, settings: TrainingConfig, runtime: Runtime) -> WordOptimizer | None:
    """Return the sparse optimiser for the word vectors where it helps. On a GPU, the dense update is fast enough."""
    is_cpu_adamw = settings.optimizer == "adamw" and runtime.device.type == "cpu" and runtime.precision != "fp16"
    if is_cpu_adamw and isinstance(model, PackedClassifier):
        return WordOptimizer(model.words, settings.weight_decay)
    return None
