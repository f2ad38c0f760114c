"""In DIR/mlflow.db or on a server: a parent run for the study, and a child run for each trial and confirmation."""

import tempfile
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mlflow import MlflowClient
from mlflow.entities import Metric, Param, Run, RunTag

from jttm.study.tracking.background_logger import UnderWay
from jttm.study.tracking.mlflow_database import ARTIFACTS, DATABASE, follow_move
from jttm.study.tracking.mlflow_metrics import Point, history_points, result_points
from jttm.study.tracking.mlflow_report import outcome_tags, outcome_values
from jttm.study.tracking.mlflow_settings import STUDY_RUN, study_params, study_tags, trial_params, trial_tags
from jttm.study.tracking.mlflow_views import view_tags
from jttm.study.tracking.sqlite import ensure_database
from jttm.trainables.methods.traits import method_traits
from jttm.trainables.store.records import Evaluation, StudyState, Trial, trial_name
from jttm.trainables.store.store import PAGE, TABLES, Store

# MLflow has no status for a pruned run. The tag `state` tells it from one that was interrupted.
STATUS = {
    "complete": "FINISHED",
    "finished": "FINISHED",
    "failed": "FAILED",
    "pruned": "KILLED",
    "interrupted": "KILLED",
}
RUNS_IN_A_PAGE = 100


@dataclass
class _Child:
    id: str
    has_ended: bool = False
    is_winner: bool = False
    logged: set[tuple[str, int]] | None = None  # names and steps; None until this start has written to the run


class MlflowLogger:
    def __init__(self, store: Store, uri: str | None) -> None:
        self._store, self._manifest, self._study_config, self._is_shared = (
            store,
            store.manifest(),
            store.study_config(),
            bool(uri),
        )
        if uri is None:
            uri = ensure_database(store.folder / DATABASE, lambda url: MlflowClient(url).search_experiments())
            follow_move(store.folder)
        self._client = MlflowClient(uri)
        self._trials: dict[str, Trial] = {}
        self._children: dict[str, _Child] = {}
        self._stage1: dict[int, list[Evaluation]] = {}

    def survey(self, trials: Sequence[Trial]) -> None:
        self._experiment = self._find_experiment()
        searched = dict.fromkeys(name for plan in self._manifest["searches"].values() for name in plan["space"])
        for tag in view_tags(searched).items():
            self._client.set_experiment_tag(self._experiment, *tag)
        self._open_parent()
        self._trials = {trial_name(trial): trial for trial in trials}
        known, self._children, surplus = self._children, {}, []
        for run in self._own_runs("!="):
            name, tags = run.data.tags["jttm.run"], run.data.tags
            if name in self._children or name not in self._trials or not _can_become(run, self._trials[name]):
                surplus.append(run.info.run_id)
                continue
            child = _Child(run.info.run_id, _ended_state(run) is not None, tags.get("winner") == "true")
            self._children[name] = known[name] if name in known and known[name].id == child.id else child
            if tags["mlflow.parentRunId"] != self._parent:
                self._client.set_tag(child.id, "mlflow.parentRunId", self._parent)
        for run_id in surplus:
            self._client.delete_run(run_id)

    def update(self, trial: Trial, under_way: UnderWay) -> None:
        name = trial_name(trial)
        self._trials[name] = trial
        if name not in self._children:
            tags = trial_tags(self._manifest, self._study_config, trial) | {"mlflow.parentRunId": self._parent}
            run = self._client.create_run(self._experiment, _milliseconds(trial["started"]), tags, name)
            self._children[name] = _Child(run.info.run_id, logged=set())
        child = self._children[name]
        if child.has_ended:
            return
        if child.logged is None:
            child.logged = self._take_up(child.id)
        params = [] if child.logged else _params(trial_params(self._study_config, trial))
        points = [point for point in self._points(trial, under_way) if (point.name, point.step) not in child.logged]
        tags = {"state": trial["state"]} | ({"failure": trial["failure"]["message"]} if trial["failure"] else {})
        self._client.log_batch(child.id, _metrics(points), params, _tags(tags))
        child.logged.update((point.name, point.step) for point in points)
        if trial["ended"] is not None:
            self._client.set_terminated(child.id, STATUS[trial["state"]], _milliseconds(trial["ended"]))
            child.has_ended, child.logged = True, None

    def close(self, state: StudyState, report: Mapping[str, Any] | None) -> None:
        for child in self._children.values():
            if not child.has_ended:
                self._client.set_tag(child.id, "state", "interrupted")
                self._client.set_terminated(child.id, STATUS["interrupted"])
        self._client.set_terminated(self._parent, STATUS[state])
        if report is not None:
            self._mark_winners(report)
            self._log_outcome(report)

    def _take_up(self, run_id: str) -> set[tuple[str, int]]:
        """A run that was cut short goes on, and no epoch stands twice in its curves."""
        self._client.update_run(run_id, status="RUNNING")
        names = self._client.get_run(run_id).data.metrics
        return {(name, point.step) for name in names for point in self._client.get_metric_history(run_id, name)}

    def _mark_winners(self, report: Mapping[str, Any]) -> None:
        for name, child in self._children.items():
            trial = self._trials[name]
            if child.is_winner != (is_winner := report["methods"][trial["method"]]["trial"] == trial["number"]):
                self._client.set_tag(child.id, "winner", str(is_winner).lower())

    def _log_outcome(self, report: Mapping[str, Any]) -> None:
        logged, tags, now = self._client.get_run(self._parent).data, outcome_tags(report), time.time()
        changed = [
            Point(name, value, now, 0) for name, value in outcome_values(report) if logged.metrics.get(name) != value
        ]
        self._client.log_batch(self._parent, _metrics(changed), tags=_tags(tags))
        for stale in [name for name in logged.tags if name.startswith("compare/") and name not in tags]:
            self._client.delete_tag(self._parent, stale)
        self._client.log_dict(self._parent, dict(report), "report.json")
        with tempfile.TemporaryDirectory() as copies:
            for name in [PAGE, *(f"{TABLES}/{table}" for table in (self._store.root / TABLES).names())]:
                (self._store.root / name).fetch(Path(copies, name))
            self._client.log_artifacts(self._parent, copies)

    def _find_experiment(self) -> str:
        name = self._manifest["name"]
        experiment = self._client.get_experiment_by_name(name)
        if experiment is None:
            artifacts = None if self._is_shared else (self._store.folder / ARTIFACTS).as_uri()
            return self._client.create_experiment(name, artifacts)
        if experiment.lifecycle_stage != "active":
            self._client.restore_experiment(experiment.experiment_id)
        return str(experiment.experiment_id)

    def _own_runs(self, relation: str) -> Iterator[Run]:
        """With `=` the parent, with `!=` the children. On a server, other studies may share the experiment."""
        query = f"tags.`jttm.run` {relation} '{STUDY_RUN}'"
        query += f" AND tags.`jttm.study` = '{self._manifest['id']}'" if self._is_shared else ""
        token = None
        while True:
            page = self._client.search_runs([self._experiment], query, max_results=RUNS_IN_A_PAGE, page_token=token)
            yield from page
            if not (token := page.token):
                return

    def _open_parent(self) -> None:
        tags, name = study_tags(self._manifest, self._study_config), self._manifest["name"]
        *surplus, parent = list(self._own_runs("=")) or [self._client.create_run(self._experiment, None, tags, name)]
        for run in surplus:
            self._client.delete_run(run.info.run_id)
        self._parent: str = parent.info.run_id
        self._client.update_run(self._parent, status="RUNNING")
        self._client.log_batch(self._parent, [], _params(study_params(self._manifest, self._study_config)), _tags(tags))

    def _points(self, trial: Trial, under_way: UnderWay) -> Iterator[Point]:
        sizes, seeds = self._manifest["splits"]["validation"]["groups"], trial["seeds"]
        yield from result_points(trial, self._manifest["splits"])
        if not trial["runs"]:
            return
        if method_traits(self._manifest, trial["method"])["needs_stage1"]:
            epochs = int(trial["params"]["erm_epochs"])
            yield from history_points("stage1", {seed: self._stage1_history(seed)[:epochs] for seed in seeds}, sizes)
        stage2, encoders = {}, {}
        for seed, key in zip(seeds, trial["runs"], strict=True):
            folder = self._store.stage2(key)
            is_stored = key not in under_way and folder.exists()
            stage2[seed] = folder.run()["evaluations"] if is_stored else under_way.get(key, [])
            if is_stored and method_traits(self._manifest, trial["method"])["has_refit"]:
                encoders[seed] = self._store.stage2(folder.run()["encoder"])
        yield from history_points("stage2", stage2, sizes)
        if len(encoders) == len(seeds) and all(folder.exists() for folder in encoders.values()):
            yield from history_points(
                "encoder", {seed: own.run()["evaluations"] for seed, own in encoders.items()}, sizes
            )

    def _stage1_history(self, seed: int) -> list[Evaluation]:
        if seed not in self._stage1:
            folder = self._store.stage1(self._study_config.stage1_key(seed), self._study_config.stage1.epochs)
            self._stage1[seed] = folder.run()["evaluations"]
        return self._stage1[seed]


def _ended_state(run: Run) -> str | None:
    """The state of the trial whose end the run shows in full, if it does."""
    if run.info.status == "KILLED":
        return "pruned" if run.data.tags.get("state") == "pruned" else None
    return {"FINISHED": "complete", "FAILED": "failed"}.get(run.info.status)


def _can_become(run: Run, trial: Trial) -> bool:
    """Parameters cannot change, nor can a result."""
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
