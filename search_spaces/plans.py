"""Turn the `search` section of a study file into each method's space, first trial and number of trials."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

from jttm.search_spaces import race
from jttm.search_spaces.dimensions import Space, grid_size, is_fixed, largest, nearest, parse_dimension
from jttm.trainables.errors import InputError, unknown_name
from jttm.trainables.methods.base import Method, has_refit
from jttm.trainables.methods.builtin import METHODS, parameter_rules
from jttm.trainables.spec import TRAINING_RULES, ThresholdScale, TrainingConfig
from jttm.trainables.store.records import SearchPlan

DEFAULT_TRIALS = 12
MAX_TRIALS = 100_000


def parse_spaces(written: Mapping[str, object], methods: Sequence[Method], scale: ThresholdScale) -> dict[str, Space]:
    """Return each method's space, by its name. `written` is `search.space`, which overrides the default ranges."""
    rules = parameter_rules(scale, *methods)
    for name in written:
        if name not in rules:
            raise InputError(f"search.space: {unknown_name('key', name, rules)}")
    spaces = {method.name: _parse_space(written, method, scale) for method in methods}
    # A key that no listed method has is ignored, so that one file can serve several lists. It is still validated.
    for name, dimension in written.items():
        if not any(name in space for space in spaces.values()):
            parse_dimension(dimension, rules[name], f"search.space.{name}")
    return spaces


def _parse_space(written: Mapping[str, object], method: Method, scale: ThresholdScale) -> Space:
    space = {}
    for name, parameter in method._parameters_for(scale).items():
        if name in written:
            space[name] = parse_dimension(written[name], parameter.rule, f"search.space.{name}")
        elif parameter.default_space is None:
            raise InputError(
                f"search.threshold_scale is `{scale}`, so search.space.{name} needs a range of your own; "
                "a typical row's distance is the square root of the model's width"
            )
        else:
            where = f"the method {method.name}: parameters[{name!r}]"
            space[name] = parse_dimension(parameter.default_space, parameter.rule, where)
    for name, rule in TRAINING_RULES.items():
        if name in written:
            space[name] = parse_dimension(written[name], rule, f"search.space.{name}")
    return space


def stage1_epochs(written: Mapping[str, object], methods: Sequence[Method], scale: ThresholdScale) -> int:
    """Return the length of stage 1: the largest `erm_epochs` of any method. If none needs stage 1, that of JTT."""
    users = [method for method in methods if method.needs_stage1] or [METHODS["jtt"]]
    return max(int(largest(_parse_space(written, method, scale)["erm_epochs"])) for method in users)


def plan_search(
    method: Method,
    space: Space,
    scale: ThresholdScale,
    training: TrainingConfig,
    sampler: str,
    trials: int | None,
    strategy: str = "single",
) -> SearchPlan:
    """Plan one method's search. Its first trial has the values in `space` that are closest to the defaults."""
    defaults: dict[str, Any] = asdict(training)
    defaults |= {name: parameter.default for name, parameter in method._parameters_for(scale).items()}
    first = {name: nearest(space[name], defaults[name]) for name in space if defaults[name] is not None}
    if all(map(is_fixed, space.values())):
        trials = 1
    elif sampler == "grid":
        trials = min(grid_cells(space), trials or MAX_TRIALS)
    trials = trials or DEFAULT_TRIALS
    # The trials of a refit share their encoders, so a new seed would cost as much as the whole search.
    has_race = strategy == "race" and trials >= race.MIN_TRIALS and not has_refit(method)
    if has_race and trials > race.MAX_TRIALS:
        raise InputError(
            f"{method.name} has {trials:,} trials, and the limit for search.strategy: race is {race.MAX_TRIALS:,}; "
            "lower search.trials, or set search.strategy: single"
        )
    return SearchPlan(space=space, first=first, trials=trials, race=has_race)


def grid_cells(space: Space) -> int:
    cells = math.prod(map(grid_size, space.values()))
    if cells > MAX_TRIALS:
        raise InputError(
            f"search.space makes a grid of {cells:,} cells, and the limit is {MAX_TRIALS:,}; "
            "use larger steps, or search.sampler: tpe"
        )
    return cells
