"""Call a method's hooks and validate what they return. Every error names the method, the hook and the cause."""

import sysconfig
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from jttm.trainables.data.split import Flags, Floats
from jttm.trainables.errors import InputError, summarise_error
from jttm.trainables.methods.base import (
    BatchedRefit,
    LossBatch,
    Method,
    MethodContext,
    SampleWeights,
    StudyData,
    has_refit,
    seeded_rng,
)
from jttm.trainables.methods.last_layer import Embedded, LastLayer
from jttm.trainables.parameters import Params

if TYPE_CHECKING:
    from torch import Tensor

MIN_MEAN_WEIGHT, MAX_MEAN_WEIGHT = 0.01, 1000
# Fractional weights are random draws. With this many rows expected, an epoch is never empty in practice.
MIN_EXPECTED_ROWS = 20


def describe_error(error: BaseException) -> str:
    """Return the error in one line, with the last place in the user's own files where it passed."""
    libraries = (sysconfig.get_path("stdlib"), sysconfig.get_path("purelib"), str(Path(__file__).parents[1]), "<")
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if not frame.filename.startswith(libraries)]
    place = f" ({Path(frames[-1].filename).name}, line {frames[-1].lineno})" if frames else ""
    return summarise_error(error) + place


def is_out_of_memory(error: BaseException) -> bool:
    """Return whether the host or the GPU ran out of memory. It goes by name, so that it needs no torch."""
    return (
        isinstance(error, MemoryError) or type(error).__name__ == "OutOfMemoryError" or "allocate memory" in str(error)
    )


def compute_sample_weights(method: Method, params: Params, context: MethodContext) -> SampleWeights:
    with _naming_errors(method, "sample_weights"):
        result = method.sample_weights(dict(params), context)
    where = _hook_title(method, "sample_weights")
    given = result.weights if isinstance(result, SampleWeights) else result
    weights = _finite_array(given, context.labels.shape, where, "weights", "one for each training row")
    if weights.min() < 0:
        raise InputError(f"{where} returned a negative weight ({weights.min():g}); weights must be 0 or more")
    may_be_empty = weights.max() < 0.999 and weights.sum() < MIN_EXPECTED_ROWS
    if may_be_empty or not MIN_MEAN_WEIGHT <= weights.mean() <= MAX_MEAN_WEIGHT:
        raise InputError(
            f"{where} returned weights that make an epoch of {weights.sum():.3g} rows from {len(weights):,} training "
            "rows. A weight is how many times a row appears in an epoch, so scale the weights to a mean near 1"
        )
    if has_refit(method) and not method.validation_folds and weights.all():
        raise InputError(
            f"{where} gave no row a weight of 0, so refit_last_layer has no rows to fit on; hold some rows out, or "
            "set validation_folds to fit on validation rows"
        )
    return replace(result, weights=weights) if isinstance(result, SampleWeights) else SampleWeights(weights)


def compute_loss(method: Method, params: Params, batch: LossBatch) -> "Tensor":
    with _naming_errors(method, "loss"):
        loss = method.loss(params, batch)
    where = _hook_title(method, "loss")
    if not isinstance(loss, type(batch.losses)):
        raise InputError(f"{where} returned a {type(loss).__name__}; it must return a scalar torch tensor")
    if loss.ndim:
        raise InputError(
            f"{where} returned a tensor of shape {tuple(loss.shape)}; reduce it to a scalar, as by .mean()"
        )
    if not loss.requires_grad:
        raise InputError(f"{where} returned a tensor without a gradient; compute it from batch.logits or batch.losses")
    return loss


def refit(
    embedded: Embedded,
    method: Method,
    params: Params,
    layer: LastLayer | None = None,
    rng: np.random.Generator | None = None,
    device: str = "cpu",
) -> LastLayer:
    """Return the last layer that the method fits on these rows.

    `layer` is the trained one. group-refit and dfr read only its shape, so they can do without it.
    """
    layer = layer or LastLayer.zeros(int(embedded.labels.max()) + 1, embedded.embeddings.shape[1])
    all_rows = np.ones(len(embedded.labels), bool)
    return refit_on_parts(method, params, embedded, [all_rows], layer, rng or seeded_rng(0, "refit"), device)[0]


def refit_on_parts(
    method: Method,
    params: Params,
    rows: Embedded,
    parts: list[Flags],
    layer: LastLayer,
    rng: np.random.Generator,
    device: str,
) -> list[LastLayer]:
    """Return a new last layer for each mask in `parts`, fitted on those rows."""
    if isinstance(method, BatchedRefit) and type(method).refit_last_layer is BatchedRefit.refit_last_layer:
        if method._fits_on_logits:
            return refit_on_logits(method, params, rows, parts, layer, rng)
        return method._fit_parts(params, rows, parts, len(layer.bias), rng, device)
    return [_refit_last_layer(method, params, rows if part.all() else rows.take(part), layer, rng) for part in parts]


def refit_on_logits(
    method: Method,
    params: Params,
    rows: Embedded,
    parts: list[Flags],
    layer: LastLayer,
    rng: np.random.Generator,
    more: Embedded | None = None,
) -> list[LastLayer]:
    """Fit a layer on the logits of `layer` for each of `parts`, and return their products.

    `more` has the logits of other rows, which every part gets too.
    """
    assert isinstance(method, BatchedRefit)
    rows = Embedded(layer.logits(rows.embeddings), rows.labels, rows.group_mask)
    if more:
        rows = Embedded(*map(np.concatenate, zip(vars(rows).values(), vars(more).values(), strict=True)))
        parts = [np.concatenate([part, np.ones(len(more.labels), bool)]) for part in parts]
    fitted = method._fit_parts(params, rows, parts, len(layer.bias), rng, "cpu")
    return [LastLayer(each.weight @ layer.weight, each.logits(layer.bias)) for each in fitted]


def _refit_last_layer(
    method: Method, params: Params, rows: Embedded, layer: LastLayer, rng: np.random.Generator
) -> LastLayer:
    # It is called once for each fold, so a change in place must not reach the next call.
    rows = Embedded(rows.embeddings.copy("K"), rows.labels.copy(), rows.group_mask.copy("K"))
    with _naming_errors(method, "refit_last_layer"):
        result = method.refit_last_layer(dict(params), rows, LastLayer(layer.weight.copy(), layer.bias.copy()), rng)
    where = _hook_title(method, "refit_last_layer")
    if not isinstance(result, tuple | list) or len(result) != 2:
        raise InputError(f"{where} returned a {type(result).__name__}; it must return (weight, bias)")
    weight = _finite_array(result[0], layer.weight.shape, where, "a weight matrix", "classes by embedding width")
    bias = _finite_array(result[1], layer.bias.shape, where, "a bias", "one for each class")
    return LastLayer(weight, bias)


def data_warnings(method: Method, data: StudyData) -> list[str]:
    with _naming_errors(method, "check_data"):
        warnings = method.check_data(data) or []
        return [warnings] if isinstance(warnings, str) else list(map(str, warnings))


def _hook_title(method: Method, hook: str) -> str:
    return f"the method {method.name}: {type(method).__name__}.{hook}"


@contextmanager
def _naming_errors(method: Method, hook: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"the method {method.name}: {error}", error.key) from error
    except (Exception, SystemExit) as error:
        if is_out_of_memory(error):  # A lack of memory fails one trial, not the study.
            raise
        raise InputError(f"{_hook_title(method, hook)} raised {describe_error(error)}") from error


def _finite_array(values: Any, shape: tuple[int, ...], where: str, what: str, shape_meaning: str) -> Floats:
    if values is None:
        raise InputError(f"{where} returned None in place of {what}; is a `return` missing?")
    try:
        array = np.asarray(values, dtype=np.float64)
    except (TypeError, ValueError, RuntimeError, OverflowError) as error:
        raise InputError(f"{where} must return {what} as an array of numbers: {summarise_error(error)}") from error
    if array.shape != shape:
        raise InputError(f"{where} returned {what} of shape {array.shape}; the shape must be {shape}, {shape_meaning}")
    if not np.isfinite(array).all():
        count = int((~np.isfinite(array)).sum())
        raise InputError(f"{where} returned {what} with NaN or infinity in {count:,} of {array.size:,} values")
    return array
