"""Studies that diverge, cannot start, or are stopped, through real Ray."""

import signal

import optuna
import pytest

import jttm
from jttm.analysis.report.terminal import result_text
from jttm.study.tracking.sqlite import sqlite_url
from jttm.trainables.store.store import Store
from tests.support.commands import Command, run_jttm, stand_in_environment, wait_until
from tests.support.data import write_study
from tests.support.tracking import assert_stores_agree, mlflow_runs


def test_a_nan_loss_fails_its_trial_alone(toy, tmp_path):
    search = {"sampler": "grid", "space": {"learning_rate": [1e-3, 1e30]}}
    report = jttm.run(toy | {"methods": "erm", "search": search}, tmp_path / "out", progress=False)
    assert (report["state"], [trial["state"] for trial in report["trials"]]) == ("finished", ["complete", "failed"])
    assert "erm trial 1 failed: the loss became NaN" in result_text("report", report)
    assert "NaN" in mlflow_runs(tmp_path / "out")["erm trial 1"].data.tags["failure"]
    assert_stores_agree(tmp_path / "out")


def test_a_study_whose_stage_1_fails_exits_with_the_cause(toy, tmp_path):
    file = write_study(tmp_path / "study.yaml", toy)
    out = tmp_path / "out"
    command = run_jttm("run", file, "--out", out, "--set", "training.learning_rate=1e30", "--set", "search.trials=2")
    assert (command.status, command.processes()) == (1, [])
    assert command.stderr.splitlines()[-1].startswith("jttm: stage 1 failed: the loss became NaN")
    report = jttm.report(out)
    assert (report["state"], report["methods"]["erm"]["validation"]) == ("failed", None)
    assert "erm trial 0 failed" in result_text("report", report)
    assert_stores_agree(out)


def test_resources_that_the_machine_lacks_are_refused(toy, tmp_path):
    with pytest.raises(jttm.InputError, match="asks for 9999 CPUs"):
        jttm.run(toy, tmp_path / "out", overrides={"resources.cpus": 9999}, progress=False)
    assert jttm.report(tmp_path / "out")["trials"] == []


def test_a_study_survives_ctrl_c_a_kill_and_a_dead_worker(toy, tmp_path):
    study = toy | {
        "methods": ["erm", "jtt-m"],
        "search": {"trials": 7, "max_average_drop": 0.1},
        "confirm": {"seeds": 2},
    }
    study["training"]["epochs"] = 8
    file = write_study(tmp_path / "study.yaml", study)
    store = Store(tmp_path / "out")

    def start_and_wait_for_a_run():
        before = len(store.runs("stage2"))
        command = Command("run", file, "--out", store.folder)
        wait_until(lambda: len(store.runs("stage2")) > before or command.process.poll() is not None)
        return command

    command = start_and_wait_for_a_run()
    assert jttm.status(store.folder)["state"] == "running"
    assert len(command.processes()) > 4
    command.process.send_signal(signal.SIGINT)
    assert (command.wait().status, command.processes()) == (130, [])
    assert "The same command resumes" in command.stderr and "Traceback" not in command.stderr
    assert jttm.status(store.folder)["state"] == "interrupted"
    assert "RUNNING" not in {run.info.status for run in mlflow_runs(store.folder).values()}

    command = start_and_wait_for_a_run()
    command.process.kill()
    command.wait()
    assert jttm.status(store.folder)["state"] == "interrupted"
    wait_until(lambda: not command.processes(), seconds=40)
    kept = {run.name: run.run() for run in store.runs("stage2")}

    command = Command("run", file, "--out", store.folder)
    workers = wait_until(lambda: [p for p in command.processes() if p.name().startswith("ray::Implicit")])
    with pytest.raises(jttm.InputError, match="another jttm is running"):
        jttm.run(file, store.folder)
    workers[0].kill()
    assert command.wait().status == 0, command.stderr
    assert [trial["state"] for trial in jttm.report(store.folder)["trials"]] == ["complete"] * 8
    assert kept.items() <= {run.name: run.run() for run in store.runs("stage2")}.items()
    assert list(store.folder.glob("**/.draft-*")) == []
    assert_stores_agree(store.folder)


def test_a_pruned_study_survives_sigterm_and_running_out_of_time(toy, tmp_path):
    search = {"trials": 24, "sampler": "random", "pruner": "median"}
    study = toy | {"methods": "jtt-m", "search": search, "resources": {"cpus": 0.25, "slots": 3}}
    file = write_study(tmp_path / "study.yaml", study)
    store = Store(tmp_path / "out")

    def start(seconds, *more):
        return Command("run", file, "--out", store.folder, *more, env=stand_in_environment(seconds))

    def assert_nothing_runs():
        assert jttm.status(store.folder)["state"] == "interrupted"
        assert "RUNNING" not in {run.info.status for run in mlflow_runs(store.folder).values()}
        optuna_trials = optuna.load_study(study_name="jtt-m", storage=sqlite_url(store.folder / "optuna.db")).trials
        assert {trial.state.name for trial in optuna_trials} == {"COMPLETE", "PRUNED", "WAITING"}

    command = start(2)
    wait_until(lambda: any(trial["state"] == "pruned" for trial in store.trials()))
    command.process.terminate()
    assert (command.wait().status, command.processes()) == (130, [])
    assert_nothing_runs()

    spent = (store.root / "budget.json").read_json()["seconds"]
    command = start(1000, "--set", f"max_hours={(spent + 20) / 3600}").wait()
    assert (command.status, command.processes()) == (0, [])
    assert "interrupted (max_hours ran out" in command.stdout and (store.folder / "report.html").exists()
    assert_nothing_runs()

    command = start(0.2, "--set", "max_hours=null").wait()
    assert command.status == 0 and "24/24 trials (" in command.stderr and " pruned)" in command.stderr
    assert_stores_agree(store.folder)
