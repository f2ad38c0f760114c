"""A study's results: the `report` JSON of docs/reference.md."""

from typing import Any

from jttm.analysis.confirmed import study_results, why_untested
from jttm.analysis.report.provenance import readable_runs
from jttm.analysis.report.warnings import guessing_level, study_warnings
from jttm.analysis.report.wording import comparison_notes
from jttm.analysis.selection import Selection, front
from jttm.analysis.significance.comparison import compare
from jttm.analysis.significance.declared import all_pairs
from jttm.trainables.errors import Damaged
from jttm.trainables.methods.traits import group_label_uses, method_traits
from jttm.trainables.store.records import Activity, Manifest, MethodTraits, Trial
from jttm.trainables.store.store import Store

MOST_DAMAGES_NAMED = 3


def summarise(store: Store, selection: Selection, activity: Activity) -> dict[str, Any]:
    manifest = store.manifest()
    order = list(manifest["searches"])
    trials = sorted(selection.trials, key=lambda trial: order.index(trial["method"]))
    untested = why_untested(manifest, selection)
    compared: dict[str, Any] = {"comparisons": [], "scores": {}, "t_tests": []}
    try:
        if untested is None:
            results = study_results(store, selection)
            pairs = declared_pairs(manifest, [own.method for own in results])
            compared = compare(results, pairs, manifest["settings"]["confirm"]["metrics"])
    except Damaged as damage:
        untested = str(damage)
    runs, damaged = readable_runs(store)
    damaged += [str(Damaged(file, "it is cut off")) for file in store.damaged_trials()]
    warnings = [
        *damaged[:MOST_DAMAGES_NAMED],
        *study_warnings(manifest, selection),
        *comparison_notes(compared["comparisons"]),
    ]
    if manifest["recipe"]["training"]["precision"] == "fp16" and any(run["device"] == "cpu" for run in runs["stage2"]):
        warnings.append("training.precision is fp16, but trainings on the CPU used fp32")
    return {
        "name": manifest["name"],
        "state": activity["state"],
        "error": activity["error"],
        "warnings": warnings + manifest["warnings"] + activity["warnings"],
        "groups": manifest["splits"]["validation"]["groups"],
        "guessing": guessing_level(manifest),
        "work": {f"{stage}_runs": sum("encoder" not in run for run in own) for stage, own in runs.items()},
        "trials": [_trial(trial) for trial in trials if trial["state"] != "running"],
        "front": [{"method": trial["method"], "number": trial["number"]} for trial in front(trials)],
        "methods": {method: _method(method, method_traits(manifest, method), selection) for method in order},
        "untested": untested,
        **compared,
    }


def declared_pairs(manifest: Manifest, tested: list[str]) -> list[list[str]]:
    declared = manifest["settings"]["confirm"]["comparisons"]
    return all_pairs(tested) if declared is None else [pair for pair in declared if set(pair) <= set(tested)]


def _trial(trial: Trial) -> dict[str, Any]:
    return {
        "method": trial["method"],
        "number": trial["number"],
        "params": trial["params"],
        "state": trial["state"],
        "validation": trial["validation"],
        "epochs": trial["epochs"],
        "checks": [{key: check[key] for key in ("fraction", "validation")} for check in trial["checks"]],
        "errors": trial["errors"]["total"] if trial["errors"] else None,
        "outliers": trial["outliers"]["total"] if trial["outliers"] else None,
        "failure": trial["failure"]["message"] if trial["failure"] else None,
    }


def _method(name: str, traits: MethodTraits, selection: Selection) -> dict[str, Any]:
    winner, confirmed = selection.best_trials.get(name), selection.confirmed(name)
    return {
        "description": traits["description"],
        "group_labels": group_label_uses(traits),
        "validation_folds": traits["validation_folds"],
        "trial": winner["number"] if winner else None,
        "params": winner["params"] if winner else None,
        "validation": winner["validation"] if winner else None,
        "fresh_validation": [{"seed": trial["seeds"][0], **trial["by_seed"][0]} for trial in confirmed],
        "test": [{"seed": trial["seeds"][0], **trial["test"]} for trial in confirmed if trial["test"]],
    }
