"""Summarise a study's progress."""

from jttm.analysis.results import MethodProgress, Status
from jttm.analysis.selection import Selection
from jttm.trainables.store.records import has_stopped_early
from jttm.trainables.store.store import Store


def status(store: Store) -> Status:
    """Return what `jttm status --json` prints."""
    manifest = store.manifest()
    activity = store.activity()
    selection = Selection.read(store)
    methods: dict[str, MethodProgress] = {}
    for method, plan in manifest.searches.items():
        states = [trial["state"] for trial in selection.trials if trial["method"] == method]
        scores = selection.best_trials[method]["validation"] if method in selection.best_trials else None
        race = selection.races.get(method)
        has_stopped = race and has_stopped_early(race, plan)
        methods[method] = {
            "planned": len(states) if has_stopped else max(plan["trials"], len(states)),
            "complete": states.count("complete"),
            "pruned": states.count("pruned"),
            "failed": states.count("failed"),
            "best_worst_group": scores["worst_group"] if scores else None,
        }
    # A method gets confirmation runs if it has a best trial, or may still get one.
    to_confirm = [
        name
        for name, counts in methods.items()
        if name in selection.best_trials or counts["complete"] + counts["pruned"] + counts["failed"] < counts["planned"]
    ]
    ended = sum(trial["state"] != "running" for trials in selection.confirmations.values() for trial in trials)
    planned = max(ended, len(to_confirm) * len(manifest.spec.confirm_seeds))
    return {
        "name": manifest.spec.name,
        "state": activity["state"],
        "error": activity["error"],
        "warnings": activity["warnings"],
        "methods": methods,
        "confirmation": {"planned": planned, "ended": ended},
        "race_runs": sum(run["state"] != "running" for run in selection.race_runs),
        "training": activity["training"],
        "seconds_left": activity["seconds_left"],
        "dashboard": activity.get("dashboard"),
    }
