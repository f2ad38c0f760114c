"""Give a stored model a new last layer. Its embeddings are stored too, so that each further refit takes seconds."""

import tempfile
import time
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import safetensors.numpy
import torch
from scipy.special import softmax

from jttm.trainables.data.split import Floats
from jttm.trainables.methods.base import seeded_rng
from jttm.trainables.methods.hooks import refit, refit_on_parts
from jttm.trainables.methods.last_layer import Embedded, LastLayer, cross_fitted_logits
from jttm.trainables.methods.study_methods import study_method
from jttm.trainables.metrics.scores import best_epoch
from jttm.trainables.metrics.study_metrics import Scorer
from jttm.trainables.models.classifier import Classifier
from jttm.trainables.models.saving import load_saved_classifier
from jttm.trainables.pipeline.planning import Stage2Plan
from jttm.trainables.runtime import Runtime
from jttm.trainables.store.records import Run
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


def run_refit(store: Store, plan: Stage2Plan, device: str, scorer: Scorer) -> Fitted:
    """Return the refitted model, with its record and its class probabilities on validation.

    Each row's probabilities come from a layer that was not fitted on that row.
    """
    assert plan.encoder
    started = time.monotonic()
    runtime = Runtime.choose(device, "fp32")  # An exported model has this precision.
    model = _load_model(store, plan.encoder.key).to(runtime.device)
    linear = model.last_layer
    old_layer = LastLayer(*(part.detach().cpu().double().numpy() for part in (linear.weight, linear.bias)))
    validation = scorer.split
    embeddings = _embed(store, plan.encoder, "validation", model, runtime)
    method = study_method(store, plan.spec.method)
    params = plan.spec.params
    rng = seeded_rng(plan.spec.seed, "refit")
    if method.validation_folds:
        rows = Embedded(embeddings, validation.labels, validation.groups.mask[:, validation.groups.counted])
        new_layer = refit(rows, method, params, old_layer, rng, device)
        fit = partial(refit_on_parts, method, params, rows, layer=old_layer, rng=rng, device=device)
        logits = cross_fitted_logits(rows, method.validation_folds, rng, fit)
    else:
        labels = store.split("train").labels[plan.sample_weights.weights == 0]
        held_out = _embed(store, plan.encoder, "train", model, runtime)
        rows = Embedded(held_out, labels, np.zeros((len(labels), 0), bool))
        new_layer = refit(rows, method, params, old_layer, rng, device)
        logits = new_layer.logits(embeddings)
    linear.load_state_dict({name: torch.tensor(values.copy()) for name, values in new_layer._asdict().items()})

    probabilities = softmax(logits, axis=1).astype(np.float32)
    encoder_run = store.weights(plan.encoder.key).run()
    epochs = encoder_run["evaluations"]
    kept_epoch = epochs[-1] if plan.encoder.keeps_last_epoch else best_epoch(epochs)
    evaluation = kept_epoch | {"validation": scorer(probabilities), "time": time.time()}
    run = encoder_run | {
        "evaluations": [evaluation],
        "checks": [],
        "test": None,
        "encoder": plan.encoder.key,
        "seconds": time.monotonic() - started,
        "device": runtime.device_name,
        "precision": "fp32",
        "path": "plain",
    }
    before = old_layer.probabilities(embeddings)
    return Fitted(model, run, {"validation": probabilities, before_refit("validation"): before}, old_layer)


def _load_model(store: Store, key: str) -> Classifier:
    with tempfile.TemporaryDirectory(prefix="jttm-") as folder:
        store.weights(key).fetch(Path(folder))
        return load_saved_classifier(Path(folder), store.manifest().spec.model.trust_remote_code)


def _embed(store: Store, encoder: Stage2Plan, split: str, model: Classifier, runtime: Runtime) -> Floats:
    """Return the embeddings of the validation rows, or of the training rows that the encoder was not trained on."""
    stored = store.embeddings(encoder.key, split)
    if stored.damage() is None:
        return safetensors.numpy.load(stored.read(EMBEDDINGS))["embeddings"].astype(np.float64)
    tokens = store.tokens(split)
    if split == "train":
        tokens = tokens.take(encoder.sample_weights.weights == 0)
    embeddings = predict(model, tokens, runtime, embeddings=True).embeddings
    assert embeddings is not None
    if not stored.exists():
        with stored.drafted() as draft:
            safetensors.numpy.save_file({"embeddings": embeddings}, draft / EMBEDDINGS)
    return embeddings.astype(np.float64)
