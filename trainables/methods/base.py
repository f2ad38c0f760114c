"""What a method is: its parameters, and how often stage 2 sees each row."""

from collections.abc import Callable
from dataclasses import dataclass

from jttm.trainables.corpus import Flags, Floats, Ints
from jttm.trainables.outliers import Stage1Rows
from jttm.trainables.parameters import Params, Rule
from jttm.trainables.recipe import ThresholdScale


@dataclass(frozen=True)
class Evidence:
    """What a method may look at. The training rows' groups are not part of it."""

    labels: Ints
    stage1: Callable[[int], Stage1Rows]  # by epoch
    threshold_scale: ThresholdScale


@dataclass(frozen=True)
class Weighting:
    weights: Floats  # how many times each row appears in an epoch
    errors: Flags | None = None
    outliers: Flags | None = None  # the errors that are not upweighted


@dataclass(frozen=True)
class Method:
    name: str
    rules: Callable[[ThresholdScale], dict[str, Rule]]
    weigh: Callable[[Params, Evidence], Weighting]
    needs_stage1: bool
