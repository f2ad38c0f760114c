"""Run searches of JTT-m on a replay table, with the searcher and the race that real studies use."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from statistics import fmean

from benchmarks.replay.table import Table, nearest_setting
from jttm.search_spaces.dimensions import space_of
from jttm.search_spaces.plans import plan_searches
from jttm.search_spaces.race import Race
from jttm.search_spaces.searcher import Searcher
from jttm.search_spaces.unfiltered import NO_FILTER, THRESHOLD, as_unfiltered
from jttm.study.config.defaults import DEFAULTS
from jttm.trainables.methods.builtin import METHODS, parameter_rules
from jttm.trainables.parameters import Params
from jttm.trainables.spec import ThresholdScale
from jttm.trainables.store.records import Scores, SearchPlan, Trial, new_trial

TRIALS = 12
WINDOW = 3  # as with two slots
ERM = 0  # its index in the table

Train = Callable[[int, Params, int], Trial]  # it receives a trial's number, its parameters and a seed


def complete_trial(number: int, params: Params, seed: int, key: str, scores: Scores) -> Trial:
    trial = new_trial("search", "replay", number, params, [seed])
    return trial | {"state": "complete", "runs": [key], "by_seed": [scores], "validation": scores, "ended": 0.0}


def run_race(race: Race, train: Train) -> Race:
    """Return the race with the runs of all its rounds."""
    while next_runs := race.next_runs():
        runs = [train(trial["number"], trial["params"], seed) for trial, seed in next_runs]
        race = replace(race, runs=[*race.runs, *runs])
    return race


@dataclass
class Replay:
    """One search. It sees only `seeds`: the first for its trials, and the others for the rounds of a race."""

    table: Table
    seeds: list[int]
    sampler_seed: int
    scale: ThresholdScale = "quantile"
    evaluations_per_epoch: int = 1
    # Two trials in one cell of the table would be two runs in a real study, so both count.
    trained: list[tuple[int, int]] = field(default_factory=list)

    @property
    def rows(self) -> float:
        """The rows that JTT-m has trained on, with a stage 1 as long as ERM for each seed."""
        stage1 = {(ERM, seed) for _, seed in self.trained}
        return float(sum(self.table.rows[run] for run in [*stage1, *self.trained]))

    def setting(self, params: Params) -> int:
        return nearest_setting({**self._filter_off(), **params}, self.scale)

    def highest_score(self, sampler: str, rows: float | None = None) -> tuple[Params, float]:
        """Search as `strategy: single` does, for TRIALS trials or until `rows` are trained. Return its pick."""
        trials = self._search("jtt-m", sampler, lambda count: count < TRIALS if rows is None else self.rows < rows)
        best = max(trials, key=lambda trial: trial["by_seed"][0]["worst_group"])
        return best["params"], best["by_seed"][0]["worst_group"]

    def race(self, with_jtt: bool = False, rounds: bool = True) -> tuple[Params, float]:
        """Search as `strategy: race` does. Return its pick, and that trial's mean score."""
        filter_off = self._filter_off()
        space = space_of(self._plan("jtt-m"))
        race_seeds = self.seeds[1:] if rounds else []
        related = []
        if with_jtt:
            jtt_trials = self._search("jtt", "tpe", lambda count: count < TRIALS)
            jtt = run_race(Race(space_of(self._plan("jtt")), jtt_trials, [], race_seeds), self._train)
            related = as_unfiltered([*jtt.trials, *jtt.runs], filter_off)
            self.trained.clear()  # the study trains JTT anyway
        trials = self._search("jtt-m", "tpe", lambda count: count < TRIALS - 1)
        leader = _winner(jtt) if with_jtt else Race(space, trials).best_of(trials)
        assert leader

        def train(number: int, params: Params, seed: int) -> Trial:
            trial = self._train(number, params, seed)
            if any((other["params"], other["seeds"]) == (params, [seed]) for other in related):
                self.trained.pop()
            return trial

        trials.append(train(len(trials), {**leader["params"], **filter_off}, self.seeds[0]))
        race = run_race(Race(space, trials, [], race_seeds, related=related), train)
        winner = _winner(race)
        runs = [winner, *(run for run in race.runs if run["number"] == winner["number"])]
        return winner["params"], fmean(run["by_seed"][0]["worst_group"] for run in runs)

    def _filter_off(self) -> Params:
        return {THRESHOLD: NO_FILTER[self.scale]}

    def _plan(self, method: str) -> SearchPlan:
        search = replace(DEFAULTS.search, strategy="single", trials=TRIALS, threshold_scale=self.scale)
        return plan_searches(replace(DEFAULTS, search=search), [METHODS[method]], parameter_rules(self.scale))[method]

    def _search(self, method: str, sampler: str, goes_on: Callable[[int], bool]) -> list[Trial]:
        searcher = Searcher(method, self._plan(method), sampler, self.sampler_seed)
        trials: list[Trial] = []
        while goes_on(len(trials)):
            params = searcher.suggest(trials, WINDOW)
            assert params
            trials.append(self._train(len(trials), params, self.seeds[0]))
        return trials

    def _train(self, number: int, params: Params, seed: int) -> Trial:
        setting = self.setting(params)
        self.trained.append((setting, seed))
        scores = self.table.scores(setting, seed, self.evaluations_per_epoch)
        return complete_trial(number, params, seed, f"{setting} {seed}", scores)


def _winner(race: Race) -> Trial:
    contenders, _ = race.standings()
    return race.trials[contenders[0]["trial"]]
