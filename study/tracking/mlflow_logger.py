"""Log a study to MLflow: one parent run, with a child run for each trial, race run and confirmation run."""

import math
import tempfile
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mlflow import MlflowClient
from mlflow.entities import Metric, Param, Run, RunTag

from jttm.analysis.results import Report
from jttm.study.tracking.background_logger import LiveEvaluations
from jttm.study.tracking.mlflow_artifacts import missing_package
from jttm.study.tracking.mlflow_database import ARTIFACTS, DATABASE, follow_move
from jttm.study.tracking.mlflow_metrics import (
    OUTCOME_METRIC_PREFIXES,
    Point,
    final_points,
    history_points,
    outcome_values,
    result_points,
)
from jttm.study.tracking.mlflow_settings import (
    BASIS_TAG,
    OUTCOME_TAG_PREFIXES,
    STUDY_RUN,
    outcome_basis,
    outcome_tags,
    study_params,
    study_tags,
    trial_params,
    trial_tags,
)
from jttm.study.tracking.mlflow_views import view_tags
from jttm.study.tracking.sqlite import ensure_database
from jttm.trainables.keys import stage1_key
from jttm.trainables.metrics.pooling import complete_runs_by_trial, pooled
from jttm.trainables.store.migrations import RENAMED, RENAMED_METHODS
from jttm.trainables.store.records import Evaluation, StudyState, Trial, trial_name
from jttm.trainables.store.store import PAGE, TABLES, Store

# MLflow has no status for a pruned run. The tag `state` distinguishes it from an interrupted one.
STATUS = {
    "complete": "FINISHED",
    "finished": "FINISHED",
    "failed": "FAILED",
    "pruned": "KILLED",
    "interrupted": "KILLED",
}
RUNS_PER_PAGE = 100


@dataclass
class _ChildRun:
    """What has been logged for one trial."""

    id: str
    has_ended: bool = False
    is_best: bool = False
    has_params: bool = False
    race_runs: int = 0  # Its validation scores include this many race runs.
    logged: set[tuple[str, int]] | None = None  # If None, the metrics' names and steps must be read from MLflow.


class MlflowLogger:
    """A Logger for the MLflow server at `uri`, or for the study folder's mlflow.db if `uri` is None."""

    def __init__(self, store: Store, uri: str | None) -> None:
        self._store = store
        self._manifest = store.manifest()
        self._is_shared = bool(uri)
        if uri is None:
            uri = ensure_database(store.folder / DATABASE, lambda url: MlflowClient(url).search_experiments())
            follow_move(store.folder)
        self._client = MlflowClient(uri)
        self._trials: dict[str, Trial] = {}
        self._children: dict[str, _ChildRun] = {}
        self._stage1: dict[int, list[Evaluation]] = {}

    def reconcile(self, trials: Sequence[Trial]) -> None:
        self._experiment = self._find_experiment()
        searched = dict.fromkeys(name for plan in self._manifest.searches.values() for name in plan["space"])
        for key, value in view_tags(searched).items():
            self._client.set_experiment_tag(self._experiment, key, value)
        parent = self._open_parent()
        self._trials = {trial_name(trial): trial for trial in trials}
        known = self._children
        self._children = {}
        to_delete = []
        race_runs = self._race_runs()
        for run in map(self._follow_rename, list(self._search_runs(parents=False))):
            tags = run.data.tags
            name = tags["jttm.run"]
            count = int(tags.get("race_runs", 0))
            trial = pooled(self._trials[name], race_runs[name][:count]) if name in self._trials else None
            if name in self._children or trial is None or not _can_update_to(run, trial):
                to_delete.append(run.info.run_id)
                continue
            is_best = tags.get("winner") == "true"
            child = _ChildRun(run.info.run_id, _ended_state(run) is not None, is_best, bool(run.data.params), count)
            self._children[name] = known[name] if name in known and known[name].id == child.id else child
            if tags["mlflow.parentRunId"] != self._parent:
                self._client.set_tag(child.id, "mlflow.parentRunId", self._parent)
        for run_id in to_delete:
            self._client.delete_run(run_id)
        # A changed study may be killed before its next report, so the earlier outcome is withdrawn now.
        if parent.data.tags.get(BASIS_TAG) != (basis := outcome_basis(self._manifest)):
            self._tag_best_trials({})
            self._replace_outcome(parent, {}, {})
            self._client.set_tag(self._parent, BASIS_TAG, basis)

    def update(self, trial: Trial, live_evaluations: LiveEvaluations) -> None:
        name = trial_name(trial)
        self._trials[name] = trial
        if name not in self._children:
            started = trial["left_queue"] or trial["ended"]
            if started is None:  # It is queued, and a run's start time cannot be changed later.
                return
            tags = trial_tags(self._manifest, trial) | {"mlflow.parentRunId": self._parent}
            run = self._client.create_run(self._experiment, _milliseconds(started), tags, name)
            self._children[name] = _ChildRun(run.info.run_id, logged=set())
        child = self._children[name]
        if child.has_ended:
            return
        if child.logged is None:
            child.logged = self._reopen(child.id)
        params = [] if child.has_params else _params(trial_params(self._manifest.spec, trial))
        points = self._points(trial, live_evaluations)
        new_points = [point for point in points if (point.name, point.step) not in child.logged]
        tags = {"state": trial["state"]}
        if trial["failure"]:
            tags["failure"] = trial["failure"]["message"]
        self._client.log_batch(child.id, _metrics(new_points), params, _tags(tags))
        child.has_params = True
        child.logged.update((point.name, point.step) for point in new_points)
        if trial["ended"] is not None:
            self._client.set_terminated(child.id, STATUS[trial["state"]], _milliseconds(trial["ended"]))
            child.has_ended = True
            child.logged = None

    def close(self, state: StudyState, report: Report | None) -> None:
        for child in self._children.values():
            if not child.has_ended:
                self._client.set_tag(child.id, "state", "interrupted")
                self._client.set_terminated(child.id, STATUS["interrupted"])
        self._log_pooled_scores()
        self._client.set_terminated(self._parent, STATUS[state])
        if report is not None:
            self._tag_best_trials({name: method["trial"] for name, method in report["methods"].items()})
            self._log_outcome(report)

    def _follow_rename(self, run: Run) -> Run:
        """Give a renamed method's run its new names. Its old parameters stay too, as MLflow cannot change one."""
        old = run.data.tags["method"]
        if old not in RENAMED_METHODS:
            return run
        name = RENAMED[old] + run.data.tags["jttm.run"].removeprefix(old)
        params = {RENAMED[key]: value for key, value in run.data.params.items() if key in RENAMED}
        self._client.update_run(run.info.run_id, name=name)
        self._client.log_batch(run.info.run_id, [], _params(params), _tags({"jttm.run": name, "method": RENAMED[old]}))
        return self._client.get_run(run.info.run_id)

    def _race_runs(self) -> dict[str, list[Trial]]:
        """Return the complete race runs by the name of their trial. Every other name has an empty list."""
        by_trial = complete_runs_by_trial(trial for trial in self._trials.values() if trial["phase"] == "race")
        return {
            name: by_trial[trial["method"], trial["number"]] if trial["phase"] == "search" else []
            for name, trial in self._trials.items()
        }

    def _log_pooled_scores(self) -> None:
        """Log each raced trial's mean over all its seeds. The UI shows this later step as the trial's score."""
        for name, runs in self._race_runs().items():
            child = self._children.get(name)
            if child and child.has_ended and len(runs) > child.race_runs:
                points = final_points(pooled(self._trials[name], runs), self._manifest.splits, time.time(), len(runs))
                self._client.log_batch(child.id, _metrics(points), tags=_tags({"race_runs": str(len(runs))}))
                child.race_runs = len(runs)

    def _reopen(self, run_id: str) -> set[tuple[str, int]]:
        """Mark an interrupted run as running again. Return its metrics' names and steps, so none is logged twice."""
        self._client.update_run(run_id, status="RUNNING")
        names = self._client.get_run(run_id).data.metrics
        return {(name, point.step) for name in names for point in self._client.get_metric_history(run_id, name)}

    def _tag_best_trials(self, numbers: Mapping[str, int | None]) -> None:
        """Tag the runs of each method's best trial, and no others, as `winner`."""
        for name, child in self._children.items():
            trial = self._trials[name]
            is_best = numbers.get(trial["method"]) == trial["number"]
            if child.is_best != is_best:
                self._client.set_tag(child.id, "winner", str(is_best).lower())
                child.is_best = is_best

    def _replace_outcome(self, parent: Run, values: Mapping[str, float], tags: Mapping[str, str]) -> None:
        """Make these the parent's only results. MLflow cannot delete a metric, so one that is left over becomes NaN."""
        logged = parent.data
        withdrawn = {
            name: math.nan
            for name, value in logged.metrics.items()
            if name.startswith(OUTCOME_METRIC_PREFIXES) and not math.isnan(value)
        }
        now = time.time()
        changed = [
            Point(name, value, now, 0)
            for name, value in {**withdrawn, **values}.items()
            if logged.metrics.get(name) != value
        ]
        self._client.log_batch(self._parent, _metrics(changed), tags=_tags(tags))
        for stale in [name for name in logged.tags if name.startswith(OUTCOME_TAG_PREFIXES) and name not in tags]:
            self._client.delete_tag(self._parent, stale)

    def _log_outcome(self, report: Report) -> None:
        """Log the scores, the verdicts and the report's files to the parent run."""
        parent = self._client.get_run(self._parent)
        self._replace_outcome(parent, dict(outcome_values(report)), outcome_tags(report))
        if missing_package(parent.info.artifact_uri):
            return
        self._client.log_dict(self._parent, dict(report), "report.json")
        with tempfile.TemporaryDirectory() as copies:
            for name in [PAGE, *(f"{TABLES}/{table}" for table in (self._store.root / TABLES).names())]:
                (self._store.root / name).fetch(Path(copies, name))
            self._client.log_artifacts(self._parent, copies)

    def _find_experiment(self) -> str:
        """Return the id of the study's experiment, which is created or restored if necessary."""
        name = self._manifest.spec.name
        experiment = self._client.get_experiment_by_name(name)
        if experiment is None:
            artifacts = None if self._is_shared else (self._store.folder / ARTIFACTS).as_uri()
            return self._client.create_experiment(name, artifacts)
        if experiment.lifecycle_stage != "active":
            self._client.restore_experiment(experiment.experiment_id)
        return str(experiment.experiment_id)

    def _search_runs(self, parents: bool) -> Iterator[Run]:
        """Yield this study's parent runs or its child runs."""
        relation = "=" if parents else "!="
        query = f"tags.`jttm.run` {relation} '{STUDY_RUN}'"
        if self._is_shared:  # Other studies may use the same experiment.
            query += f" AND tags.`jttm.study` = '{self._manifest.id}'"
        token = None
        while True:
            page = self._client.search_runs([self._experiment], query, max_results=RUNS_PER_PAGE, page_token=token)
            yield from page
            token = page.token
            if not token:
                return

    def _open_parent(self) -> Run:
        """Find or create the parent run, delete any duplicates of it, and mark it as running."""
        tags = study_tags(self._manifest)
        parents = list(self._search_runs(parents=True))
        if not parents:
            parents = [self._client.create_run(self._experiment, None, tags, self._manifest.spec.name)]
        *duplicates, parent = parents
        for run in duplicates:
            self._client.delete_run(run.info.run_id)
        self._parent: str = parent.info.run_id
        self._client.update_run(self._parent, status="RUNNING")
        self._client.log_batch(self._parent, [], _params(study_params(self._manifest)), _tags(tags))
        return parent

    def _points(self, trial: Trial, live_evaluations: LiveEvaluations) -> Iterator[Point]:
        """Yield all of the trial's metric values so far."""
        sizes = self._manifest.splits["validation"]["groups"]
        seeds = trial["seeds"]
        yield from result_points(trial, self._manifest.splits)
        if not trial["runs"]:
            return
        traits = self._manifest.methods[trial["method"]]
        if traits["needs_stage1"]:
            epochs = int(trial["params"]["erm_epochs"])
            yield from history_points("stage1", {seed: self._stage1_history(seed)[:epochs] for seed in seeds}, sizes)
        stage2 = {}
        encoders = {}
        for seed, key in zip(seeds, trial["runs"], strict=True):
            folder = self._store.stage2(key)
            is_stored = key not in live_evaluations and folder.exists()
            stage2[seed] = folder.run()["evaluations"] if is_stored else live_evaluations.get(key, [])
            if is_stored and traits["has_refit"]:
                encoders[seed] = self._store.stage2(folder.run()["encoder"])
        yield from history_points("stage2", stage2, sizes)
        if len(encoders) == len(seeds) and all(folder.exists() for folder in encoders.values()):
            histories = {seed: folder.run()["evaluations"] for seed, folder in encoders.items()}
            yield from history_points("encoder", histories, sizes)

    def _stage1_history(self, seed: int) -> list[Evaluation]:
        if seed not in self._stage1:
            folder = self._store.stage1(stage1_key(self._manifest, seed), self._manifest.spec.stage1.epochs)
            self._stage1[seed] = folder.run()["evaluations"]
        return self._stage1[seed]


def _ended_state(run: Run) -> str | None:
    """Return the trial's final state as the run records it, or None if the run is running or was interrupted."""
    if run.info.status == "KILLED":
        return "pruned" if run.data.tags.get("state") == "pruned" else None
    return {"FINISHED": "complete", "FAILED": "failed"}.get(run.info.status)


def _can_update_to(run: Run, trial: Trial) -> bool:
    """Return whether the run can be updated to show `trial`. Logged parameters and results cannot be changed."""
    if any(run.data.params.get(name, str(value)) != str(value) for name, value in trial["params"].items()):
        return False
    score = run.data.metrics.get("validation/worst_group")
    is_same_score = score is None or bool(trial["validation"] and trial["validation"]["worst_group"] == score)
    return is_same_score and _ended_state(run) in (None, trial["state"])


def _milliseconds(seconds: float) -> int:
    return round(1000 * seconds)


def _metrics(points: Iterable[Point]) -> list[Metric]:
    return [Metric(point.name, point.value, _milliseconds(point.time), point.step) for point in points]


def _params(values: Mapping[str, Any]) -> list[Param]:
    return [Param(name, str(value)) for name, value in values.items()]


def _tags(values: Mapping[str, str]) -> list[RunTag]:
    return [RunTag(*tag) for tag in values.items()]
