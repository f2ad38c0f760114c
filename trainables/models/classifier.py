"""A classifier for any encoder, which runs transformers' forward pass on padded batches."""

from typing import Any

from torch import Tensor, nn

from jttm.trainables.data.batch import Batch
from jttm.trainables.models.operations import Operations
from jttm.trainables.models.tuned import TunedOperations
from jttm.trainables.runtime import Runtime


class Classifier(nn.Module):
    """Wraps a transformers sequence classifier, `network`, so that it takes a `Batch` and also returns embeddings."""

    def __init__(self, network: Any) -> None:
        super().__init__()
        self.network = network
        self.tuned: TunedOperations | None = None  # set by `choose_path`, and only for a PackedClassifier
        classes = network.config.num_labels
        # Held in a list, because a module assigned to an attribute would appear in the state dict a second time.
        self._output_layers = [
            module for module in network.modules() if isinstance(module, nn.Linear) and module.out_features == classes
        ]

    @property
    def last_layer(self) -> nn.Linear:
        """The layer that computes the logits: the last linear layer with one output per class."""
        return self._output_layers[-1]

    @property
    def last_layer_name(self) -> str:
        return str(next(name for name, module in self.network.named_modules() if module is self.last_layer))

    def is_tuned_for(self, runtime: Runtime) -> bool:
        """Return whether batches in this precision take the tuned path."""
        return self.tuned is not None and self.tuned.weights.dtype == runtime.dtype

    def forward(
        self, batch: Batch, layer: nn.Module | None = None, operations: Operations | None = None
    ) -> tuple[Tensor, Tensor]:
        """Return the logits [B, classes] and the input of `layer` [B, width]. The default is the last layer."""
        embeddings: list[Tensor] = []
        with (layer or self.last_layer).register_forward_pre_hook(lambda _, arguments: embeddings.append(arguments[0])):
            logits = self.logits(batch, operations)
        return logits, embeddings[-1]

    def logits(self, batch: Batch, operations: Operations | None = None) -> Tensor:
        """Return the logits [B, classes]. Only a packed forward pass uses `operations`, in place of its own."""
        inputs = {
            "input_ids": batch.padded(batch.ids, self.network.config.pad_token_id or 0),
            "attention_mask": batch.mask.long(),
        }
        if batch.segments is not None:
            inputs["token_type_ids"] = batch.padded(batch.segments, 0)
        logits: Tensor = self.network(**inputs).logits
        return logits
