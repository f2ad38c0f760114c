"""Decide which trials to start next. It works from the study folder alone, so resuming needs no other state."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from statistics import fmean

from jttm.analysis.selection import Selection, study_limits
from jttm.search_spaces.pruner import Pruner
from jttm.study.scheduler.budget import Budget
from jttm.study.scheduler.encoders import EncoderReserve
from jttm.study.scheduler.history import create_searcher, stored_trials
from jttm.study.scheduler.jobs import Job
from jttm.study.scheduler.races import Races
from jttm.study.scheduler.trial_manager import TrialCallback, TrialManager
from jttm.trainables.errors import StudyFailed
from jttm.trainables.metrics.limits import Limits, depends_on_erm, qualifies
from jttm.trainables.store.records import Evaluation, Failure, Phase, Trial, new_trial
from jttm.trainables.store.store import Store

# Until a two-stage trial is planned, its epochs are assumed to be this many times as long as ERM's.
ASSUMED_EPOCH_GROWTH = 2.0
BUDGET_MARGIN = 1.2  # A trial starts only if max_hours leaves this many times the estimated time.
MAX_FAILURES_IN_A_ROW = 5
# Ray reports a pre-empted node and a killed process in the same words, so both count.
MAX_CRASHES = 5


class Planner:
    """Takes each method through three phases, in order. Call `resume`, then `next_job` until `is_done`.

    1. Search: a trial opens whenever a slot is free.
    2. Race: once all trials have ended, the leading ones train on new seeds, if the method has a race.
    3. Confirm: the best trial trains on the confirmation seeds, and is scored on the test split.
    """

    def __init__(self, store: Store, on_trial: TrialCallback) -> None:
        self.store = store
        self.manifest = store.manifest()
        self.spec = self.manifest.spec
        self.searches = self.manifest.searches
        self._on_trial = on_trial
        self.budget = Budget(store, self.spec.max_hours)
        self.halt: str | None = None  # Once this holds a reason, no more jobs start.
        self._failures_in_a_row = 0
        self._searchers = {method: create_searcher(self.manifest, method) for method in self.searches}
        self._pruners = {method: Pruner() for method in self.searches}
        self._trials, race_runs, self._confirmations = stored_trials(store, self.manifest)
        self.manager = TrialManager(
            store, self._changed, lambda method, checks: self._pruners[method].should_prune(checks)
        )
        self.manager.metrics.fill_in([*self._search_trials(), *race_runs, *self._confirmations])
        self._two_stage = self.manager.two_stage_methods
        self._races = Races(self.manager, self._trials, race_runs)
        self._reserve = EncoderReserve(self.manager)
        for trial in self._search_trials():
            self._learn_from(trial)

    def all_trials(self) -> list[Trial]:
        return self._search_trials() + self._races.runs + self._confirmations

    def resume(self) -> None:
        """Queue any missing stage 1, then the trials that had not finished."""
        if self._two_stage:
            later_runs = self._races.runs + self._confirmations
            later_seeds = [run["seeds"][0] for run in later_runs if run["method"] in self._two_stage]
            self.manager.need_stage1(self.spec.seeds + later_seeds)
        for trial in self._search_trials():
            if trial["state"] == "running":
                self.manager.open(trial)
        self._advance()

    def next_job(self, window: int | None, slots: int = 1) -> Job | None:
        """Return a job whose inputs exist, or None for now. See `Searcher.suggest` for `window`."""
        if self.halt:
            return None
        while (job := self.manager.jobs.take()) is None and (self._search(window, slots) or self._fill_idle_slot()):
            self._advance()
        if job:
            job.spec = replace(job.spec, keep_weights_from=self._score_to_keep_weights(job))
        return job

    def ended(self, key: str, failure: Failure | None) -> None:
        """Record that a job finished or failed."""
        if failure and failure.get("stops_study"):
            self.halt = self.halt or failure["message"]
            self.manager.jobs.add(self.manager.jobs.open[key])  # Its trials stay open, and resume with the study.
            return
        self.manager.ended(key, failure)
        if stage1_failure := self.manager.stage1_failure(self.spec.seeds):
            self.halt = self.halt or stage1_failure["message"]
        elif failure is None:
            self._failures_in_a_row = 0
        elif not failure["repeatable"]:  # A divergence is caused by its parameters, so it does not count.
            self._failures_in_a_row += 1
            if self._failures_in_a_row >= MAX_FAILURES_IN_A_ROW:
                self.halt = self.halt or f"{MAX_FAILURES_IN_A_ROW} runs in a row failed; the last: {failure['message']}"
        self._advance()

    def dropped(self, key: str) -> None:
        """Record that a job was stopped because all of its trials were pruned."""
        self.manager.drop(key)
        self._advance()

    def lost(self, key: str, cause: str) -> None:
        """Record that a job's worker crashed, and retry the job unless it keeps crashing without progress."""
        job = self.manager.jobs.open[key]
        job.crashes = 1 if job.fraction > job.furthest else job.crashes + 1
        job.furthest = max(job.furthest, job.fraction)
        if not self.manager.is_wanted(key):
            self.dropped(key)
        elif job.crashes < MAX_CRASHES:
            self.manager.jobs.add(job, first=True)
        else:
            message = f"its worker died {job.crashes} times in a row, perhaps for lack of memory: {cause}"
            self.ended(key, Failure(message=message, repeatable=False))

    def is_done(self) -> bool:
        if self.halt:
            return not self.manager.jobs.handed_out()
        return not self.manager.jobs.open and not any(map(self._trials_to_come, self.searches))

    def require_result(self) -> None:
        """Raise StudyFailed if the study was halted, or if all of its trials failed."""
        if self.halt:
            raise StudyFailed(self.halt)
        for kind, trials in (("trial", self._search_trials()), ("confirmation run", self._confirmations)):
            failures = [trial["failure"] for trial in trials if trial["failure"]]
            if failures and len(failures) == len(trials):
                raise StudyFailed(f"every {kind} failed; the first: {failures[0]['message']}")

    def warnings(self) -> list[str]:
        opened = len(self._search_trials())
        planned = sum(plan["trials"] for plan in self.searches.values())
        warnings = list(self.manager.cache.warnings.values())
        if self.budget.has_ended_search and opened < planned:
            warnings.append(f"max_hours ended the search after {opened} of {planned} trials; raise it to go on")
        return warnings

    # The phases

    def _phase(self, method: str) -> Phase:
        open_trials = [*self.manager.waiting, *self.manager.training]
        is_open = any(trial["phase"] == "search" and trial["method"] == method for trial in open_trials)
        if is_open or self._trials_to_come(method):
            return "search"
        return "race" if method in self._races.undecided else "confirm"

    def _advance(self) -> None:
        """Open the runs that are due after the search."""
        self._race()
        self._confirm()
        self._update_weights()

    def _search(self, window: int | None, slots: int) -> bool:
        """Open one more trial, of the method that has had the fewest. Return whether anything changed."""
        for method, trials in sorted(self._trials.items(), key=lambda entry: len(entry[1])):
            if not self._trials_to_come(method) or not self.manager.has_input(method, self.spec.seeds):
                continue
            if self.manager.waits_for_encoder(method):
                continue
            # A reproducible search waits for the final limits. Any other uses the current ones.
            if window is not None and self._waits_for_erm(method):
                continue
            if trials and not self._has_time_for(method, slots):
                self.budget.end_search()
                return True
            limits = self._limits(method)
            should_stop = self._races.should_stop(method, window, limits)
            if should_stop:
                self._races.stopped.add(method)
                return True
            if should_stop is None or self._races.waits_for_unfiltered(method):
                continue
            searcher = self._searchers[method]
            params = self._races.unfiltered_params(method, limits) or searcher.suggest(trials, window, limits)
            if params is not None:
                trials.append(new_trial("search", method, len(trials), params, self.spec.seeds))
                self.manager.open(trials[-1])
                return True
        return False

    def _race(self) -> None:
        # ERM's race comes first, because a limit can make the others wait for it.
        for method in sorted(self._races.undecided, key=lambda method: method != "erm"):
            if not self.halt and self._phase(method) == "race" and not self._waits_for_erm(method):
                self._races.advance(method, self._limits(method))

    def _confirm(self) -> None:
        if self.halt or not any(map(self._may_confirm, self.searches)):
            return
        best_trials = [best for method, best in self._selection().best_trials.items() if self._may_confirm(method)]
        if any(best["method"] in self._two_stage for best in best_trials):
            self.manager.need_stage1(self.spec.confirm_seeds)
        opened = {(trial["method"], trial["number"], trial["seeds"][0]) for trial in self._confirmations}
        for seed in self.spec.confirm_seeds:
            for best in best_trials:
                if (best["method"], best["number"], seed) not in opened:
                    trial = new_trial("confirm", best["method"], best["number"], best["params"], [seed])
                    self._confirmations.append(trial)
                    self.manager.open(trial)

    def _may_confirm(self, method: str) -> bool:
        """Return whether to confirm the method. No test score is computed while any trial is still to be suggested."""
        is_suggesting = any(map(self._trials_to_come, self.searches))
        return not is_suggesting and self._phase(method) == "confirm" and not self._waits_for_erm(method)

    def _waits_for_erm(self, method: str) -> bool:
        """Return whether the method needs ERM's best trial first, which a limit is measured from."""
        return method != "erm" and depends_on_erm(self.spec.search) and self._phase("erm") != "confirm"

    def _fill_idle_slot(self) -> bool:
        """Queue the stage 1 of a seed that is needed later. It is the same whichever trial is best."""
        if all(self._phase(method) == "confirm" for method in self._two_stage):
            return False
        lacking = list(filter(self.manager.lacks_stage1, self._two_stage_race_seeds()[:1] + self.spec.confirm_seeds))
        self.manager.need_stage1(lacking[:1])
        return bool(lacking)

    def _two_stage_race_seeds(self) -> list[int]:
        return self.manifest.race_seeds if self._two_stage.intersection(self._races.undecided) else []

    # The trials so far

    def _search_trials(self) -> list[Trial]:
        return [trial for trials in self._trials.values() for trial in trials]

    def _trials_to_come(self, method: str) -> int:
        if method in self._races.stopped:
            return 0
        planned = 1 if self.budget.has_ended_search else self.searches[method]["trials"]
        return max(0, planned - len(self._trials[method]))

    def _changed(self, trial: Trial, in_progress: Mapping[str, Sequence[Evaluation]]) -> None:
        self._learn_from(trial)
        self._on_trial(trial, in_progress)

    def _learn_from(self, trial: Trial) -> None:
        """Give the pruner this trial, unless it breaks a limit: it must not get valid trials pruned."""
        if trial["checks"] and qualifies(trial, self._limits(trial["method"])):
            self._pruners[trial["method"]].learn_from(trial)

    def _limits(self, method: str) -> Limits:
        return () if method == "erm" else study_limits(self.manifest, self._trials.get("erm", []))

    def _selection(self) -> Selection:
        return Selection.of(
            self.manifest, self._search_trials(), self._confirmations, self._races.runs, self._races.results
        )

    # The weights

    def _update_weights(self) -> None:
        """Delete the weights that can no longer be needed. At the end, train again those that an export lacks."""
        exportable = self._selection().exportable().values()
        if self.is_done() and not self.halt:
            for run in exportable:
                self.manager.need_weights(run.trial, run.seed)
        # While an extended search goes on, its former best trial may still stay the best.
        former_best = [trial for trial in self._confirmations if self._phase(trial["method"]) != "confirm"]
        racing = [run for run in self._races.runs if run["method"] in self._races.undecided]
        in_use = {key for trial in [*self.manager.training, *former_best, *racing] for key in trial["runs"]}
        in_use |= {key for job in self.manager.jobs.open.values() for key in (job.key, job.encoder) if key}
        for method in self.searches:
            if not self._may_confirm(method):
                in_use |= self._reserve.keys(method, self._trials[method])
        self.store.keep_weights(in_use | {run.key for run in exportable})

    def _score_to_keep_weights(self, job: Job) -> float:
        """Return the objective below which the job's weights cannot be exported, and so are not stored."""
        trials = self.manager.trials_of(job.key)
        if not trials or job.for_weights or job.spec.kind == "encoder" or self.manager.jobs.refits_of(job.key):
            return 0.0
        if any(job.key in self._reserve.keys(method, self._trials[method]) for method in self.searches):
            return 0.0
        selection = self._selection()
        return min(selection.score_to_match(trial) for trial in trials)

    # The time left

    def seconds_left(self, slots: int, more_trials: bool = True) -> float | None:
        """Estimate the time left, or return None until a job has been timed."""
        later_seeds = self._two_stage_race_seeds() + self.spec.confirm_seeds
        stage1_runs = sum(map(self.manager.lacks_stage1, later_seeds)) if self._two_stage else 0
        unplanned: float = stage1_runs * self.spec.stage1.epochs * len(self.manager.train)
        for method in self.searches:
            runs = sum(len(trial["seeds"]) for trial in self.manager.waiting if trial["method"] == method)
            to_come = more_trials * self._trials_to_come(method)
            runs += to_come * self.spec.search.seeds
            runs += self._races.runs_to_come(method, len(self._trials[method]) + to_come)
            unplanned += runs * self._mean_rows(method)
            unplanned += 0 if self._may_confirm(method) else self.spec.confirm.seeds * self._confirmation_rows(method)
        return self.manager.jobs.seconds_left(unplanned, slots)

    def runs_left(self) -> int:
        """Return about how many runs are queued or still to come, without those of stage 1 and the races."""
        unconfirmed = sum(not self._may_confirm(method) for method in self.searches)
        to_come = sum(map(self._trials_to_come, self.searches)) * self.spec.search.seeds
        return len(self.manager.jobs.waiting()) + to_come + unconfirmed * self.spec.confirm.seeds

    def _has_time_for(self, method: str, slots: int) -> bool:
        """Return whether max_hours allows one more trial and the confirmation, whose last run may train alone."""
        if self.budget.hours is None or (seconds_per_row := self.manager.jobs.seconds_per_row()) is None:
            return True
        trial = seconds_per_row * self._mean_rows(method) * max(1, self.spec.search.seeds / slots)
        last = seconds_per_row * max(map(self._confirmation_rows, self.searches)) if self.spec.confirm.seeds else 0
        needed = (self.seconds_left(slots, more_trials=False) or 0) + trial + last
        return BUDGET_MARGIN * needed < self.budget.seconds_left

    def _mean_rows(self, method: str) -> float:
        growth = ASSUMED_EPOCH_GROWTH if method in self._two_stage else 1
        return fmean(
            self.manager.planned_rows[method] or [self.spec.training.epochs * len(self.manager.train) * growth]
        )

    def _confirmation_rows(self, method: str) -> float:
        """Return the rows of one confirmation run. Trials may share an encoder, but each new seed needs its own."""
        planned = self.manager.planned_rows[method]
        return max(planned) if planned and self.manifest.methods[method]["has_refit"] else self._mean_rows(method)
