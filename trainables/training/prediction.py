"""Predict class probabilities and embeddings for all rows of a split."""

from dataclasses import dataclass

import numpy as np
import torch

from jttm.trainables.data.batch import Batcher
from jttm.trainables.data.sampling import sorted_batches
from jttm.trainables.data.split import Floats, Ints
from jttm.trainables.data.tokens import Tokens
from jttm.trainables.errors import Diverged
from jttm.trainables.models.classifier import Classifier
from jttm.trainables.runtime import Runtime

TOKENS_PER_BATCH = {"cpu": 4096, "cuda": 32_768}
BATCHES_BETWEEN_COPIES = 64  # copying outputs to the host synchronises with the GPU, so it is done rarely


@dataclass(frozen=True)
class Predictions:
    """A model's outputs, in the order of the split's rows."""

    probabilities: Floats  # [rows, classes]
    embeddings: Floats | None  # [rows, width], the input of the last linear layer; None unless requested

    @property
    def labels(self) -> Ints:
        """The most probable class of each row."""
        return np.asarray(self.probabilities.argmax(axis=1), dtype=np.int64)


def predict(
    model: Classifier, tokens: Tokens, runtime: Runtime, embeddings: bool = False, layer: torch.nn.Module | None = None
) -> Predictions:
    """Run `model` on every row of `tokens`, and leave it in eval mode. Raise Diverged if an output is not finite.

    With a `layer`, the embeddings are its input. If the GPU runs out of memory, it starts again with smaller batches.
    """
    model.eval()
    max_tokens = TOKENS_PER_BATCH[runtime.device.type]
    while True:
        try:
            return _predict(model, tokens, runtime, embeddings, layer, max_tokens)
        except torch.OutOfMemoryError:
            if max_tokens <= tokens.lengths.max():
                raise
            max_tokens //= 4


@torch.inference_mode()
def _predict(
    model: Classifier,
    tokens: Tokens,
    runtime: Runtime,
    embeddings: bool,
    layer: torch.nn.Module | None,
    max_tokens: int,
) -> Predictions:
    last_layer = model.last_layer
    probabilities = np.empty((len(tokens), last_layer.out_features), np.float32)
    all_embeddings = np.empty((len(tokens), last_layer.in_features), np.float32) if embeddings else None
    batcher = Batcher(tokens, runtime, model.is_tuned_for(runtime))
    batches = sorted_batches(batcher.lengths, max_tokens)
    for start in range(0, len(batches), BATCHES_BETWEEN_COPIES):
        chunk = batches[start : start + BATCHES_BETWEEN_COPIES]
        with runtime.autocast():
            outputs = [model(batcher.batch(rows), layer) for rows in chunk]
        logits, chunk_embeddings = zip(*outputs, strict=True)
        rows = np.concatenate(chunk)
        probabilities[rows] = torch.cat(logits).float().softmax(dim=1).cpu().numpy()
        if all_embeddings is not None:
            all_embeddings[rows] = torch.cat(chunk_embeddings).float().cpu().numpy()
    if not np.isfinite(probabilities).all():
        raise Diverged("the model's outputs became NaN or infinite; try a lower learning rate")
    return Predictions(probabilities, all_embeddings)
