"""Searchable parameters, and the rules that validate their values.

The same rule validates a value in the study file, in the search space and in the config of a user's own Tuner.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any

from jttm.trainables.errors import InputError, unknown_name

Value = int | float | str
Params = dict[str, Value]

MAX_MAGNITUDE = 1e300  # rejects NaN, infinity, and integers that no float can hold


@dataclass(frozen=True)
class Number:
    """A rule that accepts numbers from `minimum` to `maximum`."""

    minimum: float = -math.inf
    maximum: float = math.inf
    whole: bool = False
    includes_minimum: bool = True
    includes_maximum: bool = True

    def check(self, value: object, where: str) -> Value:
        """Return the value as an int or a float. Raise InputError, naming `where`, if the rule rejects it."""
        try:
            return self._convert(value)
        except ValueError as error:
            raise InputError(f"{where} {error}, not {value!r}") from None

    def __get_pydantic_core_schema__(self, annotated: Any, schema_of: Any) -> Any:
        """Make pydantic apply the rule to a field that is annotated with it."""
        return {"type": "function-plain", "function": {"type": "no-info", "function": self._convert}}

    def _convert(self, value: object) -> Value:
        if not self._accepts(value):
            raise ValueError(f"must be {self._describe()}")
        assert isinstance(value, Real)
        return int(float(value)) if self.whole else float(value)

    def _accepts(self, value: Any) -> bool:
        is_number = isinstance(value, Real) and not isinstance(value, bool)
        if not is_number or not abs(value) < MAX_MAGNITUDE:
            return False
        number = float(value)
        is_large_enough = number >= self.minimum if self.includes_minimum else number > self.minimum
        is_small_enough = number <= self.maximum if self.includes_maximum else number < self.maximum
        return is_large_enough and is_small_enough and (number.is_integer() or not self.whole)

    def _describe(self) -> str:
        limits = []
        if math.isfinite(self.minimum):
            limits.append(f"of at least {self.minimum:g}" if self.includes_minimum else f"above {self.minimum:g}")
        if math.isfinite(self.maximum):
            relation = "at most" if self.includes_maximum else "less than"
            limits.append(f"{'and' if limits else 'of'} {relation} {self.maximum:.12g}")
        return " ".join(["a whole number" if self.whole else "a number", *limits])


@dataclass(frozen=True)
class OneOf:
    """A rule that accepts the listed strings."""

    choices: tuple[str, ...]

    def check(self, value: object, where: str) -> Value:
        """Return the value. Raise InputError, naming `where`, if it is not one of the choices."""
        if isinstance(value, str) and value in self.choices:
            return value
        raise InputError(f"{where} must be one of {', '.join(self.choices)}, not {value!r}")


Rule = Number | OneOf
POSITIVE = Number(0, includes_minimum=False)


def check_values(values: Mapping[str, object], rules: Mapping[str, Rule], where: str) -> Params:
    """Validate the values and convert each to its rule's type, so that 4 and 4.0 give the same run key."""
    for name in values:
        if name not in rules:
            raise InputError(f"{where}: {unknown_name('key', name, rules)}")
    return {name: rules[name].check(value, f"{where}.{name}") for name, value in values.items()}


@dataclass(frozen=True)
class Parameter:
    """A parameter of a method. Methods declare one with Int, Float or Choice."""

    rule: Rule  # the values that a study file may give
    default_space: dict[str, Any] | list[Value] | None  # as written in `search.space`; None if the user must give one
    default: Value | None  # the value in the first trial


class Float(Parameter):
    """A real-valued parameter of a Method.

    Args:
        low: The lower end of the range that is searched, unless the study file's `search.space` gives another.
        high: The upper end of that range.
        default: The value in the first trial.
        log: Sample on a logarithmic scale.
        minimum: The smallest value that a study file may ask for.
        maximum: The largest value that a study file may ask for.

    Example:
        >>> parameters = {"boost": jttm.Float(low=1.5, high=8, log=True, default=4)}
    """

    _is_whole = False

    def __init__(
        self,
        low: float,
        high: float,
        *,
        default: float,
        log: bool = False,
        minimum: float = -math.inf,
        maximum: float = math.inf,
    ) -> None:
        super().__init__(Number(minimum, maximum, self._is_whole), {"low": low, "high": high, "log": log}, default)


class Int(Float):
    """A whole-number parameter of a Method. It takes the same arguments as Float.

    Example:
        >>> parameters = {"erm_epochs": jttm.Int(low=1, high=2, default=2)}
    """

    _is_whole = True


class Choice(Parameter):
    """A parameter of a Method whose value is one of several strings.

    Args:
        choices: The strings. All are searched, unless the study file's `search.space` lists fewer.
        default: The value in the first trial.

    Example:
        >>> parameters = {"rows": jttm.Choice(["errors", "uncertain"], default="errors")}
    """

    def __init__(self, choices: Sequence[str], *, default: str) -> None:
        if isinstance(choices, str) or not all(isinstance(choice, str) for choice in choices):
            raise TypeError(
                f"jttm.Choice takes a list of strings, not {choices!r}; for numbers, use jttm.Int or jttm.Float"
            )
        super().__init__(OneOf(tuple(choices)), list(choices), default)
