"""A whole study, as a user sees it: the command's output, the report, Optuna and MLflow."""

import json
import os
import shutil
import signal
import urllib.request

import optuna
import optuna_dashboard
import pytest
import werkzeug
from mlflow import MlflowClient

import jttm
from jttm.study.tracking.mlflow_metrics import group_key
from jttm.study.tracking.sqlite import sqlite_url
from jttm.trainables.keys import stage1_key
from jttm.trainables.store.store import Store
from tests.support.commands import Command, run_jttm
from tests.support.data import ODD_LABELS
from tests.support.tracking import assert_stores_agree, mlflow_runs

GROUPS = [f"{label}/{value}" for label in ODD_LABELS for value in ("no negation", "negation")]


def test_it_shows_progress_then_a_table_and_what_to_run_next(finished):
    stdout = finished.command.stdout
    stderr = finished.command.stderr
    expected = [*GROUPS, "worst group", "jtt-m vs erm", "jttm ui '", "Next: ", "guessing scores 50.0"]
    assert [text for text in expected if text not in stdout] == [] and "export DIR" not in stdout
    assert "7/7 trials | 9/9 confirmation runs | best validation worst group: erm" in stderr and " left" in stderr
    assert [
        line for line in stderr.splitlines() if not line.startswith(("Study ", "Warning: ")) and "/7 trials" not in line
    ] == []


def test_it_leaves_no_process_and_no_file_outside_its_folder(finished):
    assert finished.left == []
    assert list(finished.cwd.iterdir()) == []
    assert {path.name for path in finished.home.iterdir()} <= {".cache"}  # matplotlib's list of fonts


def test_the_report_has_the_documented_shape(finished):
    report = json.loads(run_jttm("report", finished.folder, "--json").stdout)
    assert report == jttm.report(finished.folder)
    assert (report["state"], report["work"]["stage1_runs"]) == ("finished", 2 + 3)
    assert [(trial["method"], trial["number"]) for trial in report["trials"]] == [
        ("erm", 0),
        *((method, number) for method in ("jtt", "jtt-m") for number in range(3)),
    ]
    assert report["trials"][4]["params"] == {"erm_epochs": 2, "upweight": 4, "mahalanobis_threshold": 0.95}
    for name, method in report["methods"].items():
        scores = [trial["validation"]["worst_group"] for trial in report["trials"] if trial["method"] == name]
        assert method["validation"]["worst_group"] == max(scores)
        assert list(method["validation"]["groups"]) == GROUPS
    assert all(0 <= trial["outliers"] <= trial["errors"] > 0 for trial in report["trials"][1:])


def test_status_counts_the_trials(finished):
    assert "3 of 3" in run_jttm("status", finished.folder).stdout
    assert jttm.status(finished.folder)["methods"]["erm"]["complete"] == 1


def test_optuna_mlflow_and_the_report_agree(finished):
    assert_stores_agree(finished.folder)


def test_mlflow_holds_every_group_at_every_evaluation_of_both_stages(finished):
    client = MlflowClient(sqlite_url(finished.folder / "mlflow.db"))
    store = Store(finished.folder)
    run = mlflow_runs(finished.folder)["jtt-m trial 0"]
    trial = store.trials()[4]
    manifest = store.manifest()
    folders = {
        "stage1": [store.stage1(stage1_key(manifest, seed), 2) for seed in (0, 1)],
        "stage2": [store.stage2(key) for key in trial["runs"]],
    }

    def curve(name):
        return [(point.step, point.value) for point in client.get_metric_history(run.info.run_id, name)]

    for stage, by_seed in folders.items():
        first, second = ([e["validation"] for e in folder.run()["evaluations"]] for folder in by_seed)
        for metric in ("worst_group", "average"):
            assert curve(f"{stage}/seed1/{metric}") == [(1, second[0][metric]), (2, second[1][metric])]
            assert curve(f"{stage}/{metric}") == [(e + 1, (first[e][metric] + second[e][metric]) / 2) for e in (0, 1)]
        for group, size in manifest.splits["validation"]["groups"].items():
            correct = [first[e]["groups"][group]["correct"] + second[e]["groups"][group]["correct"] for e in (0, 1)]
            assert curve(f"{stage}/accuracy/{group_key(group)}") == [(e + 1, correct[e] / (2 * size)) for e in (0, 1)]
            assert curve(f"{stage}/size/{group_key(group)}") == [(1, size), (2, size)]

    for kind in ("errors", "outliers"):
        assert sum(run.data.metrics[f"{kind}/{group_key(group)}"] for group in GROUPS) == trial[kind]["total"]
    assert run.data.tags["fingerprint.train"] == jttm.check(finished.file)["splits"]["train"]["fingerprint"]
    assert len(run.data.tags["model.revision"]) == 40
    assert run.data.tags["version.optuna"] == optuna.__version__
    assert run.data.params["training.learning_rate"] == "0.0005"


@pytest.mark.parametrize("loss", ["files", "runs"])
def test_a_second_run_trains_nothing_and_restores_mlflow_and_optuna(finished, tmp_path, loss):
    folder = shutil.copytree(finished.folder, tmp_path / "copy")
    if loss == "files":
        (folder / "mlflow.db").unlink()
        (folder / "optuna.db").unlink()
    else:
        for name in ("jtt trial 1", jttm.status(folder)["name"]):
            MlflowClient(sqlite_url(folder / "mlflow.db")).delete_run(mlflow_runs(folder)[name].info.run_id)
    runs = [run.run() for run in Store(folder).runs("stage2")]
    assert jttm.run(finished.file, folder, progress=False) == jttm.report(finished.folder)
    assert [run.run() for run in Store(folder).runs("stage2")] == runs
    assert_stores_agree(folder)


def test_the_parent_run_holds_the_comparisons_and_the_report_wherever_the_folder_moves(finished, tmp_path):
    folder = shutil.copytree(finished.folder, tmp_path / "moved? 100%")
    shutil.rmtree(folder / "mlflow-artifacts")
    report = jttm.run(finished.file, folder, progress=False)
    parent = mlflow_runs(folder)[report["name"]]
    for comparison in report["comparisons"]:
        name = f"compare/{comparison['a']} vs {comparison['b']}/{comparison['metric']}"
        assert parent.data.metrics[f"{name}/difference"] == comparison["difference"]
        assert parent.data.tags[name] == comparison["verdict"]
    client = MlflowClient(sqlite_url(folder / "mlflow.db"))
    assert {file.path for file in client.list_artifacts(parent.info.run_id)} == {"report.html", "report.json", "tables"}
    [logged] = (folder / "mlflow-artifacts").rglob("report.html")
    assert logged.read_bytes() == (folder / "report.html").read_bytes()


def test_optuna_dashboard_opens_the_store(finished, tmp_path):
    application = optuna_dashboard.wsgi(
        sqlite_url(shutil.copyfile(finished.folder / "optuna.db", tmp_path / "copy.db"))
    )
    client = werkzeug.Client(application)
    studies = {study["study_name"]: study["study_id"] for study in client.get("/api/studies").json["study_summaries"]}
    assert list(studies) == ["erm", "jtt", "jtt-m"]
    shown = [trial["values"][0] for trial in client.get(f"/api/studies/{studies['jtt-m']}").json["trials"]]
    assert shown == [trial["validation"]["worst_group"] for trial in jttm.report(finished.folder)["trials"][4:]]


def test_damaged_tracking_databases_are_set_aside_and_written_again(finished, tmp_path):
    folder = shutil.copytree(finished.folder, tmp_path / "copy")
    (folder / "optuna.db").write_text("not a database " * 100)
    os.truncate(folder / "mlflow.db", (folder / "mlflow.db").stat().st_size // 2)
    assert jttm.run(finished.file, folder, progress=False) == jttm.report(finished.folder)
    assert (folder / "optuna.db.damaged").read_text().startswith("not a database")
    assert_stores_agree(folder)


def test_the_ui_serves_the_study_and_ends_cleanly(finished):
    command = Command("ui", finished.folder)
    try:
        url = next(word for word in command.process.stdout.readline().split() if word.startswith("http://127.0.0.1:"))
        with urllib.request.urlopen(f"{url}/api/2.0/mlflow/experiments/search?max_results=9", timeout=60) as answer:
            names = [experiment["name"] for experiment in json.load(answer)["experiments"]]
    finally:
        command.process.send_signal(signal.SIGINT)
        command.wait(60)
    assert "odd 100% 'names'" in names
    assert (command.status, command.processes()) == (130, [])
