"""Hyperparameter studies of JTT-m. The names here are the public interface; the subpackages are internal."""

from jttm.study.api import (
    audit,
    check,
    compare,
    demo,
    export,
    init,
    predict,
    predictions,
    report,
    run,
    status,
    trainable,
    ui,
)
from jttm.trainables.errors import InputError, StudyFailed

__all__ = [
    "InputError",
    "StudyFailed",
    "audit",
    "check",
    "compare",
    "demo",
    "export",
    "init",
    "predict",
    "predictions",
    "report",
    "run",
    "status",
    "trainable",
    "ui",
]
