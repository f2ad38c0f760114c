"""Real rows and a model of a known size, for timing. These need only the numerical core."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from transformers import AutoTokenizer, BertConfig, BertForSequenceClassification
from transformers.trainer_pt_utils import get_length_grouped_indices

from benchmarks.data import read_rows
from benchmarks.measuring import best_runtime
from benchmarks.stock import AUTHORS_LENGTH
from jttm.study.config import defaults
from jttm.trainables.data.split import Ints
from jttm.trainables.data.tokens import Tokens

SETTINGS = replace(defaults.TRAINING, epochs=1, learning_rate=2e-5, evaluations_per_epoch=1)


class Shape(NamedTuple):
    layers: int
    width: int
    heads: int
    batches_on_a_cpu: int


SHAPES = {"bert-tiny": Shape(2, 128, 2, 90), "minilm-l6": Shape(6, 384, 12, 8), "bert-base": Shape(12, 768, 12, 3)}


@dataclass(frozen=True)
class Workload:
    shape: Shape
    tokens: Tokens
    labels: Ints

    @classmethod
    def of(cls, model: str, data: str, tokenizer_name: str, batches: int) -> Self:
        """Group the whole data set by length as Trainer does, and pick `batches` of its batches, from short to long.

        Grouping only the picked rows would leave more padding than a real run has.
        """
        texts, labels = read_rows(data, "train")
        tokenizer = AutoTokenizer.from_pretrained(tokenizer_name)
        lengths = Tokens.from_texts(tokenizer, texts, AUTHORS_LENGTH).lengths
        size = SETTINGS.batch_size
        order = get_length_grouped_indices(lengths.tolist(), size, generator=torch.Generator().manual_seed(0))
        grouped = np.reshape(order[: len(order) // size * size], (-1, size))
        grouped = grouped[np.argsort(lengths[grouped].sum(axis=1))]
        batches = min(batches, len(grouped))
        chosen = grouped[((np.arange(batches) + 0.5) / batches * len(grouped)).astype(int)]
        rows = np.random.default_rng(0).permutation(chosen).ravel()
        columns = [[column[row] for row in rows] for column in texts]
        return cls(SHAPES[model], Tokens.from_texts(tokenizer, columns, AUTHORS_LENGTH), labels[rows])

    def network(self) -> Any:
        """Build the model on the device, with random weights, which do not affect its speed."""
        layers, width, heads, _ = self.shape
        sizes = {"hidden_size": width, "intermediate_size": 4 * width, "num_attention_heads": heads}
        torch.manual_seed(0)
        with best_runtime().device:
            return BertForSequenceClassification(BertConfig(num_hidden_layers=layers, num_labels=3, **sizes))

    def forward_operations(self) -> float:
        """Count the FLOPs of a packed forward pass: none for padding, and one token per row in the last layer."""
        layers, width, heads, _ = self.shape
        lengths = self.tokens.lengths
        per_token = 24 * width**2
        early = (layers - 1) * (per_token * lengths + 4 * width * lengths**2)
        return float((early + per_token + 4 * width * heads * lengths).sum())
