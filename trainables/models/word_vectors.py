"""Look up words in a model's pretrained input embeddings."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from torch import nn

from jttm.trainables.data.split import Floats


class WordVectors:
    """Returns the mean embedding of each word's tokens, [words, width]. A word of unknown tokens alone gets noise."""

    def __init__(self, network: nn.Module, tokenizer: Any) -> None:
        tables = [module.weight for module in network.modules() if isinstance(module, nn.Embedding)]
        self._table = max(tables, key=len).detach().float().cpu().numpy() if tables else np.zeros((1, 1))
        self._tokenizer = tokenizer

    def __call__(self, words: Sequence[str]) -> Floats:
        encoded = self._tokenizer([f" {word}" for word in words], add_special_tokens=False, verbose=False)["input_ids"]
        vectors = np.empty((len(words), self._table.shape[1]))
        for index, ids in enumerate(encoded):
            known = [token % len(self._table) for token in ids if token != self._tokenizer.unk_token_id]
            if known:
                vectors[index] = self._table[known].mean(axis=0)
            else:  # one shared vector would make all such words resemble each other
                generator = np.random.default_rng(list(words[index].encode(errors="replace")))
                vectors[index] = generator.normal(0, self._table[:1000].std(), self._table.shape[1])
        return vectors
