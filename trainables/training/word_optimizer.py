"""AdamW for the table of word vectors, at the cost of a batch's words and not of the vocabulary."""

import math
from collections.abc import Mapping

import torch
from torch import Tensor, nn
from torch.nn import functional

BETA1, BETA2, EPSILON = 0.9, 0.999, 1e-8  # torch's defaults


class WordOptimizer:
    """Gives the weights that dense AdamW gives, which keeps moving a word after its batch, by its momentum.

    Between a word's batches both moments only fade, so all those moves have one direction. The word's vector is
    `kept * base - drift * direction`, and a step updates those two numbers in place of the vector. Dense AdamW
    differs only in how epsilon scales meanwhile.
    """

    def __init__(self, table: nn.Embedding, weight_decay: float) -> None:
        self._table, self._weight_decay, self._step = table, weight_decay, 0
        weight, numbers = table.weight.detach(), torch.zeros(len(table.weight), dtype=torch.float64)
        self._base, self._first, self._second = weight.clone(), torch.zeros_like(weight), torch.zeros_like(weight)
        self._kept, self._drift, self._fade, self._last_step = numbers + 1, *(numbers.clone() for _ in range(3))
        self._words, self.in_batch = torch.empty(0, dtype=torch.int64), torch.empty(0)

    def look_up(self, ids: Tensor) -> Tensor:
        """Each token's vector. The gradient gathers in `in_batch`, one row for each distinct word."""
        self._words, places = torch.unique(ids, return_inverse=True)
        self.in_batch = self._vectors(self._words).requires_grad_()
        padding = self._table.padding_idx
        place = self._words.tolist().index(padding) if padding is not None and padding in self._words else None
        return functional.embedding(places, self.in_batch, padding_idx=place)

    @torch.no_grad()
    def step(self, learning_rate: float) -> None:
        words, gradient = self._words, self.in_batch.grad
        assert gradient is not None
        self._step += 1
        first, second = self._moments(words)
        self._first.index_copy_(0, words, first.add_(gradient, alpha=1 - BETA1))
        self._second.index_copy_(0, words, second.addcmul_(gradient, gradient, value=1 - BETA2))
        self._base.index_copy_(0, words, self.in_batch)
        for numbers, fresh in ((self._kept, 1), (self._drift, 0), (self._fade, 1), (self._last_step, self._step)):
            numbers.index_fill_(0, words, fresh)

        size = learning_rate * math.sqrt(1 - BETA2**self._step) / (1 - BETA1**self._step)
        shrink = 1 - learning_rate * self._weight_decay
        self._kept.mul_(shrink)
        self._drift.mul_(shrink).add_(self._fade, alpha=size)
        self._fade.mul_(BETA1 / math.sqrt(BETA2))

    @torch.no_grad()
    def write_table(self) -> None:
        """Bring the model's own table up to date. Training does not read it, so this changes no later step."""
        for words in torch.arange(len(self._base)).split(1024):
            self._table.weight.index_copy_(0, words, self._vectors(words))

    def state(self) -> dict[str, Tensor]:
        return {
            name: getattr(self, f"_{name}")
            for name in ("base", "first", "second", "kept", "drift", "fade", "last_step")
        }

    def dense_state(self) -> dict[str, Tensor]:
        """As torch's AdamW would hold it."""
        first, second = self._moments(torch.arange(len(self._base)))
        return {"step": torch.tensor(float(self._step)), "exp_avg": first, "exp_avg_sq": second}

    def restore(self, step: int, own: Mapping[str, Tensor] | None, dense: Mapping[str, Tensor]) -> None:
        """Without a state of its own, it goes on from dense AdamW's and the model's table."""
        self._step = step
        if own is None:
            own = {"base": self._table.weight.detach(), "fade": torch.tensor(BETA1 / math.sqrt(BETA2))}
            own |= {"first": dense["exp_avg"], "second": dense["exp_avg_sq"], "last_step": torch.tensor(step)}
        for name, values in own.items():
            self.state()[name].copy_(values)

    def _moments(self, words: Tensor) -> tuple[Tensor, Tensor]:
        age = (self._step - self._last_step[words])[:, None]
        # A power near the smallest float would make every product with it slow.
        first = self._first.index_select(0, words).mul_((BETA1**age).clamp_(min=1e-12).float())
        return first, self._second.index_select(0, words).mul_((BETA2**age).clamp_(min=1e-12).float())

    def _vectors(self, words: Tensor) -> Tensor:
        epsilon = EPSILON * (1 - BETA2 ** self._last_step[words].clamp(min=1)).sqrt()
        scale = self._second.index_select(0, words).sqrt_().add_(epsilon.float()[:, None])
        moved = self._first.index_select(0, words).mul_(self._drift[words].float()[:, None])
        return (
            self._base.index_select(0, words).mul_(self._kept[words].float()[:, None]).addcdiv_(moved, scale, value=-1)
        )
