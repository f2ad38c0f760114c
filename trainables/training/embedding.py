"""Compute the features of rows with a frozen encoder."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from jttm.trainables.data.batch import Batcher
from jttm.trainables.data.split import Floats, Ints
from jttm.trainables.data.tokens import Tokens
from jttm.trainables.models.freezing import find_head, load_frozen
from jttm.trainables.runtime import Runtime
from jttm.trainables.spec import ModelSpec
from jttm.trainables.training.prediction import predict


class Embedder:
    """Embeds rows in float32, which an exported model uses too. It remembers those that it is asked to keep."""

    def __init__(self, spec: ModelSpec, labels: Sequence[str], tokenizer: Any, device: str) -> None:
        self.model = load_frozen(spec, labels).to(device)
        self._tokenizer = tokenizer
        self._max_length = spec.max_length
        self._runtime = Runtime.choose(device, "fp32")
        self._kept: dict[tuple[str, ...], Floats] = {}
        probe = Batcher(self._tokens([("a",)]), self._runtime).batch(np.zeros(1, np.int64))
        self.layout = find_head(self.model, probe)

    def embed(self, columns: Sequence[Sequence[str]], rows: Ints, keep: bool = False) -> Floats:
        """Return the features [rows, width] of these rows of the text columns."""
        texts = [tuple(column[row] for column in columns) for row in rows.tolist()]
        known = self._kept if keep else {text: self._kept[text] for text in texts if text in self._kept}
        if new := [text for text in dict.fromkeys(texts) if text not in known]:
            dense = self.model.network.get_submodule(self.layout["dense"])
            features = predict(self.model, self._tokens(new), self._runtime, embeddings=True, layer=dense).embeddings
            assert features is not None
            known.update(zip(new, features, strict=True))
        return np.stack([known[text] for text in texts])

    def _tokens(self, texts: Sequence[tuple[str, ...]]) -> Tokens:
        return Tokens.from_texts(self._tokenizer, list(zip(*texts, strict=True)), self._max_length)
