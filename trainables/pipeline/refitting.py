"""A stored training with a new last layer. Its embeddings are stored too, so each further layer takes seconds."""

import tempfile
import time
from pathlib import Path

import numpy as np
import safetensors.numpy
import torch
from scipy.special import softmax

from jttm.trainables.config.parameters import Params
from jttm.trainables.data.split import Floats
from jttm.trainables.methods.base import Refit, random_stream
from jttm.trainables.methods.last_layer import Embedded, LastLayer, cross_fitted_logits
from jttm.trainables.metrics.scores import best_epoch, score
from jttm.trainables.models.classifier import Classifier
from jttm.trainables.models.saving import load_saved_classifier
from jttm.trainables.pipeline.planning import Stage2Plan
from jttm.trainables.store.records import Run
from jttm.trainables.store.store import Store
from jttm.trainables.training.prediction import predict
from jttm.trainables.training.runtime import Runtime

EMBEDDINGS = "embeddings.safetensors"


def refitted(
    store: Store, plan: Stage2Plan, refit: Refit, params: Params, device: str
) -> tuple[Classifier, Run, Floats]:
    """The model, its record, and class probabilities on validation from layers that were not fitted on the row."""
    assert plan.encoder
    started, runtime = time.monotonic(), Runtime.choose(device, "fp32")  # as an exported model computes
    model = _stored_model(store, plan.encoder.key).to(runtime.device)
    layer = model.last_layer
    old = LastLayer(*(part.detach().cpu().double().numpy() for part in (layer.weight, layer.bias)))
    validation, generator = store.split("validation"), random_stream(plan.seed, "refit")
    embeddings = _embeddings(store, plan.encoder, "validation", model, runtime)

    def fit(rows: Embedded) -> LastLayer:
        return refit.fit(params, rows, old, generator)

    if refit.validation_folds:
        counted = validation.group_mask.sum(axis=0) >= validation.min_group_size
        rows = Embedded(embeddings, validation.labels, validation.group_mask[:, counted])
        new, logits = fit(rows), cross_fitted_logits(rows, refit.validation_folds, generator, fit)
    else:
        labels = store.split("train").labels[plan.sample_weights.weights == 0]
        held_out = _embeddings(store, plan.encoder, "train", model, runtime)
        new = fit(Embedded(held_out, labels, np.zeros((len(labels), 0), bool)))
        logits = new.logits(embeddings)
    layer.load_state_dict({name: torch.tensor(values) for name, values in vars(new).items()})

    probabilities = softmax(logits, axis=1).astype(np.float32)
    trained = store.weights(plan.encoder.key).run()
    epoch = trained["evaluations"][-1] if plan.encoder.keeps_last_epoch else best_epoch(trained["evaluations"])
    scored = epoch | {"validation": score(validation, probabilities.argmax(axis=1)), "time": time.time()}
    run = trained | {"evaluations": [scored], "checks": [], "test": None, "encoder": plan.encoder.key}
    run["seconds"], run["device"], run["precision"] = time.monotonic() - started, runtime.device_name, "fp32"
    return model, run, probabilities


def _stored_model(store: Store, key: str) -> Classifier:
    with tempfile.TemporaryDirectory(prefix="jttm-") as folder:
        store.weights(key).fetch(Path(folder))
        return load_saved_classifier(Path(folder), store.study_config().model.trust_remote_code)


def _embeddings(store: Store, encoder: Stage2Plan, split: str, model: Classifier, runtime: Runtime) -> Floats:
    """Of the validation rows, or of the training rows that the encoder has not seen."""
    stored = store.embeddings(encoder.key, split)
    if stored.damage() is None:
        return safetensors.numpy.load(stored.read(EMBEDDINGS))["embeddings"].astype(np.float64)
    tokens = store.tokens(split)
    tokens = tokens.take(encoder.sample_weights.weights == 0) if split == "train" else tokens
    embeddings = predict(model, tokens, encoder.training.batch_size, runtime, embeddings=True).embeddings
    assert embeddings is not None
    if not stored.exists():
        with stored.drafted() as draft:
            safetensors.numpy.save_file({"embeddings": embeddings}, draft / EMBEDDINGS)
    return embeddings.astype(np.float64)
