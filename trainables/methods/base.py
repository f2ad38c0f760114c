"""The Method class, and the objects that its hooks receive."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from jttm.trainables.data.split import Flags, Floats, Ints, Split
from jttm.trainables.data.stage1_rows import Stage1Rows
from jttm.trainables.methods.last_layer import Embedded, LastLayer
from jttm.trainables.parameters import Parameter, Params
from jttm.trainables.spec import ThresholdScale
from jttm.trainables.store.files import digest

if TYPE_CHECKING:  # The driver uses methods without importing torch.
    from torch import Tensor


@dataclass(frozen=True)
class MethodContext:
    """What `sample_weights` may read. Each array has one entry for each training row."""

    labels: Ints
    stage1: Callable[[int], Stage1Rows]  # It returns the stage-1 model's outputs after that epoch.
    threshold_scale: ThresholdScale
    seed: int
    group_mask: Flags | None = None  # [rows, groups that have rows]; None unless the method needs_training_groups

    def rng(self, purpose: str = "") -> np.random.Generator:
        """Return a new generator that depends only on the run's seed and on `purpose`."""
        return seeded_rng(self.seed, purpose)


@dataclass(frozen=True)
class SampleWeights:
    """Sample weights, with the rows that the report counts as stage-1 errors and as outliers."""

    weights: Floats  # Each row appears this many times in an epoch.
    errors: Flags | None = None
    outliers: Flags | None = None  # These errors are not upweighted.


class LossBatch(NamedTuple):
    """What `loss` receives for a batch of B rows. All tensors are on the training device."""

    logits: "Tensor"  # [B, classes], float32
    labels: "Tensor"  # [B]
    losses: "Tensor"  # [B], each row's cross-entropy
    rows: "Tensor"  # [B], each row's index in the training split
    group_mask: "Tensor"  # [B, groups] of 0.0 and 1.0; it has no columns unless the method needs_training_groups
    group_state: "Tensor"  # [groups], zeros at the first step; change it in place, and checkpoints save it


class CustomLoss(NamedTuple):
    """A method's loss with its parameters filled in, as the trainer takes it."""

    compute: Callable[[LossBatch], "Tensor"]
    group_mask: Flags  # [training rows, groups]
    is_capturable: bool = False  # A CUDA graph repeats a function's kernels, and none of its Python code.


@dataclass(frozen=True)
class SplitData:
    """One split, with the attributes that docs/custom-methods.md promises."""

    labels: Ints
    groups: list[str]
    group_mask: Flags  # [rows, groups]

    def __len__(self) -> int:
        return len(self.labels)


@dataclass(frozen=True)
class StudyData:
    """What `check_data` receives."""

    label_names: list[str]
    train: SplitData
    validation: SplitData
    embedding_width: int

    @classmethod
    def of(cls, labels: list[str], train: Split, validation: Split, width: int) -> Self:
        views = [SplitData(split.labels, split.groups.names, split.groups.mask) for split in (train, validation)]
        return cls(list(labels), views[0], views[1], width)


class Method:
    """A way to train a classifier: its parameters, their default ranges, and what it changes in training.

    Subclass it, set `name`, and override one or more of `sample_weights`, `loss` and `refit_last_layer`. Then list the
    class in the study file as `methods: [erm, my_module:MyMethod]`. One instance serves many runs, so keep no state
    in it. docs/custom-methods.md is the manual.

    Attributes:
        name: The name in reports and folders: letters, digits, `-`, `_` and `.`.
        version: Raise it when the method's training changes, so that old results are not taken for new ones.
        parameters: The parameters to search, as `jttm.Int`, `jttm.Float` or `jttm.Choice`.
        needs_stage1: Train an ordinary model first, for `context.stage1(epoch)`. The method must then have the
            parameter `erm_epochs`.
        needs_training_groups: Provide `context.group_mask` and `batch.group_mask`.
        refit_parameters: The parameters that only `refit_last_layer` reads. Trials that differ in these alone
            share one trained encoder.
        validation_folds: With 2 or more, `refit_last_layer` fits on validation rows, and the validation score is
            cross-fitted over that many folds. With 0, it fits on the training rows whose sample weight is 0.
        refits_best_epoch: Refit the epoch that is best on validation, not the last one. With sample weights of 1,
            the method then shares ERM's run.

    Example:
        >>> class MyMethod(jttm.Method):
        ...     name = "my-method"
        ...     needs_stage1 = True
        ...     parameters = {
        ...         "erm_epochs": jttm.Int(low=1, high=2, default=2),
        ...         "boost": jttm.Float(low=1.5, high=8, log=True, default=4),
        ...     }
        ...
        ...     def sample_weights(self, params, context):
        ...         wrong = context.stage1(params["erm_epochs"]).predicted != context.labels
        ...         return np.where(wrong, params["boost"], 1.0)
    """

    name: str
    version: int = 1
    parameters: Mapping[str, Parameter] = {}
    needs_stage1: bool = False
    needs_training_groups: bool = False
    refit_parameters: tuple[str, ...] = ()
    validation_folds: int = 0
    refits_best_epoch: bool = False

    def sample_weights(self, params: Params, context: MethodContext) -> ArrayLike | SampleWeights:
        """Return how many times each training row appears in an epoch. A fraction is a seeded draw.

        The same arguments must give the same weights. For random numbers, use `context.rng()`.
        """
        return np.ones(len(context.labels))

    def loss(self, params: Params, batch: LossBatch) -> "Tensor":
        """Return the batch's loss as a scalar tensor. The default is the mean cross-entropy."""
        return batch.losses.mean()

    def refit_last_layer(
        self, params: Params, rows: Embedded, layer: LastLayer, rng: np.random.Generator
    ) -> tuple[ArrayLike, ArrayLike]:
        """Return a new last layer as `(weight, bias)`, in the shapes of `layer.weight` and `layer.bias`.

        It is called after training, with the `embeddings`, `labels` and `group_mask` of the `rows` to fit on.
        """
        return layer

    def check_data(self, data: StudyData) -> Iterable[str] | None:
        """Before any training, return or yield warnings. Raise `jttm.InputError` if the method cannot use the data."""
        return None

    # The hooks below are for the built-in methods, and are not public.

    # Whether its refit reads logits in place of embeddings. A frozen study then adds those of the training rows.
    _fits_on_logits = False

    def _parameters_for(self, scale: ThresholdScale) -> Mapping[str, Parameter]:
        """Return the parameters under this `search.threshold_scale`."""
        return self.parameters

    def _epoch_multiplier(self, params: Params) -> int:
        """Return the factor by which the method's runs are longer than `training.epochs`."""
        return 1


class BatchedRefit(Method):
    """A built-in method that fits the layers of all folds in one call, on the trial's device."""

    def refit_last_layer(self, params: Params, rows: Embedded, layer: LastLayer, rng: np.random.Generator) -> LastLayer:
        return self._fit_parts(params, rows, [np.ones(len(rows.labels), bool)], len(layer.bias), rng, "cpu")[0]

    def _fit_parts(
        self, params: Params, rows: Embedded, parts: list[Flags], classes: int, rng: np.random.Generator, device: str
    ) -> list[LastLayer]:
        """Return a layer for each mask in `parts`, fitted on those rows alone."""
        raise NotImplementedError


def is_built_in(method: Method) -> bool:
    """Return whether the method is one of jttm's. A user's subclass of one is not."""
    return type(method).__module__.startswith(f"{__package__}.")


def has_custom_loss(method: Method) -> bool:
    return type(method).loss is not Method.loss


def has_refit(method: Method) -> bool:
    return type(method).refit_last_layer is not Method.refit_last_layer


def seeded_rng(seed: int, purpose: str) -> np.random.Generator:
    """Return a generator that is independent of the training loop's, and of every other purpose's."""
    return np.random.default_rng(int(digest([seed, purpose]), 16))
