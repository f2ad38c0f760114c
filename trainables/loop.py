"""The one training loop, and prediction."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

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


def train(
    model: Classifier,
    tokens: Tokens,
    labels: Ints,
    weights: Floats,
    settings: Training,
    seed: int,
    runtime: Runtime,
    on_progress: Callable[[float], None] = lambda fraction: None,
) -> Iterator[float]:
    """Train on row i `weights[i]` times an epoch, and yield each epoch's mean loss at its end.

    An epoch's randomness comes from the seed and its number alone: neither the run's length nor what the caller
    does between epochs changes it.
    """
    generators = [np.random.default_rng([seed, epoch]) for epoch in range(settings.epochs)]
    epochs = [epoch_rows(weights, generator) for generator in generators]
    steps = sum(math.ceil(len(rows) / settings.batch_size) for rows in epochs)
    optimizer = _optimizer(model, settings)
    scaler = torch.GradScaler(runtime.device.type, enabled=runtime.precision == "fp16")
    parameters = list(model.parameters())
    step = 0
    for epoch, (rows, generator) in enumerate(zip(epochs, generators, strict=True), start=1):
        model.train()
        torch.manual_seed(int(generator.integers(2**62)))
        summed_loss = torch.zeros((), device=runtime.device)
        for batch in shuffled_batches(rows, tokens.lengths, settings.batch_size, generator):
            for group in optimizer.param_groups:
                group["lr"] = learning_rate(settings, step, steps)
            with runtime.autocast():
                logits, _ = model(Batch.of(tokens, batch, runtime))
            loss = functional.cross_entropy(logits.float(), runtime.tensor(labels[batch]))
            scaler.scale(loss).backward()
            if settings.max_grad_norm:
                scaler.unscale_(optimizer)
                torch.nn.utils.clip_grad_norm_(parameters, settings.max_grad_norm, foreach=True)
            scaler.step(optimizer)
            scaler.update()
            optimizer.zero_grad()
            summed_loss += loss.detach() * len(batch)
            step += 1
            if step % STEPS_BETWEEN_CHECKS == 0:
                _finite_loss(summed_loss, epoch, settings)
                on_progress(step / steps)
        yield _finite_loss(summed_loss, epoch, settings) / len(rows)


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


def _finite_loss(summed_loss: torch.Tensor, epoch: int, settings: Training) -> float:
    loss = summed_loss.item()
    if not math.isfinite(loss):
        raise Diverged(
            f"the loss became NaN or infinite in epoch {epoch}; try a learning rate below {settings.learning_rate:g}"
        )
    return loss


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
