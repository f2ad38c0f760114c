"""The default range of each method parameter, and its value in the first trial."""

from typing import NamedTuple

from jttm.trainables.recipe import ThresholdScale


class Default(NamedTuple):
    range: dict[str, float]
    first: float


_TWO_STAGE = {
    "erm_epochs": Default({"low": 1, "high": 2}, first=2),
    "upweight": Default({"low": 1.5, "high": 8, "log": True}, first=4),
}

# A raw distance has none: its size depends on the model's width.
_THRESHOLDS = {
    "quantile": Default({"low": 0.8, "high": 1.0}, first=0.95),
    "paper": Default({"low": 3, "high": 8}, first=5),
}


def defaults(scale: ThresholdScale) -> dict[str, Default]:
    return _TWO_STAGE | ({"mahalanobis_threshold": _THRESHOLDS[scale]} if scale in _THRESHOLDS else {})
