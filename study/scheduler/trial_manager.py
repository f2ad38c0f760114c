"""Turn each trial into jobs for the runs that are not stored yet, and record its result."""

import time
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import Literal

from jttm.study.scheduler.history import reopened
from jttm.study.scheduler.jobs import Job, Jobs
from jttm.study.scheduler.stage1_cache import Stage1Cache
from jttm.study.scheduler.trial_metrics import TrialMetrics
from jttm.trainables.data.split import Flags
from jttm.trainables.keys import stage1_key
from jttm.trainables.metrics.scores import best_epoch, mean_scores
from jttm.trainables.parameters import Params
from jttm.trainables.pipeline.planning import RunSpec, Stage2Plan, plan_stage2
from jttm.trainables.store.records import Evaluation, Failure, IntermediateValue, RowCounts, Trial, trial_name
from jttm.trainables.store.store import Store

# It receives a trial that changed, and the evaluations so far of its unfinished runs, by key.
TrialCallback = Callable[[Trial, Mapping[str, Sequence[Evaluation]]], None]
ShouldPrune = Callable[[str, Sequence[IntermediateValue]], bool]  # It receives a method, and a trial's values.


class TrialManager:
    """Queues a job only once its inputs exist, so that no job waits on a GPU. No run is queued twice."""

    def __init__(self, store: Store, on_trial: TrialCallback, should_prune: ShouldPrune) -> None:
        self.store = store
        self.on_trial = on_trial
        self.manifest = store.manifest()
        spec = self.manifest.spec
        self.two_stage_methods = {name for name, traits in self.manifest.methods.items() if traits["needs_stage1"]}
        self.train = store.split("train")
        self.jobs = Jobs()
        self.metrics = TrialMetrics(store)
        self.cache = Stage1Cache(store, spec.stage1_cache)
        self.waiting: list[Trial] = []  # These trials wait for stage 1.
        self.training: list[Trial] = []
        self.planned_rows: dict[str, list[float]] = defaultdict(list)  # Each method's runs train on these rows.
        self._should_prune = should_prune
        self._check_at = sorted(spec.search.prune_at) if spec.search.pruner != "none" else []
        self._stage1_key = cache(partial(stage1_key, self.manifest))
        self._failures: dict[str, Failure] = {}
        self._stored_stage1: set[str] = set()
        self._pruned_checks: dict[str, list[IntermediateValue]] = {}

    def need_stage1(self, seeds: Sequence[int]) -> None:
        """Queue stage 1 for each of these seeds that has none in the study folder or the cache."""
        epochs = self.manifest.spec.stage1.epochs
        for seed in filter(self.lacks_stage1, seeds):
            key = self._stage1_key(seed)
            if self.store.stage1(key, epochs).exists() or self.cache.borrow(key, epochs):
                self._stage1_is_stored(key)
            else:
                self.jobs.add(Job(RunSpec("stage1", seed, key), f"stage 1 seed {seed}", epochs * len(self.train)))

    def has_stage1(self, seed: int) -> bool:
        return self._stage1_key(seed) in self._stored_stage1

    def lacks_stage1(self, seed: int) -> bool:
        """Return whether the seed's stage 1 is neither stored, queued nor failed."""
        return self._is_new(self._stage1_key(seed)) and not self.has_stage1(seed)

    def has_input(self, method: str, seeds: Sequence[int]) -> bool:
        keys = map(self._stage1_key, seeds)
        return method not in self.two_stage_methods or not any(key in self.jobs.open for key in keys)

    def waits_for_encoder(self, method: str) -> bool:
        """Return whether several of its trials wait for one encoder. One more trial would only wait too."""
        waiting = [job for job in self.jobs.waiting() if job.spec.method == method]
        awaited = [job.encoder for job in waiting if job.encoder in self.jobs.open]
        return len(set(awaited)) < len(awaited)

    def stage1_failure(self, seeds: Sequence[int]) -> Failure | None:
        failure = self._first_failure([self._stage1_key(seed) for seed in seeds])
        return Failure(message=f"stage 1 failed: {failure['message']}", repeatable=False) if failure else None

    def open(self, trial: Trial) -> None:
        if trial["method"] in self.two_stage_methods:
            self.need_stage1(trial["seeds"])
        self.waiting.append(trial)
        self._plan_what_is_ready()

    def plan_run(self, method: str, params: Params, seed: int, confirm: bool) -> Stage2Plan:
        return plan_stage2(self.store, self.manifest, self.train, method, params, seed, confirm)

    def need_weights(self, trial: Trial, seed: int) -> None:
        """Train a run again if its weights were deleted while it was not the best of any method."""
        key = trial["runs"][trial["seeds"].index(seed)]
        if not self._is_new(key) or self.store.weights(key).exists():
            return
        if trial["method"] in self.two_stage_methods and self.stage1_failure([seed]):
            return
        if (plan := self._stage2_plan(trial, seed)).key == key:
            self._queue(trial, plan, for_weights=True)
        else:  # Its stage 1 was built again, and on a GPU that gives other rows.
            trial.update(reopened(trial))
            self.open(trial)

    def progressed(self, key: str, fraction: float, seconds: float) -> None:
        job = self.jobs.open[key]
        job.fraction = fraction
        job.seconds = seconds
        for trial in self.trials_of(key):
            if not trial["left_queue"]:
                self._notify(trial)

    def evaluated(self, key: str, evaluation: Evaluation) -> None:
        job = self.jobs.open[key]
        # A job that lost its worker reports from its first evaluation again.
        job.evaluations = [
            *(earlier for earlier in job.evaluations if earlier["epoch"] < evaluation["epoch"]),
            evaluation,
        ]
        for trial in self.trials_of(key):
            self._notify(trial)

    def checked(self, key: str, check: IntermediateValue) -> None:
        job = self.jobs.open[key]
        job.checks = [*(earlier for earlier in job.checks if earlier["fraction"] < check["fraction"]), check]
        for trial in self.trials_of(key):
            if trial["checks"] and check["fraction"] <= trial["checks"][-1]["fraction"]:
                continue  # It passed this one before its run was interrupted.
            trial["checks"] = job.checks
            if self._should_prune(trial["method"], job.checks):
                self._prune(trial)
            else:
                self.store.write_trial(trial)
                self._notify(trial)

    def is_wanted(self, key: str) -> bool:
        """Return whether the job should go on. A run that several trials share does, until all of them are pruned."""
        job = self.jobs.open[key]
        return job.spec.kind == "stage1" or job.for_weights or bool(self.trials_of(key) or self.jobs.refits_of(key))

    def ended(self, key: str, failure: Failure | None) -> None:
        job = self.jobs.end(key)
        if failure:
            self._failures[key] = failure
            if failure["repeatable"]:
                self.store.checkpoints(key).remove()
            for refit in self.jobs.refits_of(key):
                self.ended(refit.key, failure)
        elif job.spec.kind == "stage1":
            self._stage1_is_stored(key)
        for trial in self.trials_of(key):
            self._end_if_finished(trial)
        self._plan_what_is_ready()

    def drop(self, key: str) -> None:
        """End a job that is no longer wanted."""
        self.jobs.end(key)
        self.store.checkpoints(key).remove()

    def _stage1_is_stored(self, key: str) -> None:
        self._stored_stage1.add(key)
        self.cache.lend(key, self.manifest.spec.stage1.epochs)

    def trials_of(self, key: str) -> list[Trial]:
        return [trial for trial in self.training if key in trial["runs"]]

    def _is_new(self, key: str) -> bool:
        return key not in self.jobs.open and key not in self._failures

    def _first_failure(self, keys: Sequence[str]) -> Failure | None:
        return next((self._failures[key] for key in keys if key in self._failures), None)

    def _plan_what_is_ready(self) -> None:
        for trial in [trial for trial in self.waiting if self.has_input(trial["method"], trial["seeds"])]:
            self.waiting.remove(trial)
            failure = self.stage1_failure(trial["seeds"]) if trial["method"] in self.two_stage_methods else None
            if failure:
                self._end(trial, "failed", failure)
            else:
                self._plan(trial)

    def _stage2_plan(self, trial: Trial, seed: int) -> Stage2Plan:
        return self.plan_run(trial["method"], trial["params"], seed, confirm=trial["phase"] == "confirm")

    def _plan(self, trial: Trial) -> None:
        plans = [self._stage2_plan(trial, seed) for seed in trial["seeds"]]
        trial["runs"] = [plan.key for plan in plans]
        trial["errors"] = self._count_rows([plan.sample_weights.errors for plan in plans])
        trial["outliers"] = self._count_rows([plan.sample_weights.outliers for plan in plans])
        self.training.append(trial)
        self.planned_rows[trial["method"]] += [(self._lacking_encoder(plan) or plan).rows for plan in plans]
        checks = self._pruned_checks.get(plans[0].key, [])
        if len(checks) > len(trial["checks"]) and self._check_at and self._should_prune(trial["method"], checks):
            trial["checks"] = checks
            self._prune(trial)
            return
        self.store.write_trial(trial)
        self._notify(trial)
        for plan in plans:
            if self._is_new(plan.key) and not self.store.stage2(plan.key).exists():
                # The pruner compares trials on the first seed, which they all share.
                may_be_pruned = trial["phase"] == "search" and plan is plans[0]
                self._queue(trial, plan, check_at=self._check_at if may_be_pruned else ())
        self._end_if_finished(trial)

    def _queue(self, trial: Trial, plan: Stage2Plan, check_at: Sequence[float] = (), for_weights: bool = False) -> None:
        title = trial_name(trial) + (f" seed {plan.spec.seed}" if len(trial["seeds"]) > 1 else "")
        encoder_key = plan.encoder.key if plan.encoder else None
        if encoder_key in self._failures:
            self._failures[plan.key] = self._failures[encoder_key]
            return
        if encoder := self._lacking_encoder(plan):
            self.jobs.add(Job(encoder.spec, title, encoder.rows))
        self.jobs.add(Job(replace(plan.spec, check_at=check_at), title, plan.rows, for_weights, encoder_key))

    def _lacking_encoder(self, plan: Stage2Plan) -> Stage2Plan | None:
        encoder = plan.encoder
        is_lacking = encoder and self._is_new(encoder.key) and not self.store.weights(encoder.key).exists()
        return encoder if is_lacking else None

    def _end_if_finished(self, trial: Trial) -> None:
        """End the trial if all of its runs have ended."""
        if any(key in self.jobs.open for key in trial["runs"]):
            return
        self.training.remove(trial)
        if failure := self._first_failure(trial["runs"]):
            self._end(trial, "failed", failure)
            return
        runs = [self.store.stage2(key).run() for key in trial["runs"]]
        best_epochs = [best_epoch(run["evaluations"]) for run in runs]
        trial["by_seed"] = [evaluation["validation"] for evaluation in best_epochs]
        trial["validation"] = mean_scores(trial["by_seed"])
        trial["epochs"] = [evaluation["epoch"] for evaluation in best_epochs]
        trial["test"] = runs[0]["test"]
        trial["checks"] = runs[0]["checks"]
        trial["metrics"] = self.metrics.of(trial)
        self._mark_left_queue(trial, max(run["seconds"] for run in runs))
        self._end(trial, "complete")

    def _prune(self, trial: Trial) -> None:
        self.training.remove(trial)
        self._pruned_checks[trial["runs"][0]] = trial["checks"]
        self._end(trial, "pruned")
        for job in self.jobs.waiting():
            if not self.is_wanted(job.key):
                self.drop(job.key)

    def _end(
        self, trial: Trial, state: Literal["complete", "pruned", "failed"], failure: Failure | None = None
    ) -> None:
        ended = trial | {"state": state, "failure": failure, "ended": time.time()}
        self.store.write_trial(ended)  # This comes first, so that MLflow never shows a result that a full disk lost.
        trial.update(ended)
        self._notify(trial)

    def _notify(self, trial: Trial) -> None:
        jobs = [self.jobs.open[key] for key in trial["runs"] if key in self.jobs.open]
        if started := [job.seconds for job in jobs if job.fraction or job.evaluations]:
            self._mark_left_queue(trial, max(started))
        self.on_trial(trial, {job.key: job.evaluations for job in jobs})

    def _mark_left_queue(self, trial: Trial, seconds_ago: float) -> None:
        trial["left_queue"] = trial["left_queue"] or max(trial["started"], time.time() - seconds_ago)

    def _count_rows(self, by_seed: Sequence[Flags | None]) -> RowCounts | None:
        flagged = [flags for flags in by_seed if flags is not None]
        if not flagged:
            return None
        counts = [self.train.groups.count_rows(flags) for flags in flagged]
        groups = {name: sum(count[name] for count in counts) for name in self.train.groups.names}
        return RowCounts(total=sum(int(flags.sum()) for flags in flagged), groups=groups)
