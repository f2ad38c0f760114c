"""The errors that jttm explains to its user, without a traceback."""

import difflib
from collections.abc import Iterable


class InputError(ValueError):
    """Bad settings, data or arguments. The message names the cause."""


class StudyFailed(RuntimeError):
    """A study could not give a result. What it finished stays in its folder."""


class Diverged(ArithmeticError):
    """A training's loss or outputs stopped being finite. The same training would do so again."""


def unknown_name(kind: str, name: str, known: Iterable[str]) -> str:
    """Say that `name` is not known, with the nearest name that is."""
    choices = list(known)
    nearest = difflib.get_close_matches(name.lower(), choices, n=1, cutoff=0.5)
    hint = f"did you mean {nearest[0]!r}? " if nearest else ""
    return f"unknown {kind} {name!r}; {hint}Known: {', '.join(choices)}"


def brief(error: BaseException) -> str:
    """Another library's error as one line."""
    text = " ".join(str(error).split())
    return f"{type(error).__name__}: {text[:400]}" if text else type(error).__name__
