"""A model's class probabilities and embeddings for many rows."""

from dataclasses import dataclass

import numpy as np
import torch

from jttm.trainables.data.batch import Batcher
from jttm.trainables.data.sampling import sorted_batches
from jttm.trainables.data.split import Floats, Ints
from jttm.trainables.data.tokens import Tokens
from jttm.trainables.errors import Diverged
from jttm.trainables.models.classifier import Classifier
from jttm.trainables.training.runtime import Runtime

BATCH_FACTOR = {"cpu": 1, "cuda": 4}
BATCHES_BETWEEN_COPIES = 64  # a copy makes the host wait for the GPU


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
    batcher = Batcher(tokens, runtime)
    batches = sorted_batches(batcher.lengths, batch_size * BATCH_FACTOR[runtime.device.type])
    for start in range(0, len(batches), BATCHES_BETWEEN_COPIES):
        own = batches[start : start + BATCHES_BETWEEN_COPIES]
        with runtime.autocast():
            logits, embedding = zip(*(model(batcher.batch(rows)) for rows in own), strict=True)
        rows = np.concatenate(own)
        probabilities[rows] = torch.cat(logits).float().softmax(dim=1).cpu().numpy()
        if embedded is not None:
            embedded[rows] = torch.cat(embedding).float().cpu().numpy()
    if not np.isfinite(probabilities).all():
        raise Diverged("the model's outputs became NaN or infinite; try a lower learning rate")
    return Predictions(probabilities, embedded)
