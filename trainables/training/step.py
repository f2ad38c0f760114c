"""One training step: forward pass, loss, backward pass and update."""

from collections.abc import Callable
from contextlib import nullcontext

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional
from torch.utils.checkpoint import checkpoint

from jttm.trainables.data.batch import Batcher, BatchShape
from jttm.trainables.data.split import Ints
from jttm.trainables.data.tokens import Tokens
from jttm.trainables.methods.base import CustomLoss, LossBatch
from jttm.trainables.models.classifier import Classifier
from jttm.trainables.runtime import Runtime
from jttm.trainables.spec import TrainingConfig
from jttm.trainables.training.graphs import CaptureFailed, Graphs
from jttm.trainables.training.optimizer import Optimizer

# A larger batch keeps the GPU busy without a graph, and a graph needs more memory.
MAX_TOKENS_IN_A_GRAPH = 8192


class Step:
    """Takes steps, as CUDA graphs on the tuned path. If the GPU runs out of memory, it splits each batch into parts.

    `warnings` says what it had to give up.
    """

    def __init__(
        self,
        model: Classifier,
        tokens: Tokens,
        labels: Ints,
        settings: TrainingConfig,
        runtime: Runtime,
        custom_loss: CustomLoss | None,
    ) -> None:
        self.optimizer = Optimizer(model, settings, runtime)
        self.summed_loss = torch.zeros((), device=runtime.device)  # over the rows, until the caller resets it
        self.warnings: dict[str, None] = {}
        self.parts = 1
        self._model = model
        self._runtime = runtime
        self._batcher = Batcher(tokens, runtime, model.is_tuned_for(runtime))
        self._labels = runtime.tensor(labels)

        self._custom_loss = custom_loss
        group_mask = custom_loss.group_mask if custom_loss else np.zeros((0, 0), bool)
        self._group_mask = runtime.tensor(group_mask)
        self.group_state = torch.zeros(group_mask.shape[1], device=runtime.device)

        self.graphs = None
        if model.tuned and runtime.device.type == "cuda" and (custom_loss is None or custom_loss.is_capturable):
            self.graphs = Graphs(warms_each_shape=model.tuned.is_compiled)
            self._graph_rows = torch.zeros(settings.batch_size, dtype=torch.int64, device=runtime.device)

    def take(self, rows: Ints, rate: float) -> None:
        """Take one step on these rows, at this learning rate."""
        self.optimizer.set_rate(rate)
        group_state = self.group_state.clone()
        while True:
            try:
                return self._attempt(rows)
            except CaptureFailed as error:
                self.graphs = None
                self.warnings[f"a training step could not be captured as a CUDA graph, so it is slower: {error}"] = None
            except torch.OutOfMemoryError:
                if self.graphs is not None:
                    self.graphs = None
                elif self.parts < len(rows) and self.optimizer.takes_parts:
                    self.parts *= 2
                    self.warnings[
                        "a batch did not fit in the GPU's memory, so it is computed in parts, more slowly"
                    ] = None
                else:
                    raise
            self.optimizer.discard_gradients()
            self.group_state.copy_(group_state)

    def _attempt(self, rows: Ints) -> None:
        shape = self._batcher.shape(rows)
        device_rows = self._runtime.tensor(rows)
        if self.parts > 1:
            self._learn(device_rows, self._logits_in_parts(rows))
        elif self.graphs is not None and shape.rows == len(self._graph_rows) and shape.tokens <= MAX_TOKENS_IN_A_GRAPH:
            fixed = self._graph_rows.copy_(device_rows)
            self.graphs.run(shape, lambda: self._learn(fixed, self._logits(fixed, shape), overlap=True))
        else:
            self._learn(device_rows, self._logits(device_rows, shape))

    def _logits(self, rows: Tensor, shape: BatchShape) -> Tensor:
        batch = self._batcher.build(rows, shape)
        with self._runtime.autocast():
            return self._model.logits(self.optimizer.prepare(batch)).float()

    def _logits_in_parts(self, rows: Ints) -> Tensor:
        """Keep no activations. The backward pass computes each part again, so it holds one part's at a time.

        Unlike summing the parts' losses, this is also exact for a loss that depends on the whole batch, as GroupDRO's.
        """
        recomputed: Callable[..., Tensor] = checkpoint
        parts = np.array_split(rows, min(self.parts, len(rows)))
        return torch.cat(
            [
                recomputed(self._logits, self._runtime.tensor(part), self._batcher.shape(part), use_reentrant=False)
                for part in parts
            ]
        )

    def _learn(self, rows: Tensor, logits: Tensor, overlap: bool = False) -> None:
        loss = self._compute_loss(logits, rows)
        tuned = self._model.tuned
        with tuned.weights.gradients_on_second_stream() if tuned and overlap else nullcontext():
            self.optimizer.scaler.scale(loss).backward()
        self.optimizer.update()
        self.summed_loss += loss.detach() * len(rows)

    def _compute_loss(self, logits: Tensor, rows: Tensor) -> Tensor:
        labels = self._labels[rows]
        if self._custom_loss is None:
            return functional.cross_entropy(logits, labels)
        losses = functional.cross_entropy(logits, labels, reduction="none")
        group_mask = self._group_mask[rows].float()
        return self._custom_loss.compute(LossBatch(logits, labels, losses, rows, group_mask, self.group_state))
