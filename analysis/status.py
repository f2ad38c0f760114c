"""How far a study has come: the `status` JSON of docs/reference.md."""

from typing import Any

from jttm.analysis.selection import Selection
from jttm.trainables.store.store import Store


def status(store: Store) -> dict[str, Any]:
    manifest, activity, selection = store.manifest(), store.activity(), Selection.read(store)
    methods: dict[str, dict[str, Any]] = {}
    for method, plan in manifest["searches"].items():
        states = [trial["state"] for trial in selection.trials if trial["method"] == method]
        scores = selection.best_trials[method]["validation"] if method in selection.best_trials else None
        methods[method] = {
            "planned": max(plan["trials"], len(states)),
            "complete": states.count("complete"),
            "pruned": states.count("pruned"),
            "failed": states.count("failed"),
            "best_worst_group": scores["worst_group"] if scores else None,
        }
    hopeful = [
        name
        for name, own in methods.items()
        if name in selection.best_trials or own["complete"] + own["pruned"] + own["failed"] < own["planned"]
    ]
    ended = sum(trial["state"] != "running" for trials in selection.confirmations.values() for trial in trials)
    return {
        "name": manifest["name"],
        "state": activity["state"],
        "error": activity["error"],
        "warnings": activity["warnings"],
        "methods": methods,
        "confirmation": {"planned": max(ended, len(hopeful) * len(manifest["confirm_seeds"])), "ended": ended},
        "training": activity["training"],
        "seconds_left": activity["seconds_left"],
        "dashboard": activity.get("dashboard"),
    }
