"""Which values a parameter may take. One rule serves the study file, the search space and a user's own Tuner."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Real

from jttm.trainables.errors import InputError, unknown_name

Value = int | float | str
Params = dict[str, Value]

LARGEST = 1e300  # keeps out NaN, infinity, and integers that no float can hold


@dataclass(frozen=True)
class Number:
    least: float
    most: float = math.inf
    whole: bool = False
    least_allowed: bool = True

    def check(self, value: object, where: str) -> Value:
        if isinstance(value, Real) and not isinstance(value, bool) and value < LARGEST and not value < -LARGEST:
            number = float(value)
            large_enough = number >= self.least if self.least_allowed else number > self.least
            if large_enough and number <= self.most:
                if not self.whole:
                    return number
                if number.is_integer():
                    return int(number)
        lower = f"of at least {self.least:g}" if self.least_allowed else f"above {self.least:g}"
        upper = f" and at most {self.most:g}" if math.isfinite(self.most) else ""
        raise InputError(f"{where} must be a {'whole ' if self.whole else ''}number {lower}{upper}, not {value!r}")


@dataclass(frozen=True)
class OneOf:
    choices: tuple[str, ...]

    def check(self, value: object, where: str) -> Value:
        if isinstance(value, str) and value in self.choices:
            return value
        raise InputError(f"{where} must be one of {', '.join(self.choices)}, not {value!r}")


Rule = Number | OneOf
POSITIVE = Number(0, least_allowed=False)


def check_values(values: Mapping[str, object], rules: Mapping[str, Rule], where: str) -> Params:
    """The values in their rules' types, so that 4 and 4.0 name one training."""
    for name in values:
        if name not in rules:
            raise InputError(f"{where}: {unknown_name('key', name, rules)}")
    return {name: rules[name].check(value, f"{where}.{name}") for name, value in values.items()}
