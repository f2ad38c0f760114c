"""Hyperparameter studies of JTT-m. The names here are the public interface; the subpackages are internal."""

import sys
from typing import TYPE_CHECKING, Any

if sys.platform == "win32":  # An ImportError would give the command a traceback.
    sys.exit("jttm needs Linux or macOS; on Windows, install and run it inside WSL")

from jttm.study.api import (
    audit,
    check,
    compare,
    demo,
    discover,
    evaluate,
    export,
    init,
    predict,
    predictions,
    repair,
    report,
    run,
    status,
    trainable,
    ui,
)
from jttm.trainables.errors import InputError, StudyFailed
from jttm.trainables.parameters import Choice, Float, Int

__all__ = [
    "Choice",
    "Float",
    "InputError",
    "Int",
    "Method",
    "StudyFailed",
    "audit",
    "check",
    "compare",
    "demo",
    "discover",
    "evaluate",
    "export",
    "init",
    "predict",
    "predictions",
    "repair",
    "report",
    "run",
    "status",
    "trainable",
    "ui",
]

if TYPE_CHECKING:
    from jttm.trainables.methods.base import Method
else:

    def __getattr__(name: str) -> Any:
        """Import Method on first use. It needs NumPy and SciPy, which would slow down `import jttm`."""
        if name != "Method":
            raise AttributeError(f"module 'jttm' has no attribute {name!r}")
        from jttm.trainables.methods.base import Method

        return Method
