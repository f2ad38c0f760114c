"""Choose a run's precision, and the tuned or the plain path. The tuned one is checked before its first use."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from jttm.trainables.data.batch import Batcher
from jttm.trainables.data.split import Ints
from jttm.trainables.data.tokens import Tokens
from jttm.trainables.errors import Diverged, summarise_error
from jttm.trainables.models.classifier import Classifier
from jttm.trainables.models.packed import PackedClassifier
from jttm.trainables.models.tuned import TunedOperations
from jttm.trainables.runtime import Runtime
from jttm.trainables.store.records import TrainingPath
from jttm.trainables.training.prediction import predict

# Compiling starts once a process has had this many layers times steps to train. By then it would have repaid its time.
WORK_BEFORE_COMPILING = 200_000
ROWS_CHECKED = 4
# Against float32, the tuned path may be off by this many times the plain path's rounding error, plus a margin.
ERROR_FACTOR = 3.0
ERROR_MARGIN = 0.01


class PathChoice(NamedTuple):
    path: TrainingPath
    runtime: Runtime
    warnings: list[str]  # why a faster path or precision failed its check


class _ProcessHistory:
    def __init__(self) -> None:
        self.work = 0
        self.faults: dict[tuple[object, ...], str | None] = {}  # the result of each check


_history = _ProcessHistory()


def choose_path(model: Classifier, tokens: Tokens, runtime: Runtime, steps: int) -> PathChoice:
    """Give `model`, which is on the device, the fastest path that works for a run of `steps` steps."""
    model.tuned = None
    if not isinstance(model, PackedClassifier):
        return _choose_precision(model, tokens, runtime)
    if not supports_tuning(runtime):
        return PathChoice("plain", runtime, [])
    _history.work += steps * model.network.config.num_hidden_layers
    paths: list[TrainingPath] = ["compiled", "tuned"] if _history.work >= WORK_BEFORE_COMPILING else ["tuned"]
    warnings: list[str] = []
    for path in paths:
        model.tuned = TunedOperations(model.projections(), runtime.dtype, is_compiled=path == "compiled")
        key = path, runtime, type(model.network), model.network.config.to_json_string()
        if key not in _history.faults:
            _history.faults[key] = _find_fault(model, tokens, runtime)
        if (fault := _history.faults[key]) is None:
            return PathChoice(path, runtime, warnings)
        warnings.append(f"the {path} path failed its check on {runtime.device_name}, so a slower one is used: {fault}")
    model.tuned = None
    return PathChoice("plain", runtime, warnings)


def _choose_precision(model: Classifier, tokens: Tokens, runtime: Runtime) -> PathChoice:
    """Return float32 for a model whose own code fails in half precision, as the attention mask of DeBERTa v1 does."""
    if runtime.precision == "fp32":
        return PathChoice("plain", runtime, [])
    was_training = model.training
    try:
        predict(model, _sample(tokens), runtime)
    except torch.OutOfMemoryError:
        raise
    except (RuntimeError, Diverged) as error:
        warning = f"the model does not run in {runtime.precision}, so it is trained in fp32: {summarise_error(error)}"
        return PathChoice("plain", replace(runtime, precision="fp32"), [warning])
    finally:
        model.train(was_training)
    return PathChoice("plain", runtime, [])


def _sample(tokens: Tokens) -> Tokens:
    chosen = np.zeros(len(tokens), bool)
    chosen[np.linspace(0, len(tokens) - 1, ROWS_CHECKED).astype(int)] = True
    return tokens.take(chosen)


def supports_tuning(runtime: Runtime) -> bool:
    """Return whether the user allows the tuned path, and FlashAttention runs on this device and in this precision."""
    is_half_on_gpu = runtime.device.type == "cuda" and runtime.precision != "fp32"
    return runtime.allows_tuning and is_half_on_gpu and torch.cuda.get_device_capability(runtime.device)[0] >= 8


def _find_fault(model: Classifier, tokens: Tokens, runtime: Runtime) -> str | None:
    """Compare the paths' logits and gradients on one batch, without dropout. Return what is wrong, or None."""
    sample = _sample(tokens)
    was_training = model.training
    try:
        model.eval()
        exact = _logits_and_gradient(model, sample, replace(runtime, precision="fp32"), is_tuned=False)
        plain_errors = _relative_errors(_logits_and_gradient(model, sample, runtime, is_tuned=False), exact)
        tuned_errors = _relative_errors(_logits_and_gradient(model, sample, runtime, is_tuned=True), exact)
        # Dropout and prediction use other kernels. They are run once, so that an error in them comes now.
        _logits_and_gradient(model.train(), sample, runtime, is_tuned=True)
        predict(model, sample, runtime)
    except torch.OutOfMemoryError:
        raise
    except Exception as error:
        return summarise_error(error)
    finally:
        model.train(was_training)
        model.zero_grad()
    for name, plain, tuned in zip(("logits", "gradients"), plain_errors, tuned_errors, strict=True):
        if not tuned <= ERROR_FACTOR * plain + ERROR_MARGIN:
            return f"its {name} differ from those in float32 by {tuned:.1%}, and the plain path's by {plain:.1%}"
    return None


def _logits_and_gradient(model: Classifier, tokens: Tokens, runtime: Runtime, is_tuned: bool) -> list[Tensor]:
    rows: Ints = np.arange(len(tokens))
    batch = Batcher(tokens, runtime, is_tuned).batch(rows)
    with runtime.autocast():
        logits = model.logits(batch).float()
    functional.cross_entropy(logits, torch.zeros_like(batch.rows), reduction="sum").backward()
    gradients = [torch.zeros_like(p) if p.grad is None else p.grad for p in model.parameters()]
    model.zero_grad()
    return [logits.detach(), torch.cat([gradient.flatten() for gradient in gradients])]


def _relative_errors(results: list[Tensor], exact: list[Tensor]) -> list[float]:
    return [float(torch.dist(result, wanted) / wanted.norm()) for result, wanted in zip(results, exact, strict=True)]
