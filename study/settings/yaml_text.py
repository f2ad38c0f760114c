"""YAML as plain data."""

from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.error import MarkedYAMLError, YAMLError

from jttm.trainables.errors import InputError

MOST_VALUES = 100_000


def parse_yaml(text: str | bytes, where: str) -> Any:
    """By YAML 1.2, in which the word `no` is text and `3e-4` a number."""
    try:
        return _plain(YAML(typ="safe", pure=True).load(text), [MOST_VALUES])
    except MarkedYAMLError as error:
        mark = error.problem_mark or error.context_mark
        line = f", line {mark.line + 1}" if mark else ""
        raise InputError(f"{where}{line}: not valid YAML: {error.problem or error.context}") from error
    except (YAMLError, ValueError, TypeError) as error:
        raise InputError(f"{where}: not valid YAML in UTF-8: {str(error).splitlines()[0]}") from error
    except RecursionError as error:
        raise InputError(f"{where} is nested too deeply, or refers to itself") from error


def _plain(value: Any, budget: list[int]) -> Any:
    """A copy without aliases, which an override would change in several places, and with keys and dates as text."""
    budget[0] -= 1
    if budget[0] < 0:
        raise ValueError(f"more than {MOST_VALUES:,} values")
    if isinstance(value, dict):
        return {str(key): _plain(item, budget) for key, item in value.items()}
    if isinstance(value, list):
        return [_plain(item, budget) for item in value]
    return value if value is None or isinstance(value, str | int | float) else str(value)
