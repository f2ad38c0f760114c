"""The life of a trial: opened, turned into the trainings that the store lacks, and ended with their result."""

import time
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence

from jttm.study.driver.jobs import Job, Jobs
from jttm.trainables.corpus import Flags
from jttm.trainables.methods import METHODS
from jttm.trainables.planning import Stage2Plan, plan_stage2
from jttm.trainables.records import Evaluation, Failure, Tally, Trial, trial_name
from jttm.trainables.scores import chosen_epoch, mean_scores
from jttm.trainables.store import Store

# A trial, and the evaluations so far of its trainings that are under way, by key.
TrialListener = Callable[[Trial, Mapping[str, Sequence[Evaluation]]], None]


class Ledger:
    """Queues only work whose input exists, so nothing waits while it holds a GPU, and no training twice."""

    def __init__(self, store: Store, on_trial: TrialListener) -> None:
        self.store, self.on_trial, self.recipe = store, on_trial, store.recipe()
        self.train = store.split("train")
        self.jobs = Jobs()
        self.waiting: list[Trial] = []  # for stage 1
        self.training: list[Trial] = []
        self.planned_rows: dict[str, list[float]] = defaultdict(list)  # of each training, by method
        self._failures: dict[str, Failure] = {}

    def need_stage1(self, seeds: Sequence[int]) -> None:
        epochs = self.recipe.stage1.epochs
        for seed in seeds:
            key = self.recipe.stage1_key(seed)
            if self._is_new(key) and not self.store.stage1(key, epochs).exists():
                self.jobs.add(Job(key, f"stage 1 seed {seed}", None, {}, seed, epochs * len(self.train)))

    def has_input(self, method: str, seeds: Sequence[int]) -> bool:
        keys = map(self.recipe.stage1_key, seeds)
        return not METHODS[method].needs_stage1 or not any(key in self.jobs.open for key in keys)

    def stage1_failure(self, seeds: Sequence[int]) -> Failure | None:
        failure = self._first_failure([self.recipe.stage1_key(seed) for seed in seeds])
        return Failure(message=f"stage 1 failed: {failure['message']}", repeatable=False) if failure else None

    def open(self, trial: Trial) -> None:
        if METHODS[trial["method"]].needs_stage1:
            self.need_stage1(trial["seeds"])
        self.waiting.append(trial)
        self._plan_what_is_ready()

    def need_weights(self, trial: Trial, seed: int) -> None:
        """Train again for weights that were dropped while their training was no method's best."""
        key = trial["runs"][trial["seeds"].index(seed)]
        if self._is_new(key) and not self.store.weights(key).exists():
            self._queue(trial, self._stage2_plan(trial, seed))

    def evaluated(self, key: str, evaluation: Evaluation) -> None:
        job = self.jobs.open[key]
        # A job that lost its worker starts again from epoch 1.
        job.evaluations = [*job.evaluations[: evaluation["epoch"] - 1], evaluation]
        for trial in self.training:
            if key in trial["runs"]:
                self._announce(trial)

    def ended(self, key: str, failure: Failure | None) -> None:
        self.jobs.end(key)
        if failure:
            self._failures[key] = failure
        for trial in [trial for trial in self.training if key in trial["runs"]]:
            self._settle(trial)
        self._plan_what_is_ready()

    def _is_new(self, key: str) -> bool:
        return key not in self.jobs.open and key not in self._failures

    def _first_failure(self, keys: Sequence[str]) -> Failure | None:
        return next((self._failures[key] for key in keys if key in self._failures), None)

    def _plan_what_is_ready(self) -> None:
        for trial in [trial for trial in self.waiting if self.has_input(trial["method"], trial["seeds"])]:
            self.waiting.remove(trial)
            failure = self.stage1_failure(trial["seeds"]) if METHODS[trial["method"]].needs_stage1 else None
            if failure:
                self._end(trial, failure)
            else:
                self._plan(trial)

    def _stage2_plan(self, trial: Trial, seed: int) -> Stage2Plan:
        confirm = trial["phase"] == "confirm"
        return plan_stage2(self.store, self.recipe, self.train, trial["method"], trial["params"], seed, confirm)

    def _plan(self, trial: Trial) -> None:
        plans = [self._stage2_plan(trial, seed) for seed in trial["seeds"]]
        trial["runs"] = [plan.key for plan in plans]
        trial["errors"] = self._tally([plan.weighting.errors for plan in plans])
        trial["outliers"] = self._tally([plan.weighting.outliers for plan in plans])
        self.training.append(trial)
        self.store.write_trial(trial)
        self._announce(trial)
        for plan in plans:
            self.planned_rows[trial["method"]].append(plan.rows)
            if self._is_new(plan.key) and not self.store.stage2(plan.key).exists():
                self._queue(trial, plan)
        self._settle(trial)

    def _queue(self, trial: Trial, plan: Stage2Plan) -> None:
        title = trial_name(trial) + (f" seed {plan.seed}" if len(trial["seeds"]) > 1 else "")
        confirm = trial["phase"] == "confirm"
        self.jobs.add(Job(plan.key, title, trial["method"], trial["params"], plan.seed, plan.rows, confirm))

    def _settle(self, trial: Trial) -> None:
        if any(key in self.jobs.open for key in trial["runs"]):
            return
        self.training.remove(trial)
        failure = self._first_failure(trial["runs"])
        if failure is None:
            runs = [self.store.stage2(key).run() for key in trial["runs"]]
            chosen = [chosen_epoch(run["evaluations"]) for run in runs]
            trial["by_seed"] = [evaluation["validation"] for evaluation in chosen]
            trial["validation"] = mean_scores(trial["by_seed"])
            trial["epochs"] = [evaluation["epoch"] for evaluation in chosen]
            trial["test"] = runs[0]["test"]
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
        counts = [self.train.count_by_group(flags) for flags in flagged]
        groups = {name: sum(count[name] for count in counts) for name in self.train.groups}
        return Tally(total=sum(int(flags.sum()) for flags in flagged), groups=groups)
