"""Parse YAML into plain dicts, lists and scalars, within limits on its size."""

import itertools
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.error import MarkedYAMLError, YAMLError

from jttm.study.io.limits import MAX_NESTING
from jttm.trainables.errors import InputError

MAX_BYTES = 2**19
MAX_VALUES = 100_000


def read_yaml(path: Path) -> Any:
    """Read and parse a study file. Raise InputError if it is too large or not valid YAML."""
    with path.open("rb") as file:
        content = file.read(MAX_BYTES + 1)
    if len(content) > MAX_BYTES:
        raise InputError(
            f"{path} is larger than the limit of {MAX_BYTES // 1024} KiB for a study file; "
            "if it is a data file, give it to `jttm init`"
        )
    return parse_yaml(content, str(path))


def parse_yaml(text: str | bytes, where: str) -> Any:
    """Parse YAML 1.2, in which `no` is text and `3e-4` is a number. `where` names the text in error messages."""
    try:
        document = YAML(typ="safe", pure=True).load(text)
        return _plain_copy(document, itertools.count(1), MAX_NESTING)
    except MarkedYAMLError as error:
        mark = error.problem_mark or error.context_mark
        line = f", line {mark.line + 1}" if mark else ""
        has_no_break_space = "\xa0".encode() in (text if isinstance(text, bytes) else text.encode(errors="replace"))
        hint = "; replace its no-break spaces, as in text copied from a web page, with spaces" * has_no_break_space
        raise InputError(f"{where}{line}: not valid YAML: {error.problem or error.context}{hint}") from error
    except (YAMLError, ValueError, TypeError) as error:
        raise InputError(f"{where}: not valid YAML in UTF-8: {str(error).splitlines()[0]}") from error
    except RecursionError as error:
        raise InputError(f"{where} is nested too deeply (over {MAX_NESTING} levels), or refers to itself") from error


def _plain_copy(value: Any, counter: Iterator[int], levels_left: int) -> Any:
    """Return a copy with keys and dates as text. Aliases are expanded, so that an override changes only one place.

    `counter` counts the values of the whole document, since a few aliases can expand to billions.
    """
    if levels_left < 0:
        raise RecursionError
    if next(counter) > MAX_VALUES:
        raise ValueError(f"more than {MAX_VALUES:,} values")
    if isinstance(value, dict):
        return {str(key): _plain_copy(item, counter, levels_left - 1) for key, item in value.items()}
    if isinstance(value, list):
        return [_plain_copy(item, counter, levels_left - 1) for item in value]
    return value if value is None or isinstance(value, str | int | float) else str(value)
