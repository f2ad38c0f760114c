"""Decides what to train next, from what the store holds. Resuming a study is planning it again."""

import time
from collections.abc import Callable, Mapping, Sequence
from statistics import fmean

from jttm.search_spaces.proposer import Proposer
from jttm.study.driver.jobs import Job, Jobs
from jttm.trainables.corpus import Flags
from jttm.trainables.errors import StudyFailed
from jttm.trainables.methods import METHODS
from jttm.trainables.parameters import Params
from jttm.trainables.planning import plan_stage2
from jttm.trainables.records import Evaluation, Failure, Tally, Trial
from jttm.trainables.scores import chosen_epoch, mean_scores
from jttm.trainables.store import Store

# A trial, and the evaluations so far of its trainings that are under way, by key.
TrialListener = Callable[[Trial, Mapping[str, Sequence[Evaluation]]], None]

# Until a two-stage trial is planned, its epochs are guessed to be this many times as long as ERM's.
GUESSED_GROWTH = 2.0


class Planner:
    """Hands out only work whose input exists, so nothing waits while it holds a GPU, and no training twice."""

    def __init__(self, store: Store, on_trial: TrialListener) -> None:
        self.store, self.on_trial = store, on_trial
        self.manifest = store.manifest()
        self.recipe = store.recipe()
        self.seeds, self.searches = self.manifest["seeds"], self.manifest["searches"]
        self.jobs = Jobs()
        self._train = store.split("train")
        sampler = self.manifest["settings"]["search"]["sampler"]
        self._proposers = {name: Proposer(name, plan, sampler, self.seeds[0]) for name, plan in self.searches.items()}
        self._trials: dict[str, list[Trial]] = {method: [] for method in self.searches}
        self._unplanned: list[Trial] = []
        self._planned: list[Trial] = []
        self._failures: dict[str, Failure] = {}
        self._stage1_failure: Failure | None = None
        self._planned_rows: dict[str, list[float]] = {method: [] for method in self.searches}
        for trial in store.trials():
            if trial["state"] == "running" or (trial["failure"] and not trial["failure"]["repeatable"]):
                trial = _new_trial(trial["method"], trial["number"], trial["params"])
                self._unplanned.append(trial)
            self._trials[trial["method"]].append(trial)

    def all_trials(self) -> list[Trial]:
        return [trial for trials in self._trials.values() for trial in trials]

    def resume(self) -> None:
        """Queue stage 1 first, where it is needed and missing, then the trials left open."""
        methods = {trial["method"] for trial in self._unplanned} | set(filter(self._trials_to_come, self.searches))
        if any(METHODS[method].needs_stage1 for method in methods):
            epochs = self.recipe.stage1.epochs
            for seed in self.seeds:
                key = self.recipe.stage1_key(seed)
                if not self.store.stage1(key, epochs).exists():
                    self.jobs.add(Job(key, self._title("stage 1", seed), None, {}, seed, epochs * len(self._train)))
        self._plan_what_is_ready()

    def next_job(self, window: int | None) -> Job | None:
        while (job := self.jobs.take()) is None and self._propose(window):
            pass
        return job

    def is_done(self) -> bool:
        return not self.jobs.open and not any(map(self._trials_to_come, self.searches))

    def evaluated(self, key: str, evaluation: Evaluation) -> None:
        job = self.jobs.open[key]
        # A job that lost its worker starts again from epoch 1.
        job.evaluations = [*job.evaluations[: evaluation["epoch"] - 1], evaluation]
        for trial in self._planned:
            if key in trial["runs"]:
                self._announce(trial)

    def ended(self, key: str, failure: Failure | None) -> None:
        job = self.jobs.end(key)
        if failure and job.method is None:
            self._stage1_failure = Failure(message=f"stage 1 failed: {failure['message']}", repeatable=False)
        elif failure:
            self._failures[key] = failure
        for trial in [trial for trial in self._planned if key in trial["runs"]]:
            self._settle(trial)
        self._plan_what_is_ready()

    def seconds_left(self, slots: int) -> float | None:
        erm_rows = self.recipe.training.epochs * len(self._train)
        unplanned_rows = 0.0
        for method, rows in self._planned_rows.items():
            guess = erm_rows * (GUESSED_GROWTH if METHODS[method].needs_stage1 else 1)
            trials = self._trials_to_come(method) + sum(trial["method"] == method for trial in self._unplanned)
            unplanned_rows += trials * len(self.seeds) * (fmean(rows) if rows else guess)
        return self.jobs.seconds_left(unplanned_rows, slots)

    def require_result(self) -> None:
        failures = [trial["failure"] for trial in self.all_trials() if trial["failure"]]
        if len(failures) == len(self.all_trials()):
            raise StudyFailed(f"every trial failed; the first: {failures[0]['message']}")
        if self._stage1_failure:
            raise StudyFailed(self._stage1_failure["message"])

    def _trials_to_come(self, method: str) -> int:
        return max(0, self.searches[method]["trials"] - len(self._trials[method]))

    def _has_input(self, method: str) -> bool:
        return not METHODS[method].needs_stage1 or all(job.method for job in self.jobs.open.values())

    def _propose(self, window: int | None) -> bool:
        """Open one more trial, of the method that has had the fewest."""
        for method, trials in sorted(self._trials.items(), key=lambda entry: len(entry[1])):
            if self._trials_to_come(method) and self._has_input(method):
                params = self._proposers[method].propose(trials, window)
                if params is not None:
                    trials.append(_new_trial(method, len(trials), params))
                    self._plan(trials[-1])
                    return True
        return False

    def _plan_what_is_ready(self) -> None:
        for trial in [trial for trial in self._unplanned if self._has_input(trial["method"])]:
            self._unplanned.remove(trial)
            self._plan(trial)

    def _plan(self, trial: Trial) -> None:
        method, params = trial["method"], trial["params"]
        if self._stage1_failure and METHODS[method].needs_stage1:
            self._end(trial, self._stage1_failure)
            return
        plans = [plan_stage2(self.store, self.recipe, self._train, method, params, seed) for seed in self.seeds]
        trial["runs"] = [plan.key for plan in plans]
        trial["errors"] = self._tally([plan.weighting.errors for plan in plans])
        trial["outliers"] = self._tally([plan.weighting.outliers for plan in plans])
        self._planned.append(trial)
        self.store.write_trial(trial)
        self._announce(trial)
        for plan in plans:
            rows = plan.training.epochs * float(plan.weighting.weights.sum())
            self._planned_rows[method].append(rows)
            if not (plan.key in self.jobs.open or plan.key in self._failures or self.store.stage2(plan.key).exists()):
                title = self._title(f"{method} trial {trial['number']}", plan.seed)
                self.jobs.add(Job(plan.key, title, method, params, plan.seed, rows))
        self._settle(trial)

    def _settle(self, trial: Trial) -> None:
        if any(key in self.jobs.open for key in trial["runs"]):
            return
        self._planned.remove(trial)
        failure = next((self._failures[key] for key in trial["runs"] if key in self._failures), None)
        if failure is None:
            chosen = [chosen_epoch(self.store.stage2(key).run()["evaluations"]) for key in trial["runs"]]
            trial["validation"] = mean_scores([evaluation["validation"] for evaluation in chosen])
            trial["epochs"] = [evaluation["epoch"] for evaluation in chosen]
        self._end(trial, failure)

    def _end(self, trial: Trial, failure: Failure | None) -> None:
        trial["state"] = "failed" if failure else "complete"
        trial["failure"], trial["ended"] = failure, time.time()
        self.store.write_trial(trial)
        self._announce(trial)

    def _announce(self, trial: Trial) -> None:
        self.on_trial(trial, {key: self.jobs.open[key].evaluations for key in trial["runs"] if key in self.jobs.open})

    def _tally(self, by_seed: Sequence[Flags | None]) -> Tally | None:
        flagged = [flags for flags in by_seed if flags is not None]
        if not flagged:
            return None
        counts = [self._train.count_by_group(flags) for flags in flagged]
        groups = {name: sum(count[name] for count in counts) for name in self._train.groups}
        return Tally(total=sum(int(flags.sum()) for flags in flagged), groups=groups)

    def _title(self, work: str, seed: int) -> str:
        return work if len(self.seeds) == 1 else f"{work} (seed {seed})"


def _new_trial(method: str, number: int, params: Params) -> Trial:
    return Trial(
        method=method,
        number=number,
        params=params,
        state="running",
        runs=[],
        validation=None,
        epochs=[],
        errors=None,
        outliers=None,
        failure=None,
        started=time.time(),
        ended=None,
    )
