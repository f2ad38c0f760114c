"""AdamW for the word embedding table, where a step reads and writes only the vectors of the batch's words."""

import math
from collections.abc import Mapping

import torch
from torch import Tensor, nn
from torch.nn import functional

# The defaults of torch.optim.AdamW.
BETA1 = 0.9
BETA2 = 0.999
EPSILON = 1e-8

FADE_PER_STEP = BETA1 / math.sqrt(BETA2)  # a step without a gradient multiplies m / sqrt(v) by this
MIN_MOMENT_DECAY = 1e-12  # a smaller factor would lead to subnormal floats, which are slow to multiply
WORDS_PER_WRITE = 1024


class WordOptimizer:
    """A lazy AdamW for an embedding table on a CPU, which gives the weights that dense `torch.optim.AdamW` gives.

    Dense AdamW updates all V vectors at every step, because momentum and weight decay keep moving a word after the
    batch that contained it. While a word gets no gradient, its moments m and v are only multiplied by constants, so
    every Adam update points in the same direction. The word's current vector is therefore

        kept * base - drift * m / (sqrt(v) + epsilon)

    where `base`, m and v are vectors stored when the word was last in a batch, and `kept` and `drift` are scalars.
    For a word outside the batch, a step updates only scalars. The one difference from dense AdamW is that epsilon is
    not rescaled in those steps.

    In each training step, call `look_up` in place of the table's forward pass, then backward, then `step`. The table
    itself is out of date until `write_table` is called.
    """

    def __init__(self, table: nn.Embedding, weight_decay: float) -> None:
        self._table = table
        self._weight_decay = weight_decay
        self._step = 0

        # Each is [V, width], and a word's row is written only when the word is in a batch.
        weight = table.weight.detach()
        self._base = weight.clone()  # the vector before that step's update
        self._first_moment = torch.zeros_like(weight)  # m
        self._second_moment = torch.zeros_like(weight)  # v

        # Each is [V], and a word's entry is reset when the word is in a batch.
        vocabulary_size = len(weight)
        self._kept = torch.ones(vocabulary_size, dtype=torch.float64)  # the share of `base` left by weight decay
        self._drift = torch.zeros(vocabulary_size, dtype=torch.float64)  # the decayed sum of step size * fade
        self._fade = torch.zeros(vocabulary_size, dtype=torch.float64)  # FADE_PER_STEP ** (steps since that batch)
        self._last_step = torch.zeros(vocabulary_size, dtype=torch.float64)  # the step of that batch, or 0

        # The U distinct words of the current batch.
        self._batch_words = torch.empty(0, dtype=torch.int64)  # [U], their ids
        self.in_batch = torch.empty(0)  # [U, width], their vectors: the leaf tensor that receives the gradient

    def look_up(self, ids: Tensor) -> Tensor:
        """Return the current vectors [T, width] of the tokens `ids` [T]. Their gradient goes to `in_batch.grad`."""
        self._batch_words, index_in_batch = torch.unique(ids, return_inverse=True)
        self.in_batch = self._compute_vectors(self._batch_words).requires_grad_()
        # As in the table, the padding token gets no gradient.
        padding_id = self._table.padding_idx
        padding_index = None
        if padding_id is not None and padding_id in self._batch_words:
            padding_index = self._batch_words.tolist().index(padding_id)
        return functional.embedding(index_in_batch, self.in_batch, padding_idx=padding_index)

    @torch.no_grad()
    def step(self, learning_rate: float) -> None:
        """Take one AdamW step with the gradient of the last `look_up`."""
        words = self._batch_words
        gradient = self.in_batch.grad
        assert gradient is not None
        self._step += 1

        # For the batch's words, store the new moments and the current vector, and reset the scalars.
        first_moment, second_moment = self._compute_moments(words)
        first_moment.add_(gradient, alpha=1 - BETA1)
        second_moment.addcmul_(gradient, gradient, value=1 - BETA2)
        self._first_moment.index_copy_(0, words, first_moment)
        self._second_moment.index_copy_(0, words, second_moment)
        self._base.index_copy_(0, words, self.in_batch)
        self._kept.index_fill_(0, words, 1)
        self._drift.index_fill_(0, words, 0)
        self._fade.index_fill_(0, words, 1)
        self._last_step.index_fill_(0, words, self._step)

        # For all words, apply weight decay and the bias-corrected update to the scalars.
        step_size = learning_rate * math.sqrt(1 - BETA2**self._step) / (1 - BETA1**self._step)
        decay = 1 - learning_rate * self._weight_decay
        self._kept.mul_(decay)
        self._drift.mul_(decay).add_(self._fade, alpha=step_size)
        self._fade.mul_(FADE_PER_STEP)

    @torch.no_grad()
    def write_table(self) -> None:
        """Write all current vectors to the model's table. Training does not read the table, so no step changes."""
        for words in torch.arange(len(self._base)).split(WORDS_PER_WRITE):
            self._table.weight.index_copy_(0, words, self._compute_vectors(words))

    def state(self) -> dict[str, Tensor]:
        """Return the state tensors, without copying. The keys are stored in users' checkpoints and must not change."""
        return {
            "base": self._base,
            "first": self._first_moment,
            "second": self._second_moment,
            "kept": self._kept,
            "drift": self._drift,
            "fade": self._fade,
            "last_step": self._last_step,
        }

    def dense_state(self) -> dict[str, Tensor]:
        """Return the state that `torch.optim.AdamW` would have for the table, so that it can continue the run."""
        first_moment, second_moment = self._compute_moments(torch.arange(len(self._base)))
        return {"step": torch.tensor(float(self._step)), "exp_avg": first_moment, "exp_avg_sq": second_moment}

    def restore(self, step: int, saved: Mapping[str, Tensor] | None, dense: Mapping[str, Tensor]) -> None:
        """Load `saved`, a result of `state`, into a new optimiser.

        `saved` is None if dense AdamW wrote the checkpoint, as on a GPU. The state then comes from `dense`, which is
        AdamW's state for the table, and from the table itself, which must already hold the checkpoint's weights.
        """
        self._step = step
        if saved is None:
            saved = {
                "base": self._table.weight.detach(),
                "first": dense["exp_avg"],
                "second": dense["exp_avg_sq"],
                "fade": torch.tensor(FADE_PER_STEP),
                "last_step": torch.tensor(step),
            }
        state = self.state()
        for name, values in saved.items():
            state[name].copy_(values)

    def _compute_moments(self, words: Tensor) -> tuple[Tensor, Tensor]:
        """Return m and v [len(words), width], decayed from each word's last batch to the current step."""
        age = (self._step - self._last_step[words])[:, None]
        first_decay = (BETA1**age).clamp_(min=MIN_MOMENT_DECAY).float()
        second_decay = (BETA2**age).clamp_(min=MIN_MOMENT_DECAY).float()
        first_moment = self._first_moment.index_select(0, words).mul_(first_decay)
        second_moment = self._second_moment.index_select(0, words).mul_(second_decay)
        return first_moment, second_moment

    def _compute_vectors(self, words: Tensor) -> Tensor:
        """Return the current vectors [len(words), width], by the formula in the class docstring."""
        # v's bias correction is part of the step size, so epsilon is multiplied by it too.
        epsilon = EPSILON * (1 - BETA2 ** self._last_step[words].clamp(min=1)).sqrt()
        denominator = self._second_moment.index_select(0, words).sqrt_().add_(epsilon.float()[:, None])
        numerator = self._first_moment.index_select(0, words).mul_(self._drift[words].float()[:, None])
        decayed_base = self._base.index_select(0, words).mul_(self._kept[words].float()[:, None])
        return decayed_base.addcdiv_(numerator, denominator, value=-1)
