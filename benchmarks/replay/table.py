"""A replay table: the validation counts of every setting, on every seed, at several points of the run."""

import itertools
import math
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from jttm.trainables.data.split import Floats, Ints
from jttm.trainables.parameters import Params
from jttm.trainables.spec import ThresholdScale
from jttm.trainables.store.records import Scores

POINTS = 8  # four in each of the two epochs
UPWEIGHTS = (2.0, 3.5, 6.0)  # the middles of the thirds of the default range
FILTERS: tuple[tuple[ThresholdScale, float], ...] = (
    ("quantile", 1.0),
    ("error_share", 0.25),
    ("quantile", 0.94),
    ("quantile", 0.85),
)


class Setting(NamedTuple):
    erm_epochs: int
    upweight: float
    scale: ThresholdScale
    threshold: float


ERM = Setting(2, 1.0, "quantile", 1.0)
SETTINGS = [
    ERM,
    *(Setting(epochs, upweight, *kind) for epochs, upweight, kind in itertools.product((1, 2), UPWEIGHTS, FILTERS)),
]


def nearest_setting(params: Params, scale: ThresholdScale) -> int:
    """Return the index in SETTINGS of the setting that stands for these parameters."""
    upweight = min(UPWEIGHTS, key=lambda value: abs(math.log(value / float(params["upweight"]))))
    filters = {kind[1]: kind for kind in FILTERS if kind[0] == scale}
    if scale == "error_share":
        filters[0.0] = FILTERS[0]
    threshold = min(filters, key=lambda value: abs(value - float(params["mahalanobis_threshold"])))
    return SETTINGS.index(Setting(int(params["erm_epochs"]), upweight, *filters[threshold]))


@dataclass(frozen=True)
class Table:
    """Each group's validation rows are divided into two halves, so that one can choose and the other can score."""

    correct: Ints  # [settings, seeds, points, halves, groups]
    sizes: Ints  # [halves, groups]
    rows: Floats  # [settings, seeds]: the rows that the run trained on

    @classmethod
    def read(cls, name: str) -> Self:
        with np.load(table_file(name)) as arrays:
            return cls(**arrays)

    def write(self, name: str) -> None:
        np.savez_compressed(table_file(name), **vars(self))

    @property
    def seeds(self) -> int:
        return int(self.rows.shape[1])

    def scores(self, setting: int, seed: int, evaluations_per_epoch: int) -> Scores:
        """Return the run's scores on all validation rows, at its best evaluation."""
        correct = self.correct[setting, seed, evaluated_points(evaluations_per_epoch)].sum(axis=1)
        sizes = self.sizes.sum(axis=0)
        worst, average = max(zip((correct / sizes).min(axis=1), correct.sum(axis=1) / sizes.sum(), strict=True))
        return Scores(worst_group=float(worst), average=float(average), groups={})

    def worst_groups(self, evaluations_per_epoch: int) -> Floats:
        """Return the worst-group accuracy of every run, as [settings, seeds]."""
        correct = self.correct[:, :, evaluated_points(evaluations_per_epoch)].sum(axis=3)
        return (correct / self.sizes.sum(axis=0)).min(axis=3).max(axis=2)


def evaluated_points(evaluations_per_epoch: int) -> slice:
    stride = POINTS // (2 * evaluations_per_epoch)
    return slice(stride - 1, None, stride)


def table_file(name: str) -> Path:
    return Path(__file__).with_name(f"{name}.npz")
