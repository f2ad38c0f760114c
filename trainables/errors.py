"""The errors that jttm shows as one line without a traceback, and helpers that build their messages."""

import difflib
import errno
import os
from collections.abc import Iterable, Sequence

from jttm.trainables.secrets import redacted


class InputError(ValueError):
    """Bad settings, data or arguments. Credentials in URIs are removed from the message.

    `key` is the study-file key that settles the matter, if there is one. The command line names its flag.
    """

    def __init__(self, message: object, key: str | None = None) -> None:
        super().__init__(redacted(str(message)))
        self.key = key


class Damaged(InputError):
    """A file or artifact in a study folder is missing, truncated or changed."""

    def __init__(self, piece: object, cause: str | None = None) -> None:
        # Unpickling calls this with one argument, the finished message.
        message = piece if cause is None else f"{piece} is damaged ({cause}); `jttm run` rebuilds it"
        super().__init__(message)


class Unreachable(OSError):
    """The server that holds a study folder did not answer, or refused the request."""


class StudyFailed(RuntimeError):
    """A study ended without a result. Its finished runs and trials stay in the study folder."""


class Diverged(ArithmeticError):
    """A run's loss or outputs became NaN or infinite. A retry with the same settings would fail again."""


def unknown_name(kind: str, name: str, known: Iterable[str]) -> str:
    """Return the message for an unknown `name`, with the closest known name and the list of all of them."""
    choices = list(known)
    nearest = difflib.get_close_matches(name.lower(), choices, n=1, cutoff=0.5)
    hint = f"did you mean {nearest[0]!r}? " if nearest else ""
    return f"unknown {kind} {name!r}; {hint}Known: {', '.join(choices)}"


def list_names(names: Sequence[str], most: int = 6) -> str:
    """Join the first `most` names with commas and count the rest, as in "a, b and 3 more"."""
    listed = ", ".join(names[:most])
    if len(names) > most:
        return f"{listed} and {len(names) - most:,} more"
    return listed


def summarise_error(error: BaseException) -> str:
    """Return an exception's type and message as one short line, without the credentials of any URI."""
    text = redacted(" ".join(str(error).split()))
    return f"{type(error).__name__}: {text[:400]}" if text else type(error).__name__


def disk_trouble(error: BaseException) -> str | None:
    """Return a message for the user if `error` comes from a full disk or quota, and None otherwise.

    This matches the error's text, because errors from safetensors and SQLite have no errno.
    """
    phrases = (os.strerror(errno.ENOSPC), os.strerror(errno.EDQUOT), "disk is full", "StorageFull")
    if any(phrase in str(error) for phrase in phrases):
        advice = "what was finished is kept: free some space and run the study again"
        return f"the disk is full ({summarise_error(error)}); {advice}"
    return None
