"""A frozen encoder: each row is embedded once, and only the head is trained, on those features.

The head is the model's own: a dense layer, an activation and the last layer. Its weights go back under their own
names, so plain transformers loads the result.
"""

from collections.abc import Callable
from pathlib import Path
from typing import Self

import torch
from safetensors.torch import load_file, save_file
from torch import Tensor, nn
from torch.nn import functional

from jttm.trainables.data.batch import Batch
from jttm.trainables.data.split import Floats
from jttm.trainables.methods.last_layer import standardisation
from jttm.trainables.models.classifier import Classifier
from jttm.trainables.models.kernels import dropout
from jttm.trainables.models.operations import Operations
from jttm.trainables.store.records import HeadLayout
from jttm.trainables.store.trade_off import WEIGHTS

ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {"tanh": torch.tanh, "relu": torch.relu, "gelu": functional.gelu}
INITIAL_DEVIATION = 0.02
FEATURE_DROPOUT = 0.3
HIDDEN_DROPOUT = 0.1


class FrozenHead(Classifier):
    """A head on standardised features. Its batches come from `Features`, and its hidden layer is the embedding."""

    def __init__(self, layout: HeadLayout, width: int, classes: int) -> None:
        nn.Module.__init__(self)
        self.tuned = None
        self._layout = layout
        self._dense = nn.Linear(width, width)
        self._output_layers = [nn.Linear(width, classes)]
        self._output = self._output_layers[0]
        self._mean = nn.Buffer(torch.zeros(width))
        self._scale = nn.Buffer(torch.ones(width))

    @classmethod
    def new(cls, layout: HeadLayout, features: Floats, classes: int, seed: int) -> Self:
        """Return an untrained head for the training rows' `features` [rows, width]."""
        head = cls(layout, features.shape[1], classes)
        torch.manual_seed(seed)
        for layer in (head._dense, head._output):
            nn.init.normal_(layer.weight, std=INITIAL_DEVIATION)
            nn.init.zeros_(layer.bias)
        for buffer, values in zip((head._mean, head._scale), standardisation(features), strict=True):
            buffer.copy_(torch.from_numpy(values))
        return head

    @classmethod
    def load(cls, layout: HeadLayout, folder: Path) -> Self:
        tensors = load_file(folder / WEIGHTS)
        classes, width = tensors[f"{layout['output']}.weight"].shape
        head = cls(layout, width, classes)
        for layer, name in ((head._dense, layout["dense"]), (head._output, layout["output"])):
            layer.load_state_dict({part: tensors[f"{name}.{part}"] for part in ("weight", "bias")})
        return head

    @property
    def last_layer_name(self) -> str:
        return self._layout["output"]

    def logits(self, batch: Batch, operations: Operations | None = None) -> Tensor:
        assert batch.words is not None
        features = dropout((batch.words - self._mean) / self._scale, FEATURE_DROPOUT * self.training)
        hidden = ACTIVATIONS[self._layout["activation"]](self._dense(features))
        logits: Tensor = self._output(dropout(hidden, HIDDEN_DROPOUT * self.training))
        return logits

    @torch.no_grad()
    def save(self, folder: Path) -> None:
        """Write the head's tensors alone. The dense layer takes in the standardisation."""
        weight = self._dense.weight.double() / self._scale
        tensors = {
            f"{self._layout['dense']}.weight": weight,
            f"{self._layout['dense']}.bias": self._dense.bias - weight @ self._mean.double(),
            f"{self._layout['output']}.weight": self._output.weight,
            f"{self._layout['output']}.bias": self._output.bias,
        }
        save_file({name: each.float().cpu() for name, each in tensors.items()}, folder / WEIGHTS, {"format": "pt"})
