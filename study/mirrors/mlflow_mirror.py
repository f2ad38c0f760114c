"""DIR/mlflow.db: a parent run for the study, and a child run for each trial and each confirmation."""

import json
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

from mlflow import MlflowClient
from mlflow.entities import Metric, Param, Run, RunTag

from jttm.analysis.report.page import PAGE, TABLES
from jttm.study.mirrors.mlflow_database import ARTIFACTS, DATABASE, follow_move
from jttm.study.mirrors.mlflow_metrics import Point, group_key, history_points, result_points
from jttm.study.mirrors.mlflow_report import LONGEST_TAG, outcome_tags, outcome_values
from jttm.study.mirrors.mlflow_views import view_tags
from jttm.study.mirrors.sqlite import ensure_database
from jttm.trainables.records import Evaluation, StudyState, Trial, trial_name
from jttm.trainables.store import Store

STATUS = {"complete": "FINISHED", "finished": "FINISHED", "failed": "FAILED", "interrupted": "KILLED"}
STUDY_RUN = "study"


@dataclass
class _OpenRun:
    id: str
    logged: set[tuple[str, int]] = field(default_factory=set)


class MlflowMirror:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._manifest = store.manifest()
        self._recipe = store.recipe()
        self._open: dict[str, _OpenRun] = {}

    def open(self, trials: Sequence[Trial]) -> None:
        url = ensure_database(self._store.folder / DATABASE, lambda url: MlflowClient(url).search_experiments())
        follow_move(self._store.folder)
        self._client = MlflowClient(url)
        self._experiment = self._find_experiment()
        searched = dict.fromkeys(name for plan in self._manifest["searches"].values() for name in plan["space"])
        for tag in view_tags(searched).items():
            self._client.set_experiment_tag(self._experiment, *tag)
        runs = {run.data.tags["jttm.run"]: run for run in self._own_runs()}
        self._parent = self._open_parent(runs.pop(STUDY_RUN, None))
        statuses = {trial_name(trial): STATUS.get(trial["state"]) for trial in trials}
        # A run that was cut short is replaced, so that no epoch stands twice in its curves.
        for name, run in list(runs.items()):
            if run.info.status != statuses.get(name):
                self._client.delete_run(runs.pop(name).info.run_id)
            elif run.data.tags["mlflow.parentRunId"] != self._parent:
                self._client.set_tag(run.info.run_id, "mlflow.parentRunId", self._parent)
        for trial in trials:
            if trial["state"] != "running" and trial_name(trial) not in runs:
                self.trial_changed(trial, {})

    def trial_changed(self, trial: Trial, under_way: Mapping[str, Sequence[Evaluation]]) -> None:
        name = trial_name(trial)
        if name not in self._open:
            self._open[name] = _OpenRun(self._create_child(trial))
        run = self._open[name]
        points = [point for point in self._points(trial, under_way) if (point.name, point.step) not in run.logged]
        self._log(run.id, points)
        run.logged.update((point.name, point.step) for point in points)
        if trial["ended"] is not None:
            if trial["failure"]:
                self._client.set_tag(run.id, "failure", trial["failure"]["message"])
            self._client.set_terminated(run.id, STATUS[trial["state"]], _milliseconds(trial["ended"]))
            del self._open[name]

    def close(self, state: StudyState, report: Mapping[str, Any] | None) -> None:
        for run in self._open.values():
            self._client.set_terminated(run.id, "KILLED")
        self._client.set_terminated(self._parent, STATUS[state])
        if report is not None:
            self._mark_winners(report)
            self._log_outcome(report)

    def _mark_winners(self, report: Mapping[str, Any]) -> None:
        for run in self._own_runs():
            tags = run.data.tags
            if "trial" in tags:
                is_winner = str(str(report["methods"][tags["method"]]["trial"]) == tags["trial"]).lower()
                if tags.get("winner") != is_winner:
                    self._client.set_tag(run.info.run_id, "winner", is_winner)

    def _log_outcome(self, report: Mapping[str, Any]) -> None:
        logged, tags, now = self._client.get_run(self._parent).data, outcome_tags(report), time.time()
        changed = [(name, value) for name, value in outcome_values(report) if logged.metrics.get(name) != value]
        self._log(self._parent, [Point(name, value, now, 0) for name, value in changed])
        self._client.log_batch(self._parent, tags=[RunTag(*tag) for tag in tags.items()])
        for stale in [name for name in logged.tags if name.startswith("compare/") and name not in tags]:
            self._client.delete_tag(self._parent, stale)
        self._client.log_dict(self._parent, dict(report), "report.json")
        self._client.log_artifact(self._parent, str(self._store.folder / PAGE))
        self._client.log_artifacts(self._parent, str(self._store.folder / TABLES), TABLES)

    def _find_experiment(self) -> str:
        name = self._manifest["name"]
        experiment = self._client.get_experiment_by_name(name)
        if experiment is None:
            artifacts = (self._store.folder / ARTIFACTS).as_uri()
            return self._client.create_experiment(name, artifacts)
        if experiment.lifecycle_stage != "active":
            self._client.restore_experiment(experiment.experiment_id)
        return str(experiment.experiment_id)

    def _own_runs(self) -> Iterator[Run]:
        token = None
        while True:
            page = self._client.search_runs([self._experiment], "tags.`jttm.run` LIKE '%'", page_token=token)
            yield from page
            if not (token := page.token):
                return

    def _open_parent(self, existing: Run | None) -> str:
        manifest = self._manifest
        # Parameters cannot change, so what a later start may change is in tags.
        tags = self._provenance() | {
            "jttm.run": STUDY_RUN,
            "phase": "study",
            "methods": ", ".join(manifest["searches"]),
            "trials": json.dumps({method: plan["trials"] for method, plan in manifest["searches"].items()}),
        }
        groups = {name for split in manifest["splits"].values() for name in split["groups"]}
        tags |= {f"group/{group_key(name)}": name[:LONGEST_TAG] for name in groups if group_key(name) != name}
        run_id: str = (
            existing or self._client.create_run(self._experiment, tags=tags, run_name=manifest["name"])
        ).info.run_id
        self._client.update_run(run_id, status="RUNNING")
        search = manifest["settings"]["search"]
        params = self._shared_params(manifest["seeds"]) | _prefixed("training", asdict(self._recipe.training))
        params |= {f"search.{key}": search[key] for key in ("sampler", "threshold_scale")}
        for plan in manifest["searches"].values():
            params |= {f"search.space.{name}": json.dumps(dimension) for name, dimension in plan["space"].items()}
        self._client.log_batch(run_id, params=_params(params), tags=[RunTag(*tag) for tag in tags.items()])
        return run_id

    def _create_child(self, trial: Trial) -> str:
        name = trial_name(trial)
        tags = self._provenance() | {
            "jttm.run": name,
            "mlflow.parentRunId": self._parent,
            "phase": trial["phase"],
            "method": trial["method"],
            "trial": str(trial["number"]),
        }
        run_id: str = self._client.create_run(self._experiment, _milliseconds(trial["started"]), tags, name).info.run_id
        training = asdict(self._recipe.training.updated(trial["params"]))
        params = (
            {"method": trial["method"], **trial["params"]}
            | self._shared_params(trial["seeds"])
            | _prefixed("training", training)
        )
        if "mahalanobis_threshold" in params:
            params["threshold_scale"] = self._recipe.threshold_scale
        self._client.log_batch(run_id, params=_params(params))
        return run_id

    def _shared_params(self, seeds: Sequence[int]) -> dict[str, Any]:
        model = self._recipe.model
        stage1 = {name: value for name, value in asdict(self._recipe.stage1).items() if name != "epochs"}
        return {
            "seeds": ", ".join(map(str, seeds)),
            "model.max_length": model.max_length,
            "model.head": model.head,
        } | _prefixed("stage1", stage1)

    def _provenance(self) -> dict[str, str]:
        model = {"model.name": self._recipe.model.name, "model.revision": self._recipe.model.revision}
        return (
            model
            | _prefixed("fingerprint", self._recipe.fingerprints)
            | _prefixed("version", self._manifest["versions"])
        )

    def _points(self, trial: Trial, under_way: Mapping[str, Sequence[Evaluation]]) -> Iterator[Point]:
        sizes, seeds = self._manifest["splits"]["validation"]["groups"], trial["seeds"]
        yield from result_points(trial, self._manifest["splits"])
        if not trial["runs"]:
            return
        if epochs := int(trial["params"].get("erm_epochs", 0)):
            folders = {seed: self._store.stage1(self._recipe.stage1_key(seed), epochs) for seed in seeds}
            yield from history_points("stage1", {s: f.run()["evaluations"][:epochs] for s, f in folders.items()}, sizes)
        stage2 = {}
        for seed, key in zip(seeds, trial["runs"], strict=True):
            folder = self._store.stage2(key)
            stage2[seed] = folder.run()["evaluations"] if folder.exists() else under_way.get(key, [])
        yield from history_points("stage2", stage2, sizes)

    def _log(self, run_id: str, points: Iterable[Point]) -> None:
        metrics = [Metric(point.name, point.value, _milliseconds(point.time), point.step) for point in points]
        if metrics:
            self._client.log_batch(run_id, metrics=metrics)


def _milliseconds(seconds: float) -> int:
    return round(1000 * seconds)


def _prefixed(prefix: str, values: Mapping[str, Any]) -> dict[str, Any]:
    return {f"{prefix}.{name}": value for name, value in values.items()}


def _params(values: Mapping[str, Any]) -> list[Param]:
    return [Param(name, str(value)) for name, value in values.items()]
