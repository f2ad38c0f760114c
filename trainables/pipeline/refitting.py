"""Give a stored model a new last layer. Its embeddings are stored too, so that each further refit takes seconds."""

import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
import safetensors.numpy
import scipy
import torch

from jttm.trainables.data.split import Flags, Floats, Split
from jttm.trainables.methods.base import seeded_rng
from jttm.trainables.methods.hooks import refit, refit_on_logits, refit_on_parts
from jttm.trainables.methods.last_layer import Embedded, LastLayer, cross_fitted_logits
from jttm.trainables.methods.study_methods import study_method
from jttm.trainables.metrics.scores import best_epoch
from jttm.trainables.metrics.study_metrics import Scorer
from jttm.trainables.models.classifier import Classifier
from jttm.trainables.models.frozen import FrozenHead
from jttm.trainables.pipeline.out_of_fold import out_of_fold_logits
from jttm.trainables.pipeline.planning import Stage2Plan
from jttm.trainables.pipeline.study_models import StudyModels
from jttm.trainables.runtime import Runtime
from jttm.trainables.store.records import Run
from jttm.trainables.store.storage.artifact import Artifact
from jttm.trainables.store.store import Store
from jttm.trainables.store.trade_off import before_refit
from jttm.trainables.training.prediction import predict

EMBEDDINGS = "embeddings.safetensors"


class Fitted(NamedTuple):
    """A run that is ready to be stored."""

    model: Classifier
    run: Run
    probabilities: dict[str, Floats]  # They are on validation. A refit also has those from before it.
    old_layer: LastLayer | None = None  # Only a refit has one.


def run_refit(store: Store, models: StudyModels, plan: Stage2Plan, device: str, scorer: Scorer) -> Fitted:
    """Return the refitted model, with its record and its class probabilities on validation.

    Each row's probabilities come from a layer that was not fitted on that row or its family.
    """
    encoder = plan.encoder
    assert encoder
    started = time.monotonic()
    runtime = Runtime.choose(device, "fp32")  # An exported model has this precision.
    model = models.load(encoder.key).to(runtime.device)
    encoder_run = store.weights(encoder.key).run()
    epochs = encoder_run["evaluations"]
    kept_epoch = epochs[-1] if encoder.keeps_last_epoch else best_epoch(epochs)
    linear = model.last_layer
    old_layer = LastLayer(*(part.detach().cpu().double().numpy() for part in (linear.weight, linear.bias)))

    def embed(split: str, chosen: Flags) -> Floats:
        def compute() -> Floats | None:
            return predict(model, models.inputs(split).take(chosen), runtime, embeddings=True).embeddings

        return _stored(store.embeddings(encoder.key, split), compute)

    validation = scorer.split
    embeddings = embed("validation", np.ones(len(validation), bool))
    method = study_method(store, plan.spec.method)
    params = plan.spec.params
    rng = seeded_rng(plan.spec.seed, "refit")
    if method.validation_folds:
        rows = Embedded(embeddings, validation.labels, validation.groups.mask[:, validation.groups.counted])
        fit = partial(refit_on_parts, method, params, rows, layer=old_layer, rng=rng, device=device)
        if method._fits_on_logits and isinstance(model, FrozenHead):
            train = store.split("train")
            train_again = partial(out_of_fold_logits, models, train, encoder, kept_epoch["epoch"], runtime)
            held_out_logits = _stored(store.embeddings(encoder.key, "out-of-fold"), train_again)
            in_validation, in_training = _groups_of_both(validation, train)
            rows = Embedded(embeddings, validation.labels, in_validation)
            more = Embedded(held_out_logits, train.labels, in_training)
            fit = partial(refit_on_logits, method, params, rows, layer=old_layer, rng=rng, more=more)
        [new_layer] = fit([np.ones(len(validation), bool)])
        logits = cross_fitted_logits(rows, method.validation_folds, rng, fit, validation.families)
    else:
        is_held_out = encoder.sample_weights.weights == 0
        labels = store.split("train").labels[is_held_out]
        rows = Embedded(embed("train", is_held_out), labels, np.zeros((len(labels), 0), bool))
        new_layer = refit(rows, method, params, old_layer, rng, device)
        logits = new_layer.logits(embeddings)
    linear.load_state_dict({name: torch.tensor(values.copy()) for name, values in new_layer._asdict().items()})

    probabilities = scipy.special.softmax(logits, axis=1).astype(np.float32)
    evaluation = kept_epoch | {"validation": scorer(probabilities), "time": time.time()}
    run = encoder_run | {
        "evaluations": [evaluation],
        "checks": [],
        "test": None,
        "encoder": encoder.key,
        "seconds": time.monotonic() - started,
        "device": runtime.device_name,
        "precision": "fp32",
        "path": "plain",
    }
    before = old_layer.probabilities(embeddings)
    return Fitted(model, run, {"validation": probabilities, before_refit("validation"): before}, old_layer)


def _stored(artifact: Artifact, compute: Callable[[], Floats | None]) -> Floats:
    """Return the array in `artifact`, and compute and store it first if it is not there."""
    if artifact.damage() is None:
        return safetensors.numpy.load(artifact.read(EMBEDDINGS))["embeddings"].astype(np.float64)
    values = compute()
    assert values is not None
    if not artifact.exists():
        with artifact.drafted() as draft:
            safetensors.numpy.save_file({"embeddings": values}, draft / EMBEDDINGS)
    return values.astype(np.float64)


def _groups_of_both(validation: Split, train: Split) -> list[Flags]:
    """Return each split's rows in the validation groups that are large enough once the training rows are added."""
    columns = dict(zip(train.groups.names, train.groups.mask.T, strict=True))
    in_training = np.column_stack([columns.get(name, np.zeros(len(train), bool)) for name in validation.groups.names])
    both = replace(validation.groups, mask=np.concatenate([validation.groups.mask, in_training]))
    return np.split(both.mask[:, both.counted], [len(validation)])
