"""The errors that jttm explains to its user, without a traceback."""

import difflib
import errno
import os
from collections.abc import Iterable, Sequence

from jttm.trainables.secrets import redacted


class InputError(ValueError):
    """Bad settings, data or arguments. The message names the cause."""

    def __init__(self, message: object) -> None:
        super().__init__(redacted(str(message)))


class Damaged(InputError):
    """A piece of a study folder is not as it was written."""

    def __init__(self, piece: object, cause: str | None = None) -> None:
        # Unpickling passes the whole message alone.
        super().__init__(piece if cause is None else f"{piece} is damaged ({cause}); `jttm run` rebuilds it")


class Unreachable(OSError):
    """A store's server did not answer, or refused."""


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


def some(names: Sequence[str], most: int = 6) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if len(names) > most else "")


def brief(error: BaseException) -> str:
    """Another library's error as one line."""
    text = redacted(" ".join(str(error).split()))
    return f"{type(error).__name__}: {text[:400]}" if text else type(error).__name__


def disk_trouble(error: BaseException) -> str | None:
    """What to tell the user if the cause is a full disk. By its words, since safetensors and SQLite keep no errno."""
    signs = (os.strerror(errno.ENOSPC), os.strerror(errno.EDQUOT), "disk is full", "StorageFull")
    if any(sign in str(error) for sign in signs):
        return f"the disk is full ({brief(error)}); what was finished is kept: free some space and run the study again"
    return None
