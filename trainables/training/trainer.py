"""The one training loop."""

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
from jttm.trainables.methods.base import GroupLoss
from jttm.trainables.models.classifier import Classifier
from jttm.trainables.models.packed import PackedClassifier
from jttm.trainables.training.prediction import Predictions, predict
from jttm.trainables.training.runtime import Runtime
from jttm.trainables.training.word_optimizer import WordOptimizer

# Reading the loss makes the host wait for the GPU, so it is not done at every step.
STEPS_BETWEEN_CHECKS = 25


class Trainer:
    """Trains on row i `weights[i]` times an epoch.

    An epoch's randomness comes from the seed and its number alone: neither the run's length nor what the caller
    does between epochs changes it.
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
        group_loss: GroupLoss | None = None,
    ) -> None:
        self.model, self.settings, self.seed, self.runtime = model, settings, seed, runtime
        self._batcher, self._labels, self._group_loss = Batcher(tokens, runtime), runtime.tensor(labels), group_loss
        self._group_mask = runtime.tensor(group_loss.group_mask) if group_loss else None
        self._group_state = torch.zeros(group_loss.group_mask.shape[1] if group_loss else 0, device=runtime.device)
        self._generators = [np.random.default_rng([seed, epoch]) for epoch in range(settings.epochs)]
        self._rows = [epoch_rows(weights, generator) for generator in self._generators]
        self.steps = sum(math.ceil(len(rows) / settings.batch_size) for rows in self._rows)
        self._parameters, self._optimizer = list(model.parameters()), _optimizer(model, settings)
        self._words: WordOptimizer | None = None
        # A GPU updates the whole table in no time.
        is_plain_adamw = settings.optimizer == "adamw" and runtime.device.type == "cpu" and runtime.precision != "fp16"
        if is_plain_adamw and isinstance(model, PackedClassifier):
            self._words = WordOptimizer(model.words, settings.weight_decay)
        self._scaler = torch.GradScaler(runtime.device.type, enabled=runtime.precision == "fp16")
        model.train()
        self.step = self._epochs_done = self._batches_done = 0
        self._summed_loss = torch.zeros((), device=runtime.device)

    def epochs(self, after_step: Callable[[], None] = lambda: None) -> Iterator[float]:
        """Yield each remaining epoch's mean loss at its end. `after_step` may `predict`, and take the `state`."""
        for rows, generator in list(zip(self._rows, self._generators, strict=True))[self._epochs_done :]:
            dropout_seed = int(generator.integers(2**62))
            if not self._batches_done:
                torch.manual_seed(dropout_seed)
            batches = shuffled_batches(rows, self._batcher.lengths, self.settings.batch_size, generator)
            for batch in batches[self._batches_done :]:
                self._train_on(batch)
                after_step()
            mean_loss = self._finite_loss() / len(rows)
            self._epochs_done, self._batches_done = self._epochs_done + 1, 0
            self._summed_loss.zero_()
            self._update_model()
            yield mean_loss

    def predict(self, tokens: Tokens, embeddings: bool = False) -> Predictions:
        if self._batches_done:
            self._update_model()
        return predict(self.model, tokens, self.settings.batch_size, self.runtime, embeddings)

    def state(self) -> tuple[dict[str, Any], dict[str, dict[str, torch.Tensor]]]:
        """Where it stands, as JSON and named tensors."""
        position = {"step": self.step, "epochs": self._epochs_done, "batches": self._batches_done}
        self._update_model()
        moments = self._optimizer.state_dict()["state"]
        if self._words:  # for a device that goes on without it
            moments[self._place_of_words()] = self._words.dense_state()
        randomness = {"cpu": torch.get_rng_state()}
        if self.runtime.device.type == "cuda":
            randomness["cuda"] = torch.cuda.get_rng_state(self.runtime.device)
        return position | {"loss": self._finite_loss(), "scaler": self._scaler.state_dict()}, {
            "model": self.model.state_dict(),
            "optimizer": {
                f"{index}.{name}": value
                for index, own in moments.items()
                for name, value in own.items()
                if value is not None
            },
            "randomness": randomness,
            **({"groups": {"state": self._group_state}} if self._group_loss else {}),
            **({"words": self._words.state()} if self._words else {}),
        }

    def restore(self, position: Mapping[str, Any], tensors: Mapping[str, dict[str, torch.Tensor]]) -> None:
        """The state may come from another kind of device."""
        self.step, self._epochs_done, self._batches_done = position["step"], position["epochs"], position["batches"]
        self._summed_loss.fill_(position["loss"])
        self.model.load_state_dict(tensors["model"])
        if self._group_loss:
            self._group_state.copy_(tensors["groups"]["state"])
        moments: dict[int, dict[str, torch.Tensor]] = defaultdict(dict)
        for key, value in tensors["optimizer"].items():
            index, _, name = key.partition(".")
            moments[int(index)][name] = value
        if self._words:
            self._words.restore(self.step, tensors.get("words"), moments.pop(self._place_of_words()))
        self._optimizer.load_state_dict(self._optimizer.state_dict() | {"state": dict(moments)})
        if position["scaler"]:
            self._scaler.load_state_dict(position["scaler"])
        torch.set_rng_state(tensors["randomness"]["cpu"])
        if self.runtime.device.type == "cuda" and "cuda" in tensors["randomness"]:
            torch.cuda.set_rng_state(tensors["randomness"]["cuda"], self.runtime.device)

    def _update_model(self) -> None:
        if self._words:
            self._words.write_table()

    def _place_of_words(self) -> int:
        table = self.model.network.base_model.get_input_embeddings().weight
        return next(place for place, own in enumerate(self._optimizer.param_groups[0]["params"]) if own is table)

    def _train_on(self, batch: Ints) -> None:
        settings, runtime, optimizer, scaler = self.settings, self.runtime, self._optimizer, self._scaler
        if not self.model.training:
            self.model.train()
        rate, inputs, words = learning_rate(settings, self.step, self.steps), self._batcher.batch(batch), self._words
        for group in optimizer.param_groups:
            group["lr"] = rate
        with runtime.autocast():
            logits = self.model.logits(replace(inputs, words=words.look_up(inputs.ids)) if words else inputs)
        loss = self._loss(logits.float(), inputs.rows)
        scaler.scale(loss).backward()
        if settings.max_grad_norm:
            scaler.unscale_(optimizer)
            torch.nn.utils.clip_grad_norm_(
                [*self._parameters, *([words.in_batch] if words else [])], settings.max_grad_norm, foreach=True
            )
        scaler.step(optimizer)
        if words:
            words.step(rate)
        scaler.update()
        optimizer.zero_grad()
        self._summed_loss += loss.detach() * len(batch)
        self.step, self._batches_done = self.step + 1, self._batches_done + 1
        if self.step % STEPS_BETWEEN_CHECKS == 0:
            self._finite_loss()

    def _loss(self, logits: torch.Tensor, rows: torch.Tensor) -> torch.Tensor:
        labels = self._labels[rows]
        if self._group_loss is None or self._group_mask is None:
            return functional.cross_entropy(logits, labels)
        losses = functional.cross_entropy(logits, labels, reduction="none")
        loss: torch.Tensor = self._group_loss(losses, self._group_mask[rows].float(), self._group_state)
        return loss

    def _finite_loss(self) -> float:
        loss = self._summed_loss.item()
        if not math.isfinite(loss):
            raise Diverged(
                f"the loss became NaN or infinite in epoch {self._epochs_done + 1}; "
                f"try a learning rate below {self.settings.learning_rate:g}"
            )
        return loss


def learning_rate(settings: TrainingConfig, step: int, steps: int) -> float:
    warmup_steps = math.ceil(settings.warmup * steps)
    if step < warmup_steps:
        return settings.learning_rate * step / warmup_steps
    if settings.schedule == "constant":
        return settings.learning_rate
    return settings.learning_rate * (steps - step) / (steps - warmup_steps)


def _optimizer(model: Classifier, settings: TrainingConfig) -> torch.optim.Optimizer:
    # Biases and normalisation gains take no weight decay, as in BERT's own training.
    groups = [
        {"params": [p for p in model.parameters() if p.ndim > 1], "weight_decay": settings.weight_decay},
        {"params": [p for p in model.parameters() if p.ndim <= 1], "weight_decay": 0.0},
    ]
    if settings.optimizer == "sgd":
        return torch.optim.SGD(groups, lr=settings.learning_rate, momentum=settings.momentum, foreach=True)
    return torch.optim.AdamW(groups, lr=settings.learning_rate, fused=True)
