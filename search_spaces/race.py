"""Choose one method's best trial by successive halving over seeds.

The leading trials are trained on a new seed, the better half of them on another, and so on. Trials are ranked by their
estimated mean score over all seeds, not by their highest score.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np

from jttm.search_spaces.dimensions import Space, random_settings
from jttm.search_spaces.surrogate import Observation, Posterior, fit_posterior
from jttm.trainables.metrics.limits import Limits, qualifies
from jttm.trainables.metrics.pooling import pooled_trials
from jttm.trainables.metrics.scores import objective
from jttm.trainables.parameters import Params
from jttm.trainables.store.files import digest
from jttm.trainables.store.records import Contender, Estimate, Trial

MIN_TRIALS = 4  # with fewer, a race would cost about as much as the search
MAX_TRIALS = 1000  # the time of one estimate grows with the cube of the number of runs
TRIALS_PER_LEADER = 4
# A race ends, and a search stops early, when the leader is expected to be at most this far below the best.
TOLERANCE = 0.01
UNTRIED_SETTINGS = 200  # how many stand for the whole space


def round_sizes(trials: int) -> list[int]:
    """Return the number of trials in each round of a race between this many."""
    if trials < MIN_TRIALS:
        return []
    sizes = [max(2, trials // TRIALS_PER_LEADER)]
    while sizes[-1] >= 4:
        sizes.append(sizes[-1] // 2)
    return sizes


@dataclass(frozen=True)
class Race:
    """The race between one method's trials, which have all ended. It depends on their records alone."""

    space: Space
    trials: Sequence[Trial]
    runs: Sequence[Trial] = ()  # the race runs that have ended
    seeds: Sequence[int] = ()  # one for each round
    limits: Limits = ()
    related: Sequence[Trial] = ()  # other methods' trials and race runs that are points of this space
    # Each round needs the estimates of all earlier ones, so the caller may keep them from one Race to the next.
    fitted: dict[str, Posterior] = field(default_factory=dict)

    def rounds(self) -> list[list[Trial]]:
        """Return the trials of each round, up to the first round that lacks a run."""
        rounds: list[list[Trial]] = []
        for index, size in enumerate(round_sizes(len(self.trials))):
            earlier_runs = [run for run in self.runs if run["seeds"][0] in self.seeds[:index]]
            ranked, posterior = self._rank(earlier_runs, rounds[-1] if rounds else [])
            if len(ranked) < 2 or (rounds and _expected_shortfall(posterior) <= TOLERANCE):
                break
            rounds.append(ranked[:size])
            if self._lacking(rounds):
                break
        return rounds

    def next_runs(self) -> list[tuple[Trial, int]]:
        """Return the trials and seeds to train next. There are none once the race is decided."""
        return self._lacking(self.rounds())

    def standings(self) -> tuple[list[Contender], float]:
        """Return the trials of a decided race, the best first, and how far that one is expected to be from the best."""
        rounds = self.rounds()
        ranked, posterior = self._rank(self.runs, rounds[-1] if rounds else [])
        if not ranked:
            return [], 0.0
        raced = {trial["number"] for trials in rounds for trial in trials}
        draws = posterior.draws()
        chances = np.bincount(draws.argmax(axis=1), minlength=len(ranked)) / len(draws)
        contenders = [
            Contender(trial=trial["number"], mean=float(mean), deviation=float(deviation), chance=float(chance))
            for trial, mean, deviation, chance in zip(
                ranked, posterior.mean.clip(0, 1), posterior.deviation, chances, strict=True
            )
            if trial["number"] in raced or trial is ranked[0]
        ]
        return contenders, _expected_shortfall(posterior)

    def best_of(self, trials: Iterable[Trial]) -> Trial | None:
        """Return the one of these trials that has the highest estimate, or None if none qualifies."""
        numbers = {trial["number"] for trial in trials}
        ranked, _ = self._rank(self.runs, [])
        return next((trial for trial in ranked if trial["number"] in numbers), None)

    def is_search_settled(self) -> bool:
        """Return whether no setting in the space, tried or not, is expected to be much better than the leader."""
        if (leader := self.best_of(self.trials)) is None:
            return False
        tried = [trial["params"] for trial in self.trials]
        settings = [leader["params"], *tried, *random_settings(self.space, UNTRIED_SETTINGS)]
        return _expected_shortfall(self._posterior(self.runs, settings)) <= TOLERANCE

    def difference(self, first: Params, second: Params) -> Estimate:
        """Estimate the mean score of one setting minus that of another."""
        posterior = self._posterior(self.runs, [first, second])
        signs = np.array([1, -1])
        variance = max(0.0, signs @ posterior.covariance @ signs)
        return Estimate(mean=float(signs @ posterior.mean), deviation=math.sqrt(variance))

    def _lacking(self, rounds: Sequence[Sequence[Trial]]) -> list[tuple[Trial, int]]:
        ended = {(run["number"], run["seeds"][0]) for run in self.runs}
        wanted = [(trial, seed) for trials, seed in zip(rounds, self.seeds, strict=False) for trial in trials]
        return [(trial, seed) for trial, seed in wanted if (trial["number"], seed) not in ended]

    def _rank(self, runs: Sequence[Trial], leaders: Sequence[Trial]) -> tuple[list[Trial], Posterior]:
        """Return the trials that qualify, with the `leaders` first and then by estimate, and their posterior."""
        qualified = self._qualified(runs)
        if not qualified:
            return [], Posterior(np.zeros(0), np.zeros((0, 0)))
        posterior = self._posterior(runs, [trial["params"] for trial in qualified])
        leading = {trial["number"] for trial in leaders}

        def rank(index: int) -> tuple[bool, float, float]:
            trial = qualified[index]
            assert trial["validation"]
            return trial["number"] not in leading, -round(posterior.mean[index], 9), -trial["validation"]["average"]

        order = sorted(range(len(qualified)), key=rank)
        ordered = Posterior(posterior.mean[order], posterior.covariance[np.ix_(order, order)])
        return [qualified[index] for index in order], ordered

    def _qualified(self, runs: Sequence[Trial]) -> list[Trial]:
        """Return the complete trials within the limits and never diverged. Of those that share runs, the first."""
        diverged = {run["number"] for run in runs if run["failure"] and run["failure"]["repeatable"]}
        by_runs: dict[tuple[str, ...], Trial] = {}
        for trial, with_runs in zip(self.trials, pooled_trials(self.trials, runs), strict=True):
            if qualifies(with_runs, self.limits) and trial["number"] not in diverged:
                by_runs.setdefault(tuple(trial["runs"]), trial)
        return list(by_runs.values())

    def _posterior(self, runs: Sequence[Trial], settings: Sequence[Params]) -> Posterior:
        observations = _observations([*self.trials, *runs, *self.related])
        key = digest([observations, settings])
        if key not in self.fitted:
            self.fitted[key] = fit_posterior(self.space, observations, settings)
        return self.fitted[key]


def _observations(trials: Iterable[Trial]) -> list[Observation]:
    """Return the score of every complete run. A run that several trials share counts once."""
    by_key: dict[str, Observation] = {}
    for trial in trials:
        if trial["state"] == "complete":
            for key, seed, scores in zip(trial["runs"], trial["seeds"], trial["by_seed"], strict=True):
                by_key.setdefault(key, Observation(trial["params"], seed, objective(scores)))
    return list(by_key.values())


def _expected_shortfall(posterior: Posterior) -> float:
    """Return how far the first setting's mean score is expected to be below the highest."""
    draws = posterior.draws()
    return float((draws.max(axis=1) - draws[:, 0]).mean())
