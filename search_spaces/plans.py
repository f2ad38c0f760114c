"""From the `search` section of a study file to each method's space, first trial and number of trials."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

from jttm.search_spaces.defaults import defaults
from jttm.search_spaces.dimensions import Space, grid_size, is_fixed, nearest, parse_dimension
from jttm.trainables.config.study_config import TRAINING_RULES, ThresholdScale, TrainingConfig
from jttm.trainables.errors import InputError, unknown_name
from jttm.trainables.methods import METHODS, all_rules
from jttm.trainables.store.records import SearchPlan

DEFAULT_TRIALS = 12
MOST_TRIALS = 100_000


def parse_space(written: Mapping[str, object], methods: Sequence[str], scale: ThresholdScale) -> Space:
    """The user's dimensions over the default ones."""
    rules = all_rules(scale)
    for name in written:
        if name not in rules:
            raise InputError(f"search.space: {unknown_name('key', name, rules)}")
    merged = {name: default.range for name, default in defaults(scale).items()} | dict(written)
    if any(name not in merged for method in methods for name in METHODS[method].rules(scale)):
        raise InputError(
            "search.threshold_scale is `distance`, so search.space.mahalanobis_threshold needs a range of your own; "
            "a typical row's distance is the square root of the model's width"
        )
    return {name: parse_dimension(value, rules[name], f"search.space.{name}") for name, value in merged.items()}


def plan_search(
    method: str, space: Space, scale: ThresholdScale, training: TrainingConfig, sampler: str, trials: int | None
) -> SearchPlan:
    own = {name: space[name] for name in [*METHODS[method].rules(scale), *TRAINING_RULES] if name in space}
    wanted: dict[str, Any] = asdict(training) | {name: default.first for name, default in defaults(scale).items()}
    first = {name: nearest(dimension, wanted[name]) for name, dimension in own.items() if name in wanted}
    if all(map(is_fixed, own.values())):
        trials = 1
    elif sampler == "grid":
        trials = min(grid_cells(own), trials or MOST_TRIALS)
    return SearchPlan(space=own, first=first, trials=trials or DEFAULT_TRIALS)


def grid_cells(space: Space) -> int:
    cells = math.prod(map(grid_size, space.values()))
    if cells > MOST_TRIALS:
        raise InputError(f"search.space makes a grid of {cells:,} cells, and the limit is {MOST_TRIALS:,}")
    return cells
