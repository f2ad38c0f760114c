"""Read MLflow and Optuna, and compare them with the study folder."""

import optuna
from mlflow import MlflowClient
from mlflow.entities import ViewType

import jttm
from jttm.study.tracking.optuna_logger import shared_study_name
from jttm.study.tracking.sqlite import sqlite_url
from jttm.trainables.store.records import trial_name
from jttm.trainables.store.store import Store
from tests.support.studies import summary


def mlflow_runs(folder, uri=None):
    """Return the runs by name. Assert that no name has two, counting deleted runs too on a server."""
    client = MlflowClient(uri or sqlite_url(folder / "mlflow.db"))
    experiment = client.get_experiment_by_name(jttm.status(folder)["name"]).experiment_id
    runs = client.search_runs(
        [experiment], max_results=50_000, run_view_type=ViewType.ALL if uri else ViewType.ACTIVE_ONLY
    )
    by_name = {run.info.run_name: run for run in runs}
    assert len(by_name) == len(runs)
    return by_name


LOGGED_STATES = {"complete": ("COMPLETE", "FINISHED"), "pruned": ("PRUNED", "KILLED"), "failed": ("FAIL", "FAILED")}


def assert_stores_agree(folder, mlflow=None, optuna_storage=None):
    """Assert that the report, Optuna and MLflow have every trial once, with the same parameters, state and score."""
    store = Store(folder)
    report = summary(store)
    runs = mlflow_runs(folder, mlflow)
    parent = runs.pop(report["name"])
    assert parent.info.status == report["state"].upper()
    studies = {
        name: optuna.load_study(
            study_name=shared_study_name(store.manifest(), name) if optuna_storage else name,
            storage=optuna_storage or sqlite_url(folder / "optuna.db"),
        )
        for name in report["methods"]
    }
    optuna_trials = {name: study.trials for name, study in studies.items()}
    assert sum(map(len, optuna_trials.values())) == len(report["trials"])
    for trial in report["trials"]:
        optuna_trial = optuna_trials[trial["method"]][trial["number"]]
        run = runs.pop(f"{trial['method']} trial {trial['number']}")
        score = trial["validation"] and trial["validation"]["worst_group"]
        checks = {round(100 * check["fraction"]): check["validation"]["worst_group"] for check in trial["checks"]}
        assert run.data.metrics.get("validation/worst_group") == score
        assert optuna_trial.value == (checks[max(checks)] if trial["state"] == "pruned" else score)
        assert optuna_trial.intermediate_values == checks
        assert run.data.metrics.get("check/worst_group") == (checks[max(checks)] if checks else None)
        assert (optuna_trial.state.name, run.info.status) == LOGGED_STATES[trial["state"]]
        assert (optuna_trial.params, run.data.tags["state"]) == (trial["params"], trial["state"])
        assert all(run.data.params[name] == str(value) for name, value in trial["params"].items())
        assert run.data.tags["mlflow.parentRunId"] == parent.info.run_id
    for race_run in store.trials("race"):
        run = runs.pop(trial_name(race_run)).data
        assert (run.tags["phase"], run.metrics["validation/average"]) == ("race", race_run["validation"]["average"])
    for name, method in report["methods"].items():
        assert method["race"] is None or studies[name].best_trial.number == method["trial"]
        assert method["validation"] is None or studies[name].best_value == method["validation"]["worst_group"]
        for scores in method["test"]:
            run = runs.pop(f"{name} trial {method['trial']} confirm seed {scores['seed']}").data
            assert (run.tags["phase"], run.tags["method"], run.tags["winner"]) == ("confirm", name, "true")
            assert run.metrics["test/worst_group"] == scores["worst_group"]
    assert runs == {}
