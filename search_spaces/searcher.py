"""Suggest the parameters of one method's trials, through Optuna's ask-and-tell interface."""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import optuna
from optuna.distributions import CategoricalDistribution
from optuna.trial import TrialState

from jttm.search_spaces.dimensions import Space, grid_size, grid_value, nearest, space_of
from jttm.search_spaces.optuna_trials import tell
from jttm.trainables.keys import first_name
from jttm.trainables.metrics.limits import Limits
from jttm.trainables.parameters import Params
from jttm.trainables.store.files import digest
from jttm.trainables.store.records import SearchPlan, Trial

# With Optuna's default of 10, TPE would choose only 2 of 12 trials.
RANDOM_TRIALS_BEFORE_TPE = 5


class Searcher:
    """Suggests one method's trials, with the sampler "tpe", "random" or "grid".

    The Optuna study is in memory and is filled from the trials passed to `suggest`, so a resumed search needs no
    saved searcher state.
    """

    def __init__(self, method: str, plan: SearchPlan, sampler: str, seed: int) -> None:
        self._method = first_name(method)
        self._first = plan["first"]
        self._space = space_of(plan)
        self._sampler = sampler
        self._seed = seed
        # TPE's draws depend on the order of the names, so a renamed method's parameters keep their first names there.
        self._names = {name: name if self._method == method else first_name(name) for name in self._space}
        self._grid = _build_grid(self._space, self._first, self._seed_for("grid")) if sampler == "grid" else []
        self._storage = optuna.storages.InMemoryStorage()
        self._study = optuna.create_study(storage=self._storage, direction="maximize")
        self._trials_in_study = 0
        self._untold: list[int] = []  # Optuna has not been told the results of these trials.

    def suggest(self, earlier: Sequence[Trial], window: int | None, limits: Limits = ()) -> Params | None:
        """Return the next trial's parameters, or None if they depend on a trial that is still running.

        `earlier` holds all of the method's trials so far, by number. Each suggestion must become the next of them.

        With a `window`, TPE suggests trial n from the results of exactly the trials 0 to n - window. The order in
        which trials finish then has no effect, and the same seed gives the same search. Without one, TPE uses all
        results so far and never waits.

        TPE treats `limits` as constraints.
        """
        number = len(earlier)
        if self._grid:
            return self._grid[number]
        distributions = self._for_optuna(self._space)
        for trial in earlier[self._trials_in_study :]:
            params = self._for_optuna(trial["params"])
            running = optuna.create_trial(state=TrialState.RUNNING, params=params, distributions=distributions)
            self._study.add_trial(running)
            self._mark_added(trial["number"])

        visible_count = number if window is None else number - window + 1  # TPE may use this many results.
        if self._sampler == "tpe" and visible_count >= RANDOM_TRIALS_BEFORE_TPE:
            needed = [earlier[index] for index in self._untold if index < visible_count]
            ended = [trial for trial in needed if trial["state"] != "running"]
            if window is not None and len(ended) < len(needed):
                return None
            for trial in ended:
                tell(self._study, self._storage, trial, limits)
                self._untold.remove(trial["number"])
            self._study.sampler = optuna.samplers.TPESampler(
                n_startup_trials=RANDOM_TRIALS_BEFORE_TPE, constant_liar=True, seed=self._seed_for(number)
            )
        else:
            self._study.sampler = optuna.samplers.RandomSampler(self._seed_for(number))

        if number == 0:
            self._study.enqueue_trial(self._for_optuna(self._first))
        sampled = self._study.ask(distributions).params
        self._mark_added(number)
        return {name: nearest(dimension, sampled[self._names[name]]) for name, dimension in self._space.items()}

    def _for_optuna(self, by_name: Mapping[str, Any]) -> dict[str, Any]:
        return {self._names[name]: value for name, value in by_name.items()}

    def _mark_added(self, number: int) -> None:
        """Record that trial `number` is now in the Optuna study, without a result."""
        self._trials_in_study = number + 1
        self._untold.append(number)

    def _seed_for(self, purpose: int | str) -> int:
        """Return the seed for a trial number or "grid". With one seed, a resumed search would repeat its start."""
        return int(digest([self._seed, self._method, purpose]), 16) % 2**32


def _build_grid(space: Space, first: Params, seed: int) -> list[Params]:
    """Return all grid cells: the one nearest to `first`, then the rest shuffled, so that a prefix is a fair sample."""
    axes = {
        name: [grid_value(dimension, index) for index in range(grid_size(dimension))]
        for name, dimension in space.items()
    }
    cells = [dict(zip(axes, values, strict=True)) for values in itertools.product(*axes.values())]
    first_cell = {name: nearest(CategoricalDistribution(axis), first.get(name, axis[0])) for name, axis in axes.items()}
    shuffled = [cells[index] for index in np.random.default_rng(seed).permutation(len(cells))]
    return [first_cell, *(cell for cell in shuffled if cell != first_cell)]
