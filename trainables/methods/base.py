"""What a method is: its parameters, how often stage 2 sees each row, and what becomes of the last layer."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from jttm.trainables.config.parameters import Params, Rule
from jttm.trainables.config.study_config import ThresholdScale, digest
from jttm.trainables.data.split import Flags, Floats, Ints
from jttm.trainables.data.stage1_rows import Stage1Rows
from jttm.trainables.methods.last_layer import Embedded, LastLayer


@dataclass(frozen=True)
class MethodContext:
    """What a method may look at."""

    labels: Ints
    stage1: Callable[[int], Stage1Rows]  # by epoch
    threshold_scale: ThresholdScale
    seed: int
    group_mask: Flags | None = None  # of the training groups that have rows, for a method that declares it reads them


class GroupLoss(Protocol):
    """A batch's loss from its rows' losses. The arguments are torch's tensors, which a method does not import."""

    @property
    def group_mask(self) -> Flags: ...

    def identity(self) -> dict[str, Any]:
        """What tells its trainings from others."""

    def __call__(self, losses: Any, members: Any, state: Any) -> Any:
        """`members` is [rows, groups]. `state` holds a number for each group, from 0, to be changed in place."""


@dataclass(frozen=True)
class SampleWeights:
    weights: Floats  # how many times each row appears in an epoch
    errors: Flags | None = None
    outliers: Flags | None = None  # the errors that are not upweighted
    group_loss: GroupLoss | None = None  # in place of the rows' mean loss
    times_the_epochs: int = 1


@dataclass(frozen=True)
class Refit:
    """A new last layer for the trained model, which is its frozen encoder."""

    rules: Mapping[str, Rule]  # of the parameters that the encoder does not depend on
    fit: Callable[[Params, Embedded, LastLayer, np.random.Generator], LastLayer]  # given the encoder's own layer
    # With folds it is fitted on validation, and cross-fitted for its score; without, on the training rows of weight 0.
    validation_folds: int = 0
    # The epoch that is best on validation is the best for the old layer, but it lets ERM's training serve as it is.
    on_chosen_epoch: bool = False


@dataclass(frozen=True)
class Method:
    name: str
    rules: Callable[[ThresholdScale], dict[str, Rule]]
    weigh: Callable[[Params, MethodContext], SampleWeights]
    needs_stage1: bool
    reads_training_groups: bool = False
    refit: Refit | None = None

    @property
    def validation_folds(self) -> int:
        return self.refit.validation_folds if self.refit else 0

    def group_labels(self) -> dict[str, str]:
        """By split, whether its groups shape the weights (`fit`) or only choose among trainings (`select`)."""
        training = {"train": "fit"} if self.reads_training_groups else {}
        return training | {"validation": "fit" if self.validation_folds else "select"}


def random_stream(seed: int, purpose: str) -> np.random.Generator:
    """Independent of the training's own draws, and of every other purpose's."""
    return np.random.default_rng(int(digest([seed, purpose]), 16))
