"""One method's proposals, through Optuna's ask and tell."""

import itertools
from collections.abc import Sequence

import numpy as np
import optuna
from optuna.trial import TrialState

from jttm.search_spaces.dimensions import Space, distribution, grid_size, grid_value, nearest
from jttm.search_spaces.optuna_trials import tell
from jttm.trainables.config.parameters import Params
from jttm.trainables.config.study_config import digest
from jttm.trainables.store.records import SearchPlan, Trial

# Optuna's ten would leave TPE two trials of the default twelve.
RANDOM_TRIALS_BEFORE_TPE = 5


class Searcher:
    """Keeps its Optuna study in memory and fills it from the stored trials, so it holds nothing worth saving.

    With a `window`, TPE proposes trial n from the results of trials 0 to n - window, and no later ones. Which
    trials happened to finish first then has no say, and the same seed gives the same search.
    """

    def __init__(self, method: str, plan: SearchPlan, sampler: str, seed: int) -> None:
        self._plan, self._sampler = plan, sampler
        self._seed = [seed, method]
        self._distributions = {name: distribution(dimension) for name, dimension in plan["space"].items()}
        self._grid = _grid(plan["space"], plan["first"], self._seed_for("grid")) if sampler == "grid" else []
        self._storage = optuna.storages.InMemoryStorage()
        self._study = optuna.create_study(storage=self._storage, direction="maximize")
        self._known = 0
        self._untold: list[int] = []

    def suggest(self, earlier: Sequence[Trial], window: int | None, floor: float | None = None) -> Params | None:
        """The next trial's parameters, or None while they wait for a result. Ask once for each trial.

        TPE steers away from trials whose average accuracy is below `floor`.
        """
        number = len(earlier)
        if self._grid:
            return self._grid[number]
        for trial in earlier[self._known :]:
            running = optuna.create_trial(
                state=TrialState.RUNNING, params=trial["params"], distributions=self._distributions
            )
            self._study.add_trial(running)
            self._note(trial["number"])

        visible = number if window is None else number - window + 1
        if self._sampler == "tpe" and visible >= RANDOM_TRIALS_BEFORE_TPE:
            due = [earlier[index] for index in self._untold if index < visible]
            ended = [trial for trial in due if trial["state"] != "running"]
            if window is not None and len(ended) < len(due):
                return None
            for trial in ended:
                tell(self._study, self._storage, trial, floor)
                self._untold.remove(trial["number"])
            self._study.sampler = optuna.samplers.TPESampler(
                n_startup_trials=RANDOM_TRIALS_BEFORE_TPE, constant_liar=True, seed=self._seed_for(number)
            )
        else:
            self._study.sampler = optuna.samplers.RandomSampler(self._seed_for(number))

        if number == 0:
            self._study.enqueue_trial(self._plan["first"])
        asked = self._study.ask(self._distributions).params
        self._note(number)
        return {name: nearest(dimension, asked[name]) for name, dimension in self._plan["space"].items()}

    def _note(self, number: int) -> None:
        self._known = number + 1
        self._untold.append(number)

    def _seed_for(self, purpose: int | str) -> int:
        """A seed for each trial, or a resumed search would replay its first proposals."""
        return int(digest([*self._seed, purpose]), 16) % 2**32


def _grid(space: Space, first: Params, seed: int) -> list[Params]:
    """The cell nearest the first trial, then the rest shuffled, so that a part of the grid is a fair sample."""
    axes = {name: [grid_value(values, index) for index in range(grid_size(values))] for name, values in space.items()}
    cells = [dict(zip(axes, cell, strict=True)) for cell in itertools.product(*axes.values())]
    start = {name: nearest(axis, first.get(name, axis[0])) for name, axis in axes.items()}
    return [start, *(cells[i] for i in np.random.default_rng(seed).permutation(len(cells)) if cells[i] != start)]
