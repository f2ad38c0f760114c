"""Turn the `search` section of a study into each method's space, first trial and number of trials.

`rules` is the result of `parameter_rules` for the study's methods.
"""

import math
from collections.abc import Mapping, Sequence

from jttm.search_spaces import race
from jttm.search_spaces.dimensions import Space, grid_size, nearest, parse_dimension, space_of, to_stored
from jttm.trainables.errors import InputError, unknown_name
from jttm.trainables.methods.base import Method, has_refit
from jttm.trainables.methods.jtt import JTT
from jttm.trainables.parameters import Rule
from jttm.trainables.spec import MAX_TRIALS, Search, StudySpec, TrainingConfig
from jttm.trainables.store.migrations import RENAMED_PARAMETERS
from jttm.trainables.store.records import SearchPlan


def plan_searches(spec: StudySpec, methods: Sequence[Method], rules: Mapping[str, Rule]) -> dict[str, SearchPlan]:
    """Return each method's plan, by its name."""
    spaces = _parse_spaces(spec.search, methods, rules)
    return {method.name: _plan_search(spec, method, spaces[method.name]) for method in methods}


def stage1_epochs(search: Search, methods: Sequence[Method], rules: Mapping[str, Rule]) -> int:
    """Return the length of stage 1: the largest `erm_epochs` of any method. If none needs stage 1, that of JTT."""
    spaces = _parse_spaces(search, methods, rules)
    used = [spaces[method.name] for method in methods if method.needs_stage1] or [_parse_space(search, JTT())]
    lengths = [to_stored(space["erm_epochs"]) for space in used]
    return max(int(max(each) if isinstance(each, list) else each["high"]) for each in lengths)


def grid_cells(plan: SearchPlan) -> int:
    cells = math.prod(map(grid_size, space_of(plan).values()))
    if cells > MAX_TRIALS:
        raise InputError(
            f"search.space makes a grid of {cells:,} cells, and the limit is {MAX_TRIALS:,}; "
            "use larger steps, or search.sampler: tpe"
        )
    return cells


def _parse_spaces(search: Search, methods: Sequence[Method], rules: Mapping[str, Rule]) -> dict[str, Space]:
    for name in search.space:
        if name in RENAMED_PARAMETERS and name not in rules:
            raise InputError(f"search.space: {name} is now called {RENAMED_PARAMETERS[name]}; write that name")
        if name not in rules:
            raise InputError(f"search.space: {unknown_name('key', name, rules)}")
    spaces = {method.name: _parse_space(search, method) for method in methods}
    # A key that no listed method has is ignored, so that one file can serve several lists. It is still validated.
    for name, written in search.space.items():
        if not any(name in space for space in spaces.values()):
            parse_dimension(written, rules[name], f"search.space.{name}")
    return spaces


def _parse_space(search: Search, method: Method) -> Space:
    """Return the method's default ranges, overridden by `search.space`, and the training settings that it lists."""
    space = {}
    for name, parameter in method._parameters_for(search.threshold_scale).items():
        if name in search.space:
            space[name] = parse_dimension(search.space[name], parameter.rule, f"search.space.{name}")
        elif parameter.default_space is None:
            raise InputError(
                f"search.threshold_scale is `{search.threshold_scale}`, so search.space.{name} needs a range of your "
                "own; a typical row's distance is the square root of the model's width"
            )
        else:
            where = f"the method {method.name}: parameters[{name!r}]"
            space[name] = parse_dimension(parameter.default_space, parameter.rule, where)
    for name, rule in TrainingConfig.rules().items():
        if name in search.space:
            space[name] = parse_dimension(search.space[name], rule, f"search.space.{name}")
    return space


def _plan_search(spec: StudySpec, method: Method, space: Space) -> SearchPlan:
    """Plan one method's search. Its first trial has the values in `space` that are closest to the defaults."""
    search = spec.search
    parameters = method._parameters_for(search.threshold_scale)
    defaults = vars(spec.training) | {name: parameter.default for name, parameter in parameters.items()}
    first = {name: nearest(space[name], defaults[name]) for name in space if defaults[name] is not None}
    plan = SearchPlan(space={name: to_stored(space[name]) for name in space}, first=first, trials=1, race=False)
    if all(dimension.single() for dimension in space.values()):
        return plan
    trials = min(grid_cells(plan), search.trials or MAX_TRIALS) if search.sampler == "grid" else search.trials
    assert trials, "only a grid may leave search.trials open"
    # The trials of a refit share their encoders, so a new seed would cost as much as the whole search.
    has_race = search.strategy == "race" and trials >= race.MIN_TRIALS and not has_refit(method)
    if has_race and trials > race.MAX_TRIALS:
        raise InputError(
            f"{method.name} has {trials:,} trials, and the limit for search.strategy: race is {race.MAX_TRIALS:,}; "
            "lower search.trials, or set search.strategy: single"
        )
    return plan | {"trials": trials, "race": has_race}
