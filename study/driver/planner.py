"""Decides which trials to open next, from what the store holds. Resuming a study is planning it again."""

from statistics import fmean

from jttm.analysis.selection import Selection, average_floor
from jttm.search_spaces.proposer import Proposer
from jttm.study.driver.jobs import Job
from jttm.study.driver.ledger import Ledger, TrialListener
from jttm.trainables.errors import StudyFailed
from jttm.trainables.methods import METHODS
from jttm.trainables.records import Failure, Trial, new_trial
from jttm.trainables.store import Store

# Until a two-stage trial is planned, its epochs are guessed to be this many times as long as ERM's.
GUESSED_GROWTH = 2.0


class Planner:
    def __init__(self, store: Store, on_trial: TrialListener) -> None:
        self.store, self.manifest = store, store.manifest()
        self.seeds, self.searches = self.manifest["seeds"], self.manifest["searches"]
        self.ledger = Ledger(store, on_trial)
        search = self.manifest["settings"]["search"]
        self._max_drop = search["max_average_drop"]
        self._proposers = {
            method: Proposer(method, plan, search["sampler"], self.seeds[0]) for method, plan in self.searches.items()
        }
        self._trials: dict[str, list[Trial]] = {method: [] for method in self.searches}
        for trial in store.trials():
            if not _stands(trial):
                trial = new_trial("search", trial["method"], trial["number"], trial["params"], self.seeds)
            self._trials[trial["method"]].append(trial)
        # A confirmation that is unfinished, or older than the test split, is opened anew if its trial wins again.
        self._confirmations: list[Trial] = []
        for trial in store.trials("confirm"):
            if _stands(trial) and (trial["failure"] or bool(trial["test"]) == ("test" in self.manifest["splits"])):
                self._confirmations.append(trial)
            else:
                store.remove_trial(trial)

    def all_trials(self) -> list[Trial]:
        return self._search_trials() + self._confirmations

    def resume(self) -> None:
        """Queue stage 1 first, where it is needed and missing, then the trials left open."""
        if any(METHODS[method].needs_stage1 and self._trials_to_come(method) for method in self.searches):
            self.ledger.need_stage1(self.seeds)
        for trial in self._search_trials():
            if trial["state"] == "running":
                self.ledger.open(trial)
        self._advance()

    def next_job(self, window: int | None) -> Job | None:
        while (job := self.ledger.jobs.take()) is None and self._propose(window):
            self._advance()
        return job

    def ended(self, key: str, failure: Failure | None) -> None:
        self.ledger.ended(key, failure)
        self._advance()

    def is_done(self) -> bool:
        return not self.ledger.jobs.open and not any(map(self._trials_to_come, self.searches))

    def require_result(self) -> None:
        failures = [trial["failure"] for trial in self._search_trials() if trial["failure"]]
        if len(failures) == len(self._search_trials()):
            raise StudyFailed(f"every trial failed; the first: {failures[0]['message']}")
        if failure := self.ledger.stage1_failure(self.seeds):
            raise StudyFailed(failure["message"])
        failures = [trial["failure"] for trial in self._confirmations if trial["failure"]]
        if failures and len(failures) == len(self._confirmations):
            raise StudyFailed(f"every confirmation run failed; the first: {failures[0]['message']}")

    def seconds_left(self, slots: int) -> float | None:
        recipe, rows = self.ledger.recipe, len(self.ledger.train)
        fresh = len(self.manifest["confirm_seeds"]) if self._is_searching(*self.searches) else 0
        two_stage = [method for method in self.searches if METHODS[method].needs_stage1]
        unplanned: float = fresh * recipe.stage1.epochs * rows if two_stage else 0
        for method in self.searches:
            waiting = sum(len(trial["seeds"]) for trial in self.ledger.waiting if trial["method"] == method)
            guess = recipe.training.epochs * rows * (GUESSED_GROWTH if method in two_stage else 1)
            trainings = self._trials_to_come(method) * len(self.seeds) + waiting + fresh
            unplanned += trainings * fmean(self.ledger.planned_rows[method] or [guess])
        return self.ledger.jobs.seconds_left(unplanned, slots)

    def _search_trials(self) -> list[Trial]:
        return [trial for trials in self._trials.values() for trial in trials]

    def _trials_to_come(self, method: str) -> int:
        return max(0, self.searches[method]["trials"] - len(self._trials[method]))

    def _is_searching(self, *methods: str) -> bool:
        open_trials = [*self.ledger.waiting, *self.ledger.training]
        is_open = any(trial["phase"] == "search" and trial["method"] in methods for trial in open_trials)
        return is_open or any(map(self._trials_to_come, methods))

    def _propose(self, window: int | None) -> bool:
        """Open one more trial, of the method that has had the fewest."""
        for method, trials in sorted(self._trials.items(), key=lambda entry: len(entry[1])):
            is_limited = self._max_drop is not None and method != "erm"
            if not self._trials_to_come(method) or not self.ledger.has_input(method, self.seeds):
                continue
            if is_limited and self._is_searching("erm"):  # the limit is measured from ERM's winner
                continue
            floor = average_floor(self._trials["erm"], self._max_drop) if is_limited else None
            params = self._proposers[method].propose(trials, window, floor)
            if params is not None:
                trials.append(new_trial("search", method, len(trials), params, self.seeds))
                self.ledger.open(trials[-1])
                return True
        return False

    def _selection(self) -> Selection:
        return Selection.of(self.manifest, self._search_trials(), self._confirmations)

    def _advance(self) -> None:
        if not any(map(self._trials_to_come, self.searches)) and not self.ledger.stage1_failure(self.seeds):
            self._confirm()
        exportable = self._selection().exportable().values()
        if self.is_done():
            for run in exportable:
                self.ledger.need_weights(run.trial, run.seed)
        in_use = {key for trial in self.ledger.training for key in trial["runs"]} | set(self.ledger.jobs.open)
        self.store.keep_weights(in_use | {run.key for run in exportable})

    def _confirm(self) -> None:
        winners, seeds = self._selection().winners, self.manifest["confirm_seeds"]
        # Stage 1 does not depend on who wins, so it can fill the slots that the search's last trials leave idle.
        if any(METHODS[method].needs_stage1 for method in winners):
            self.ledger.need_stage1(seeds)
        if self._is_searching(*self.searches):
            return
        opened = {(trial["method"], trial["number"], trial["seeds"][0]) for trial in self._confirmations}
        for seed in seeds:
            for method, winner in winners.items():
                if (method, winner["number"], seed) not in opened:
                    self._confirmations.append(new_trial("confirm", method, winner["number"], winner["params"], [seed]))
                    self.ledger.open(self._confirmations[-1])


def _stands(trial: Trial) -> bool:
    """Whether it has ended as it would end again."""
    return trial["state"] == "complete" or bool(trial["failure"] and trial["failure"]["repeatable"])
