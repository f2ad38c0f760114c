from collections.abc import Mapping

import numpy as np

from jttm.trainables.data.split import Flags, Floats
from jttm.trainables.methods.base import BatchedRefit
from jttm.trainables.methods.last_layer import Embedded, LastLayer
from jttm.trainables.parameters import Float, Parameter, Params

ROUNDS = 200
STEP = 1.0


class ClassOffsets(BatchedRefit):
    """Train as usual, then add an offset to each class's logit until the classes' worst groups score about equally.

    `offset_penalty` shrinks an offset that few rows support.
    """

    name = "class-offsets"
    parameters: Mapping[str, Parameter] = {"offset_penalty": Float(0.3, 100, log=True, default=3, minimum=0)}
    refit_parameters = ("offset_penalty",)
    validation_folds = 5
    refits_best_epoch = True
    _fits_on_logits = True

    def _fit_parts(
        self, params: Params, rows: Embedded, parts: list[Flags], classes: int, rng: np.random.Generator, device: str
    ) -> list[LastLayer]:
        penalty = float(params["offset_penalty"])
        return [LastLayer(np.eye(classes), fit_offsets(rows.take(part), penalty)) for part in parts]


def fit_offsets(rows: Embedded, penalty: float) -> Floats:
    """Return an offset for each class. The rows' `embeddings` are logits.

    An offset settles where its class's worst group, of n rows, is below the mean of all classes by penalty / n times
    the offset. A class without a group keeps 0. Accuracy is a step function, so the second half's mean is returned.
    """
    logits = rows.embeddings.astype(np.float32)
    offsets = np.zeros(logits.shape[1])
    members, groups = rows.group_mask.nonzero()
    if not len(groups):
        return offsets
    sizes = np.bincount(groups)
    class_of_group = rows.labels[rows.group_mask.argmax(axis=0)]
    history = []
    for _ in range(ROUNDS):
        is_correct = (logits + offsets.astype(np.float32)).argmax(axis=1) == rows.labels
        accuracies = np.bincount(groups, is_correct[members]) / sizes
        worst_first = np.argsort(accuracies, kind="stable")
        classes, first = np.unique(class_of_group[worst_first], return_index=True)
        worst = worst_first[first]
        gaps = accuracies[worst].mean() - accuracies[worst]
        offsets[classes] = (offsets[classes] + STEP * gaps) / (1 + STEP * penalty / sizes[worst])
        history.append(offsets.copy())
    return np.asarray(np.mean(history[ROUNDS // 2 :], axis=0))
