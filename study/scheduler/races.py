"""Run each method's race, for `search.strategy: race`. Race in search_spaces/race.py makes the decisions."""

from collections.abc import Iterator, Mapping, Sequence

from jttm.analysis.selection import race_winner
from jttm.search_spaces.dimensions import space_of
from jttm.search_spaces.race import Race, round_sizes
from jttm.search_spaces.surrogate import Posterior
from jttm.search_spaces.unfiltered import UNFILTERED_METHOD, as_unfiltered, filter_gain, no_filter
from jttm.study.scheduler.trial_manager import TrialManager
from jttm.trainables.metrics.limits import Limits
from jttm.trainables.parameters import Params
from jttm.trainables.store.files import digest
from jttm.trainables.store.records import RaceResult, Trial, has_stopped_early, new_trial

# The search may stop early after this many trials, and again each time that their number has grown by half.
TRIALS_BEFORE_STOPPING = 12


class Races:
    """`trials` holds each method's trials, and grows as the search goes on. `runs` are the race runs so far."""

    def __init__(self, manager: TrialManager, trials: Mapping[str, Sequence[Trial]], runs: list[Trial]) -> None:
        self._manager = manager
        self._search = manager.manifest.spec.search
        self._searches = manager.manifest.searches
        self._spaces = {method: space_of(plan) for method, plan in self._searches.items()}
        self._trials = trials
        self.runs = runs
        self.results = manager.store.race_results()  # A result stands until a new race replaces it.
        raced = [method for method, plan in self._searches.items() if plan["race"]]
        # JTT comes first, because JTT-m's race uses its runs.
        self.undecided = sorted(raced, key=lambda method: method != UNFILTERED_METHOD)
        self.stopped = {
            method for method, result in self.results.items() if has_stopped_early(result, self._searches[method])
        }
        self._fitted: dict[str, dict[str, Posterior]] = {}  # by method, until its race is decided
        self._unsettled: set[tuple[str, int]] = set()  # A method's search went on after this many trials.

    def runs_to_come(self, method: str, trials: int) -> int:
        """Return the most race runs that are still to be opened, if the method ends with this many trials."""
        if method not in self.undecided:
            return 0
        return max(0, sum(round_sizes(trials)) - len(self._runs_of(method)))

    def should_stop(self, method: str, window: int | None, limits: Limits) -> bool | None:
        """Return whether more trials are unlikely to change the choice, or None if that depends on a running trial.

        As in `Searcher.suggest`, a `window` makes the answer independent of the order in which trials end.
        """
        if method not in self.undecided:
            return False
        trials = self._trials[method]
        visible_count = len(trials) if window is None else len(trials) - window + 1
        for count in self._stopping_points(method, visible_count):
            if (method, count) in self._unsettled:
                continue
            if any(trial["state"] == "running" for trial in trials[:count]):
                return False if window is None else None
            if Race(self._spaces[method], trials[:count], limits=limits).is_search_settled():
                return True
            self._unsettled.add((method, count))
        return False

    def waits_for_unfiltered(self, method: str) -> bool:
        """Return whether the method's next trial is its unfiltered one, and depends on results that are missing."""
        if not self._is_unfiltered_next(method):
            return False
        if UNFILTERED_METHOD in self._searches:
            return self._waits_for_jtt()
        return any(trial["state"] == "running" for trial in self._trials[method])

    def unfiltered_params(self, method: str, limits: Limits) -> Params | None:
        """Return the parameters of JTT-m's last trial, which has the filter off, or None if another trial is next.

        They are those of JTT's best trial, whose runs exist already. A study without JTT uses JTT-m's own leader.
        """
        filter_off = self._filter_off(method)
        if not filter_off or not self._is_unfiltered_next(method):
            return None
        trials = self._trials[method]
        if UNFILTERED_METHOD not in self._searches:
            best = self._race(method, limits).best_of(trials)
        else:  # JTT has no race if it has nothing to search
            number = race_winner(self.results[UNFILTERED_METHOD]) if UNFILTERED_METHOD in self.results else 0
            best = None if number is None else self._trials[UNFILTERED_METHOD][number]
        if best is None:
            return None
        params = {name: {**best["params"], **filter_off}[name] for name in self._spaces[method]}
        return None if any(trial["params"] == params for trial in trials) else params

    def advance(self, method: str, limits: Limits) -> None:
        """Open the next round of a method whose trials have all ended, or decide its race."""
        if self._filter_off(method) and UNFILTERED_METHOD in self._searches and self._waits_for_jtt():
            return
        if method in self.results and self.results[method]["basis"] == self._basis(method, limits):
            self.undecided.remove(method)
            return
        while not any(run["state"] == "running" for run in self._runs_of(method)):  # A stored run ends at once.
            race = self._race(method, limits)
            if not (next_runs := race.next_runs()):
                self._decide(method, race)
                return
            for trial, seed in next_runs:
                self.runs.append(new_trial("race", method, trial["number"], trial["params"], [seed]))
                self._manager.open(self.runs[-1])

    def _decide(self, method: str, race: Race) -> None:
        contenders, shortfall = race.standings()
        filter_off = self._filter_off(method)
        result = RaceResult(
            basis=self._basis(method, race.limits),
            planned_trials=self._searches[method]["trials"],
            trials=len(race.trials),
            stopped_early=method in self.stopped,
            rounds=[[trial["number"] for trial in trials] for trials in race.rounds()],
            contenders=contenders,
            shortfall=shortfall,
            filter_gain=filter_gain(race, filter_off) if filter_off else None,
        )
        self._manager.store.write_race_result(method, result)
        self.results[method] = result
        del self._fitted[method]
        self.undecided.remove(method)

    def _race(self, method: str, limits: Limits) -> Race:
        related = []
        if (filter_off := self._filter_off(method)) and UNFILTERED_METHOD in self._searches:
            related = as_unfiltered([*self._trials[UNFILTERED_METHOD], *self._runs_of(UNFILTERED_METHOD)], filter_off)
        seeds = self._manager.manifest.race_seeds
        fitted = self._fitted.setdefault(method, {})
        return Race(self._spaces[method], self._trials[method], self._runs_of(method), seeds, limits, related, fitted)

    def _runs_of(self, method: str) -> list[Trial]:
        runs = [run for run in self.runs if run["method"] == method]
        return sorted(runs, key=lambda run: (run["number"], run["seeds"]))

    def _basis(self, method: str, limits: Limits) -> str:
        records = [*self._trials[method], *self._runs_of(method)]
        return digest([limits, [[trial[key] for key in ("number", "seeds", "validation")] for trial in records]])

    def _filter_off(self, method: str) -> Params | None:
        return no_filter(method, self._spaces[method], self._search.threshold_scale)

    def _waits_for_jtt(self) -> bool:
        trials = self._trials[UNFILTERED_METHOD]
        return UNFILTERED_METHOD in self.undecided or not trials or any(trial["state"] == "running" for trial in trials)

    def _is_unfiltered_next(self, method: str) -> bool:
        is_last = len(self._trials[method]) == self._searches[method]["trials"] - 1
        is_grid = self._search.sampler == "grid"  # Every cell must be tried.
        return is_last and not is_grid and method in self.undecided and bool(self._filter_off(method))

    def _stopping_points(self, method: str, up_to: int) -> Iterator[int]:
        """Yield the numbers of trials after which the search may stop. An extended one counts from its last race."""
        if self._search.sampler == "grid":
            return
        start = self.results[method]["trials"] if method in self.results else 0
        count = TRIALS_BEFORE_STOPPING
        while start + count <= up_to:
            yield start + count
            count += count // 2
