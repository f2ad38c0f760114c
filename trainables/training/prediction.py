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
from jttm.trainables.models.cpu_prediction import CpuPredictionOperations
from jttm.trainables.runtime import Runtime

TOKENS_PER_GPU_BATCH = 32_768
# On a CPU a batch's hidden states are about this many numbers, so that a layer's results stay in the cache.
VALUES_PER_CPU_BATCH = 2**19
# These batches are all nearly full, so finer rounding than in training adds few shapes.
SIZES_PER_DOUBLING = 64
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
    is_cpu = runtime.device.type == "cpu"
    max_tokens = VALUES_PER_CPU_BATCH // model.last_layer.in_features if is_cpu else TOKENS_PER_GPU_BATCH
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
    batcher = Batcher(tokens, runtime, model.is_tuned_for(runtime), SIZES_PER_DOUBLING)
    batches = sorted_batches(batcher.lengths, max_tokens)
    is_cpu_float32 = runtime.device.type == "cpu" and runtime.precision == "fp32"
    operations = CpuPredictionOperations(len(tokens.ids)) if is_cpu_float32 and not batcher.is_tuned else None
    for start in range(0, len(batches), BATCHES_BETWEEN_COPIES):
        chunk = batches[start : start + BATCHES_BETWEEN_COPIES]
        with runtime.autocast():
            outputs = [model(batcher.batch(rows), layer, operations) for rows in chunk]
        logits, chunk_embeddings = zip(*outputs, strict=True)
        rows = np.concatenate(chunk)
        probabilities[rows] = torch.cat(logits).float().softmax(dim=1).cpu().numpy()
        if all_embeddings is not None:
            all_embeddings[rows] = torch.cat(chunk_embeddings).float().cpu().numpy()
    if not np.isfinite(probabilities).all():
        raise Diverged("the model's outputs became NaN or infinite; try a lower learning rate")
    return Predictions(probabilities, all_embeddings)
