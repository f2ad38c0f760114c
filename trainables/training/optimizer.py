"""Update a model's weights: loss scaling for fp16, gradient clipping, and AdamW or SGD."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace

import torch
from torch import Tensor

from jttm.trainables.data.batch import Batch
from jttm.trainables.models.classifier import Classifier
from jttm.trainables.models.packed import PackedClassifier
from jttm.trainables.runtime import Runtime
from jttm.trainables.spec import TrainingConfig
from jttm.trainables.training.checkpoints import Tensors
from jttm.trainables.training.word_optimizer import WordOptimizer


class Optimizer:
    """In each step call `set_rate`, `prepare` on the batch, backward on `scaler.scale(loss)`, and `update`.

    On a GPU, `update` reads no value on the host and allocates next to nothing. So it can be captured in a CUDA graph,
    and a step that runs out of memory does so before any weight has changed.
    """

    def __init__(self, model: Classifier, settings: TrainingConfig, runtime: Runtime) -> None:
        self.scaler = torch.GradScaler(runtime.device.type, enabled=runtime.precision == "fp16")
        self._model = model
        self._max_grad_norm = settings.max_grad_norm
        self._parameters = list(model.parameters())
        self._rate = settings.learning_rate
        is_gpu = runtime.device.type == "cuda"
        self._rate_on_gpu = torch.zeros((), device=runtime.device) if is_gpu else None
        self._dense = _create_dense_optimizer(model, settings, is_gpu)
        self._words = _create_word_optimizer(model, settings, runtime)

    @property
    def takes_parts(self) -> bool:
        """Whether a step may call `prepare` several times."""
        return self._words is None

    def set_rate(self, rate: float) -> None:
        self._rate = rate
        for group in self._dense.param_groups:
            group["lr"] = rate if self._rate_on_gpu is None else self._rate_on_gpu
        if self._rate_on_gpu is not None:
            self._rate_on_gpu.fill_(rate)

    def prepare(self, batch: Batch) -> Batch:
        """Return the batch with its word vectors, if they are not to be read from the model's table."""
        return replace(batch, words=self._words.look_up(batch.ids)) if self._words else batch

    def update(self) -> None:
        if self._max_grad_norm:
            self.scaler.unscale_(self._dense)
            parameters = [*self._parameters, self._words.in_batch] if self._words else self._parameters
            torch.nn.utils.clip_grad_norm_(parameters, self._max_grad_norm, foreach=True)
        self.scaler.step(self._dense)
        if self._words:
            self._words.step(self._rate)
        self.scaler.update()
        self.discard_gradients()

    def discard_gradients(self) -> None:
        self._dense.zero_grad()

    def write_word_vectors(self) -> None:
        """Bring the model's word table up to date."""
        if self._words:
            self._words.write_table()

    def state(self) -> dict[str, Tensors]:
        """Return the optimiser's parts of a checkpoint."""
        moments = self._dense.state_dict()["state"]
        if self._words:  # the run may resume on a device that uses dense AdamW
            moments[self._word_table_index()] = self._words.dense_state()
        flattened = {
            f"{index}.{name}": value
            for index, parameter_state in moments.items()
            for name, value in parameter_state.items()
            if value is not None
        }
        return {"optimizer": flattened} | ({"words": self._words.state()} if self._words else {})

    def restore(self, step: int, parts: Mapping[str, Tensors]) -> None:
        """Load what `state` returned. The model must already hold the checkpoint's weights."""
        moments: dict[int, dict[str, Tensor]] = defaultdict(dict)
        for key, value in parts["optimizer"].items():
            index, _, name = key.partition(".")
            moments[int(index)][name] = value
        if self._words:
            self._words.restore(step, parts.get("words"), moments.pop(self._word_table_index()))
        initial = self._dense.state_dict()
        self._dense.load_state_dict(initial | {"state": initial["state"] | moments})

    def _word_table_index(self) -> int:
        table = self._model.network.base_model.get_input_embeddings().weight
        parameters = self._dense.param_groups[0]["params"]
        return next(index for index, parameter in enumerate(parameters) if parameter is table)


def _create_dense_optimizer(model: Classifier, settings: TrainingConfig, is_gpu: bool) -> torch.optim.Optimizer:
    # Biases and normalisation gains take no weight decay, as in BERT's original training.
    groups = [
        {"params": [p for p in model.parameters() if p.ndim > 1], "weight_decay": settings.weight_decay},
        {"params": [p for p in model.parameters() if p.ndim <= 1], "weight_decay": 0.0},
    ]
    optimizer: torch.optim.Optimizer
    if settings.optimizer == "sgd":
        optimizer = torch.optim.SGD(groups, settings.learning_rate, settings.momentum, foreach=not is_gpu, fused=is_gpu)
        moments = ["momentum_buffer"] if settings.momentum else []
    else:
        optimizer = torch.optim.AdamW(groups, settings.learning_rate, fused=True, capturable=is_gpu)
        # It would warn that a step outside a graph is slower for being capturable. A fused step is not.
        optimizer._warned_capturable_if_run_uncaptured = True
        moments = ["exp_avg", "exp_avg_sq"]
    if is_gpu:
        # torch allocates the state in the first step. Fused SGD leaves it uninitialised if fp16 overflows in that step.
        for parameter in model.parameters():
            optimizer.state[parameter] = {name: torch.zeros_like(parameter) for name in moments}
            if settings.optimizer == "adamw":
                optimizer.state[parameter]["step"] = parameter.new_zeros(())
    return optimizer


def _create_word_optimizer(model: Classifier, settings: TrainingConfig, runtime: Runtime) -> WordOptimizer | None:
    """Return the sparse optimiser for the word vectors where it helps. On a GPU, the dense update is fast enough."""
    is_cpu_adamw = settings.optimizer == "adamw" and runtime.device.type == "cpu" and runtime.precision != "fp16"
    if is_cpu_adamw and isinstance(model, PackedClassifier):
        return WordOptimizer(model.words, settings.weight_decay)
    return None
