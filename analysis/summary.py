"""A study's status and results, in the JSON shapes of docs/reference.md."""

from typing import Any

from jttm.analysis.selection import best_trial
from jttm.trainables.records import Trial
from jttm.trainables.store import Store


def status(store: Store) -> dict[str, Any]:
    manifest = store.manifest()
    activity = store.activity()
    trials = store.trials()
    methods = {}
    for method, plan in manifest["searches"].items():
        states = [trial["state"] for trial in trials if trial["method"] == method]
        best = best_trial(trials, method)
        methods[method] = {
            "planned": max(plan["trials"], len(states)),
            "complete": states.count("complete"),
            "failed": states.count("failed"),
            "best_worst_group": best["validation"]["worst_group"] if best and best["validation"] else None,
        }
    return {
        "name": manifest["name"],
        "state": activity["state"],
        "error": activity["error"],
        "methods": methods,
        "training": activity["training"],
        "seconds_left": activity["seconds_left"],
    }


def report(store: Store) -> dict[str, Any]:
    manifest = store.manifest()
    activity = store.activity()
    order = list(manifest["searches"])
    trials = sorted(store.trials(), key=lambda trial: order.index(trial["method"]))
    return {
        "name": manifest["name"],
        "state": activity["state"],
        "error": activity["error"],
        "warnings": manifest["warnings"] + activity["warnings"],
        "groups": manifest["splits"]["validation"]["groups"],
        "work": {"stage1_runs": len(store.runs("stage1")), "stage2_runs": len(store.runs("stage2"))},
        "trials": [_trial(trial) for trial in trials if trial["state"] != "running"],
        "methods": {method: _method(best_trial(trials, method)) for method in order},
        "comparisons": [],
    }


def _trial(trial: Trial) -> dict[str, Any]:
    return {
        "method": trial["method"],
        "number": trial["number"],
        "params": trial["params"],
        "state": trial["state"],
        "validation": trial["validation"],
        "epochs": trial["epochs"],
        "errors": trial["errors"]["total"] if trial["errors"] else None,
        "outliers": trial["outliers"]["total"] if trial["outliers"] else None,
        "failure": trial["failure"]["message"] if trial["failure"] else None,
    }


def _method(best: Trial | None) -> dict[str, Any]:
    return {
        "trial": best["number"] if best else None,
        "params": best["params"] if best else None,
        "validation": best["validation"] if best else None,
        "test": [],
    }
