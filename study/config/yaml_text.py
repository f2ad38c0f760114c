"""YAML as plain data."""

from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.error import MarkedYAMLError, YAMLError

from jttm.study.io.limits import MOST_NESTING
from jttm.trainables.errors import InputError

MOST_BYTES = 2**19
MOST_VALUES = 100_000


def read_yaml(path: Path) -> Any:
    with path.open("rb") as file:
        content = file.read(MOST_BYTES + 1)
    if len(content) > MOST_BYTES:
        raise InputError(f"{path} is larger than the limit of {MOST_BYTES // 1024} KiB for a study file; is it data?")
    return parse_yaml(content, str(path))


def parse_yaml(text: str | bytes, where: str) -> Any:
    """By YAML 1.2, in which the word `no` is text and `3e-4` a number."""
    try:
        return _plain(YAML(typ="safe", pure=True).load(text), [MOST_VALUES], MOST_NESTING)
    except MarkedYAMLError as error:
        mark = error.problem_mark or error.context_mark
        line = f", line {mark.line + 1}" if mark else ""
        raise InputError(f"{where}{line}: not valid YAML: {error.problem or error.context}") from error
    except (YAMLError, ValueError, TypeError) as error:
        raise InputError(f"{where}: not valid YAML in UTF-8: {str(error).splitlines()[0]}") from error
    except RecursionError as error:
        raise InputError(f"{where} is nested too deeply (over {MOST_NESTING} levels), or refers to itself") from error


def _plain(value: Any, budget: list[int], levels: int) -> Any:
    """A copy without aliases, which an override would change in several places, and with keys and dates as text."""
    if levels < 0:
        raise RecursionError
    budget[0] -= 1
    if budget[0] < 0:
        raise ValueError(f"more than {MOST_VALUES:,} values")
    if isinstance(value, dict):
        return {str(key): _plain(item, budget, levels - 1) for key, item in value.items()}
    if isinstance(value, list):
        return [_plain(item, budget, levels - 1) for item in value]
    return value if value is None or isinstance(value, str | int | float) else str(value)
