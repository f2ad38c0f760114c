from collections.abc import Mapping

import numpy as np
import scipy

from jttm.trainables.data.split import Flags
from jttm.trainables.methods.base import BatchedRefit
from jttm.trainables.methods.last_layer import Embedded, LastLayer
from jttm.trainables.parameters import Float, Int, Parameter, Params

ROUNDS = 14
FIRST_STEP = 1.5


class GroupRefit(BatchedRefit):
    """Train as usual, then refit the last layer on validation rows until the groups score about equally.

    `epoch_multiplier` multiplies the epochs of the training, and `refit_penalty` is the refit's L2 penalty.
    """

    name = "group-refit"
    parameters: Mapping[str, Parameter] = {
        "epoch_multiplier": Int(1, 2, default=2, minimum=1, maximum=100),
        "refit_penalty": Float(0.01, 0.5, log=True, default=0.1, minimum=1e-6, maximum=1e6),
    }
    refit_parameters = ("refit_penalty",)
    validation_folds = 5

    def _fit_parts(
        self, params: Params, rows: Embedded, parts: list[Flags], classes: int, rng: np.random.Generator, device: str
    ) -> list[LastLayer]:
        return equalise(rows, parts, classes, float(params["refit_penalty"]), device)

    def _epoch_multiplier(self, params: Params) -> int:
        return int(params["epoch_multiplier"])


def equalise(
    rows: Embedded, parts: list[Flags], classes: int, penalty: float, device: str = "cpu", rounds: int = ROUNDS
) -> list[LastLayer]:
    """Fit logistic regressions in turn, each with more weight on the groups that the previous one scored worst on.

    One group's gain is often another's loss, so the layers oscillate. The result is the mean of the second half.
    There is one result for each mask of rows in `parts`.
    """
    from jttm.trainables.methods.l2_regression import L2Regressions  # The driver uses methods without importing torch.

    regressions = L2Regressions(rows.embeddings, rows.labels, parts, classes, penalty, device)
    in_part = np.stack(parts)  # [parts, rows]
    in_group = rows.group_mask.astype(np.float64)  # [rows, groups]
    sizes = in_part @ in_group  # [parts, groups]
    weight_if_ungrouped = ~rows.group_mask.any(axis=1) / in_part.sum(axis=1, keepdims=True)
    log_group_weights = np.where(sizes > 0, 0.0, np.finfo(np.float64).min)
    sizes = np.maximum(sizes, 1)
    layers_by_round = []
    for index in range(rounds):
        weights = (scipy.special.softmax(log_group_weights, axis=1) / sizes) @ in_group.T + weight_if_ungrouped
        layers, predictions = regressions.solve(weights * in_part)
        layers_by_round.append(layers)
        accuracies = ((predictions == rows.labels) & in_part) @ in_group / sizes
        log_group_weights -= FIRST_STEP / np.sqrt(1 + index / 3) * accuracies
    return [LastLayer.mean_of(list(layers)) for layers in zip(*layers_by_round[rounds // 2 :], strict=True)]
