"""The default range of each method parameter, and its value in the first trial."""

from typing import NamedTuple

from jttm.trainables.config.study_config import ThresholdScale


class Default(NamedTuple):
    range: dict[str, float]
    first: float


_ON_ANY_SCALE = {
    "erm_epochs": Default({"low": 1, "high": 2}, first=2),
    "upweight": Default({"low": 1.5, "high": 8, "log": True}, first=4),
    "plus_length": Default({"low": 1, "high": 2}, first=2),
    "plus_penalty": Default({"low": 0.01, "high": 0.5, "log": True}, first=0.1),
    "dro_step": Default({"low": 0.001, "high": 0.1, "log": True}, first=0.01),
    "dfr_c": Default({"low": 0.01, "high": 30, "log": True}, first=3),
    "afr_gamma": Default({"low": 0.1, "high": 12, "log": True}, first=1),
    "afr_penalty": Default({"low": 0.0001, "high": 0.3, "log": True}, first=0.01),
}

# A raw distance has none: its size depends on the model's width.
_THRESHOLDS = {
    "quantile": Default({"low": 0.8, "high": 1.0}, first=0.95),
    "paper": Default({"low": 3, "high": 8}, first=5),
}


def defaults(scale: ThresholdScale) -> dict[str, Default]:
    return _ON_ANY_SCALE | ({"mahalanobis_threshold": _THRESHOLDS[scale]} if scale in _THRESHOLDS else {})
