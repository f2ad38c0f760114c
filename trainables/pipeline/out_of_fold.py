"""The logits of training rows from heads that were not trained on them. They add evidence about small groups."""

import math
from itertools import islice

import numpy as np

from jttm.trainables.data.split import Floats, Split
from jttm.trainables.methods.base import seeded_rng
from jttm.trainables.methods.last_layer import stratified_folds
from jttm.trainables.pipeline.planning import Stage2Plan
from jttm.trainables.pipeline.study_models import StudyModels
from jttm.trainables.runtime import Runtime
from jttm.trainables.training.trainer import Trainer

FOLDS = 4


def out_of_fold_logits(models: StudyModels, train: Split, run: Stage2Plan, epochs: float, runtime: Runtime) -> Floats:
    """Train as `run` did for `epochs`, without each fold in turn. Return log probabilities [rows, classes]."""
    seed = run.spec.seed
    inputs = models.inputs("train")
    fold_of_row = stratified_folds(train.labels, FOLDS, seeded_rng(seed, "out of fold"), train.families)
    by_fold = []
    for fold in np.unique(fold_of_row):
        weights = run.sample_weights.weights * (fold_of_row != fold)
        trainer = Trainer(
            models.new(seed).to(runtime.device), inputs, train.labels, weights, run.training, seed, runtime
        )
        list(islice(trainer.epochs(), math.ceil(epochs)))
        by_fold.append(trainer.predict(inputs.take(fold_of_row == fold)).probabilities)
    probabilities = np.concatenate(by_fold)[np.argsort(np.argsort(fold_of_row, kind="stable"))]
    return np.asarray(np.log(np.maximum(probabilities, np.finfo(np.float32).tiny)))
