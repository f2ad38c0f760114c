"""The dimensions of a search space, as Optuna's distributions. A fixed value is a list of one choice."""

import math
import random
from decimal import Decimal
from typing import Any

from optuna.distributions import CategoricalDistribution, FloatDistribution, IntDistribution

from jttm.trainables.errors import InputError, unknown_name
from jttm.trainables.parameters import Number, Params, Rule, Value
from jttm.trainables.store.records import SearchPlan

Dimension = CategoricalDistribution | FloatDistribution | IntDistribution
Space = dict[str, Dimension]

RANGE_KEYS = ("low", "high", "log", "step")


def space_of(plan: SearchPlan) -> Space:
    return {name: _from_stored(stored) for name, stored in plan["space"].items()}


def _from_stored(stored: Any) -> Dimension:
    if isinstance(stored, list):
        return CategoricalDistribution(stored)
    return (IntDistribution if isinstance(stored["low"], int) else FloatDistribution)(**stored)


def to_stored(dimension: Dimension) -> Any:
    """Return the dimension as a SearchPlan holds it."""
    if isinstance(dimension, CategoricalDistribution):
        return list(dimension.choices)
    return {key: getattr(dimension, key) for key in RANGE_KEYS}


def parse_dimension(written: object, rule: Rule, where: str) -> Dimension:
    """Validate a dimension as the study file has it. Errors name `where`."""
    if isinstance(written, dict):
        return _parse_range(written, rule, where)
    values = written if isinstance(written, list) else [written]
    if not values:
        raise InputError(f"{where} is an empty list; give at least one value")
    return CategoricalDistribution(list(dict.fromkeys(rule.check(value, where) for value in values)))


def _parse_range(written: dict[str, Any], rule: Rule, where: str) -> Dimension:
    if not isinstance(rule, Number):
        raise InputError(f"{where} takes one value or a list of choices, not a range")
    for key in written:
        if key not in RANGE_KEYS:
            raise InputError(f"{where}: {unknown_name('key', key, RANGE_KEYS)}")
    if "low" not in written or "high" not in written:
        raise InputError(f"{where} needs both `low` and `high`")
    low: Any = rule.check(written["low"], f"{where}.low")
    high: Any = rule.check(written["high"], f"{where}.high")
    log = written.get("log", False)
    step = written.get("step")
    if low > high:
        raise InputError(f"{where}: low ({low:g}) is above high ({high:g})")
    if not isinstance(log, bool):
        raise InputError(f"{where}.log must be true or false, not {log!r}")
    if log and (low <= 0 or step is not None):
        raise InputError(f"{where}: a log range needs a `low` above 0, and takes no `step`")
    if step is not None:
        step = Number(0, whole=rule.whole, includes_minimum=False).check(step, f"{where}.step")
        steps = (_exact(high) - _exact(low)) / _exact(step)
        if steps != steps.to_integral_value():
            raise InputError(f"{where}: steps of {step} from {low:g} do not end on {high:g}")
    elif rule.whole:
        step = 1
    return _from_stored([low] if low == high else {"low": low, "high": high, "log": log, "step": step})


def grid_size(dimension: Dimension) -> int:
    if isinstance(dimension, CategoricalDistribution):
        return len(dimension.choices)
    return 3 if dimension.step is None else round((dimension.high - dimension.low) / dimension.step) + 1


def grid_value(dimension: Dimension, index: int) -> Any:
    """Return the grid's value at `index`. A range without a step has three: its ends and its middle."""
    if isinstance(dimension, CategoricalDistribution):
        return dimension.choices[index]
    low, high = dimension.low, dimension.high
    if dimension.step is None:
        middle = math.sqrt(low * high) if dimension.log else float((_exact(low) + _exact(high)) / 2)
        return (low, middle, high)[index]
    return type(low)(_exact(low) + index * _exact(dimension.step))


def nearest(dimension: Dimension, wanted: Any) -> Any:
    """Return the dimension's value that is closest to `wanted`."""
    if isinstance(dimension, CategoricalDistribution):
        if isinstance(wanted, str):
            return wanted if wanted in dimension.choices else dimension.choices[0]
        return min(dimension.choices, key=lambda value: abs(value - wanted))
    inside = min(max(wanted, dimension.low), dimension.high)
    if dimension.step is None:
        return float(inside)
    return grid_value(dimension, round((inside - dimension.low) / dimension.step))


def random_settings(space: Space, count: int) -> list[Params]:
    """Return `count` settings that are spread over the space. They are the same every time."""
    generator = random.Random(0)

    def draw(dimension: Dimension) -> Any:
        if isinstance(dimension, CategoricalDistribution):
            return generator.choice(dimension.choices)
        low, high = dimension.low, dimension.high
        share = generator.random()
        return nearest(dimension, low * (high / low) ** share if dimension.log else low + (high - low) * share)

    return [{name: draw(dimension) for name, dimension in space.items()} for _ in range(count)]


def _exact(number: Value) -> Decimal:
    """Return the number as it was written, so that 0.8 + 0.05 is 0.85."""
    return Decimal(str(number))
