"""The one training loop, and prediction."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch.nn import functional

from jttm.trainables.batch import Batch
from jttm.trainables.corpus import Floats, Ints
from jttm.trainables.errors import Diverged
from jttm.trainables.models.classifier import Classifier
from jttm.trainables.recipe import Training
from jttm.trainables.runtime import Runtime
from jttm.trainables.sampling import epoch_rows, shuffled_batches, sorted_batches
from jttm.trainables.tokens import Tokens

# Reading the loss makes the host wait for the GPU, so it is not done at every step.
STEPS_BETWEEN_CHECKS = 25
PREDICTION_BATCH_FACTOR = {"cpu": 1, "cuda": 4}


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
        settings: Training,
        seed: int,
        runtime: Runtime,
    ) -> None:
        self.model, self.settings, self.seed, self.runtime = model, settings, seed, runtime
        self._tokens, self._labels = tokens, labels
        self._generators = [np.random.default_rng([seed, epoch]) for epoch in range(settings.epochs)]
        self._rows = [epoch_rows(weights, generator) for generator in self._generators]
        self.steps = sum(math.ceil(len(rows) / settings.batch_size) for rows in self._rows)
        self._parameters, self._optimizer = list(model.parameters()), _optimizer(model, settings)
        self._scaler = torch.GradScaler(runtime.device.type, enabled=runtime.precision == "fp16")
        model.train()
        self.step = self._epochs_done = self._batches_done = 0
        self._summed_loss = torch.zeros((), device=runtime.device)

    def epochs(self, after_step: Callable[[], None] = lambda: None) -> Iterator[float]:
        """Yield each remaining epoch's mean loss at its end. `after_step` may predict, and take the `state`."""
        for rows, generator in list(zip(self._rows, self._generators, strict=True))[self._epochs_done :]:
            dropout_seed = int(generator.integers(2**62))
            if not self._batches_done:
                torch.manual_seed(dropout_seed)
            batches = shuffled_batches(rows, self._tokens.lengths, self.settings.batch_size, generator)
            for batch in batches[self._batches_done :]:
                self._train_on(batch)
                after_step()
            mean_loss = self._finite_loss() / len(rows)
            self._epochs_done, self._batches_done = self._epochs_done + 1, 0
            self._summed_loss.zero_()
            yield mean_loss

    def state(self) -> tuple[dict[str, Any], dict[str, dict[str, torch.Tensor]]]:
        """Where it stands, as JSON and named tensors."""
        position = {"step": self.step, "epochs": self._epochs_done, "batches": self._batches_done}
        moments = self._optimizer.state_dict()["state"]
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
        }

    def restore(self, position: Mapping[str, Any], tensors: Mapping[str, dict[str, torch.Tensor]]) -> None:
        """The state may come from another kind of device."""
        self.step, self._epochs_done, self._batches_done = position["step"], position["epochs"], position["batches"]
        self._summed_loss.fill_(position["loss"])
        self.model.load_state_dict(tensors["model"])
        moments: dict[int, dict[str, torch.Tensor]] = defaultdict(dict)
        for key, value in tensors["optimizer"].items():
            index, _, name = key.partition(".")
            moments[int(index)][name] = value
        self._optimizer.load_state_dict(self._optimizer.state_dict() | {"state": dict(moments)})
        if position["scaler"]:
            self._scaler.load_state_dict(position["scaler"])
        torch.set_rng_state(tensors["randomness"]["cpu"])
        if self.runtime.device.type == "cuda" and "cuda" in tensors["randomness"]:
            torch.cuda.set_rng_state(tensors["randomness"]["cuda"], self.runtime.device)

    def _train_on(self, batch: Ints) -> None:
        settings, runtime, optimizer, scaler = self.settings, self.runtime, self._optimizer, self._scaler
        if not self.model.training:
            self.model.train()
        for group in optimizer.param_groups:
            group["lr"] = learning_rate(settings, self.step, self.steps)
        with runtime.autocast():
            logits, _ = self.model(Batch.of(self._tokens, batch, runtime))
        loss = functional.cross_entropy(logits.float(), runtime.tensor(self._labels[batch]))
        scaler.scale(loss).backward()
        if settings.max_grad_norm:
            scaler.unscale_(optimizer)
            torch.nn.utils.clip_grad_norm_(self._parameters, settings.max_grad_norm, foreach=True)
        scaler.step(optimizer)
        scaler.update()
        optimizer.zero_grad()
        self._summed_loss += loss.detach() * len(batch)
        self.step, self._batches_done = self.step + 1, self._batches_done + 1
        if self.step % STEPS_BETWEEN_CHECKS == 0:
            self._finite_loss()

    def _finite_loss(self) -> float:
        loss = self._summed_loss.item()
        if not math.isfinite(loss):
            raise Diverged(
                f"the loss became NaN or infinite in epoch {self._epochs_done + 1}; "
                f"try a learning rate below {self.settings.learning_rate:g}"
            )
        return loss


def learning_rate(settings: Training, step: int, steps: int) -> float:
    warmup_steps = math.ceil(settings.warmup * steps)
    if step < warmup_steps:
        return settings.learning_rate * step / warmup_steps
    if settings.schedule == "constant":
        return settings.learning_rate
    return settings.learning_rate * (steps - step) / (steps - warmup_steps)


def _optimizer(model: Classifier, settings: Training) -> torch.optim.Optimizer:
    # Biases and normalisation gains take no weight decay, as in BERT's own training.
    groups = [
        {"params": [p for p in model.parameters() if p.ndim > 1], "weight_decay": settings.weight_decay},
        {"params": [p for p in model.parameters() if p.ndim <= 1], "weight_decay": 0.0},
    ]
    if settings.optimizer == "sgd":
        return torch.optim.SGD(groups, lr=settings.learning_rate, momentum=settings.momentum, foreach=True)
    return torch.optim.AdamW(groups, lr=settings.learning_rate, fused=True)


@dataclass(frozen=True)
class Predictions:
    probabilities: Floats  # [rows, classes]
    embeddings: Floats | None  # [rows, width]

    @property
    def labels(self) -> Ints:
        return np.asarray(self.probabilities.argmax(axis=1), dtype=np.int64)


@torch.inference_mode()
def predict(
    model: Classifier, tokens: Tokens, batch_size: int, runtime: Runtime, embeddings: bool = False
) -> Predictions:
    model.eval()
    last = model.last_layer
    probabilities = np.empty((len(tokens), last.out_features), np.float32)
    embedded = np.empty((len(tokens), last.in_features), np.float32) if embeddings else None
    for rows in sorted_batches(tokens.lengths, batch_size * PREDICTION_BATCH_FACTOR[runtime.device.type]):
        with runtime.autocast():
            logits, embedding = model(Batch.of(tokens, rows, runtime))
        probabilities[rows] = logits.float().softmax(dim=1).cpu().numpy()
        if embedded is not None:
            embedded[rows] = embedding.float().cpu().numpy()
    if not np.isfinite(probabilities).all():
        raise Diverged("the model's outputs became NaN or infinite; try a lower learning rate")
    return Predictions(probabilities, embedded)
