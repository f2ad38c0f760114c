"""The bounds that `jttm evaluate --require` sets on a model's metrics."""

import re
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from jttm.analysis.evaluation import ModelOutputs, RequirementResult
from jttm.trainables.data.split import Split
from jttm.trainables.errors import InputError
from jttm.trainables.metrics.named import SplitMetrics

NEED_PROBABILITIES = ("auc", "calibration_error")

_FORM = re.compile(
    r"\s*(?P<metric>\S.*?)\s*(?P<sign>[<>]=)\s*(?P<number>-?(\d+\.?\d*|\.\d+)(e-?\d+)?)\s*(?P<unit>%?)\s*"
)


class Requirement(NamedTuple):
    text: str
    metric: str
    bound: float
    is_upper: bool

    @classmethod
    def parse(cls, text: str) -> Self:
        match = _FORM.fullmatch(text)
        if not match:
            raise InputError(
                f"--require takes METRIC>=NUMBER or METRIC<=NUMBER in quotes, as in 'worst_group>=0.7', not {text!r}"
            )
        bound = float(match["number"]) / (100 if match["unit"] else 1)
        return cls(text.strip(), match["metric"], bound, match["sign"] == "<=")


def check_requirements(
    requirements: Sequence[Requirement], names: Sequence[str], split: Split, outputs: ModelOutputs
) -> list[RequirementResult]:
    """Return whether each requirement holds. One whose metric is undefined on these rows does not."""
    results = []
    for text, metric, bound, is_upper in requirements:
        value = _value(metric, names, split, outputs)
        if _base_name(metric) != "confusion" and not 0 <= bound <= 1:
            raise InputError(f"--require {text!r}: {metric} is a fraction, so write the bound as in 0.7 or 70%")
        passed = value is not None and round(value - bound if is_upper else bound - value, 12) <= 0
        results.append(RequirementResult(requirement=text, metric=metric, value=value, passed=passed))
    return results


def _value(metric: str, names: Sequence[str], split: Split, outputs: ModelOutputs) -> float | None:
    predicted, probabilities = outputs
    base = _base_name(metric)
    # `SplitMetrics` takes the most probable class as the decision, which a calibrated model's need not be.
    decided = np.eye(len(names))[predicted]
    if probabilities is not None:
        decided *= np.maximum(probabilities, np.finfo(float).tiny)
    try:
        scored = probabilities if base == "auc" and probabilities is not None else decided
        value = SplitMetrics(names, split, {}).value(metric, scored)
    except InputError as error:
        if metric in split.groups.names:
            rows = split.groups.mask[:, split.groups.names.index(metric)]
            return float((predicted == split.labels)[rows].mean()) if rows.any() else None
        raise InputError(f"--require: {error}") from error
    return None if probabilities is None and base in NEED_PROBABILITIES else value


def _base_name(metric: str) -> str:
    return metric.partition(" in ")[0].partition("/")[0]
