"""Hyperparameter studies of JTT-m. The names here are the public interface; the subpackages are internal."""

from jttm.study.api import check, compare, demo, export, init, predict, predictions, report, run, status, trainable, ui
from jttm.trainables.errors import InputError, StudyFailed

__all__ = [
    "InputError",
    "StudyFailed",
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
