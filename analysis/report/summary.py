"""Collect a study's results into the JSON from which the terminal report and report.html are built."""

from contextlib import suppress
from typing import Any

from jttm.analysis.confirmed import study_results, why_untested
from jttm.analysis.discovery.reliance import CandidateSlices, find_reliance
from jttm.analysis.report.answer import recommend
from jttm.analysis.report.metrics import final_metrics
from jttm.analysis.report.provenance import gpu_hours, read_runs
from jttm.analysis.report.warnings import guessing_level, study_warnings
from jttm.analysis.report.wording import comparison_notes
from jttm.analysis.selection import Selection, front
from jttm.analysis.significance.comparison import compare
from jttm.analysis.significance.declared import all_pairs
from jttm.analysis.trade_off import trade_off
from jttm.trainables.errors import Damaged
from jttm.trainables.store.records import Activity, Manifest, MethodTraits, Trial
from jttm.trainables.store.store import Store

MAX_DAMAGE_WARNINGS = 3


def summarise(store: Store, selection: Selection, activity: Activity) -> dict[str, Any]:
    """Return what `jttm report --json` prints."""
    manifest = store.manifest()
    methods = list(manifest.searches)
    trials = sorted(selection.trials, key=lambda trial: methods.index(trial["method"]))
    untested = why_untested(manifest, selection)
    compared: dict[str, Any] = {"comparisons": [], "scores": {}, "t_tests": []}
    try:
        if untested is None:
            results = study_results(store, selection)
            pairs = declared_pairs(manifest, [result.method for result in results])
            compared = compare(results, pairs, manifest.spec.confirm.metrics)
    except Damaged as damage:
        untested = str(damage)
    recommendation = None
    curves = {}
    reliance = None
    with suppress(Damaged):  # the warnings or `untested` name the file
        recommendation = recommend(store, selection, activity["state"])
        curves = trade_off(store, selection)
        reliance = _reliance(store, selection)
    search = manifest.spec.search
    declared_tests = manifest.spec.data.extra_tests

    runs_by_stage, damaged = read_runs(store)
    damaged += [str(Damaged(file, "it is cut off")) for file in store.damaged_trials()]
    warnings = [
        *damaged[:MAX_DAMAGE_WARNINGS],
        *study_warnings(manifest, selection),
        *comparison_notes(compared["comparisons"]),
    ]
    used_cpu = any(run["device"] == "cpu" for run in runs_by_stage["stage2"])
    if used_cpu and manifest.spec.training.precision == "fp16":
        warnings.append("training.precision is fp16, but runs on the CPU used fp32")
    slowdowns = {warning for runs in runs_by_stage.values() for run in runs for warning in run.get("warnings", ())}
    warnings += sorted(slowdowns.difference(activity["warnings"]))
    return {
        "name": manifest.spec.name,
        "state": activity["state"],
        "error": activity["error"],
        "recommendation": recommendation,
        "warnings": warnings + manifest.warnings + activity["warnings"],
        "labels": manifest.labels,
        "groups": manifest.splits["validation"]["groups"],
        "guessing": guessing_level(manifest),
        "work": {f"{stage}_runs": sum("encoder" not in run for run in runs) for stage, runs in runs_by_stage.items()},
        "gpu_hours": gpu_hours(store),
        "trials": [_summarise_trial(trial) for trial in trials if trial["state"] != "running"],
        "front": [{"method": trial["method"], "number": trial["number"]} for trial in front(trials)],
        "methods": {name: _summarise_method(name, manifest.methods[name], selection) for name in methods},
        "objective": {"metric": search.objective, "direction": search.direction},
        "metrics": final_metrics(selection, "validation" if untested else "test"),
        "trade_off": curves,
        "shortcuts": manifest.shortcuts,
        "reliance": reliance,
        "extra_tests": {name: result for name, result in store.extra_tests().items() if name in declared_tests},
        "untested": untested,
        **compared,
    }


def declared_pairs(manifest: Manifest, tested: list[str]) -> list[list[str]]:
    """Return the pairs of confirm.comparisons in which both methods are `tested`. By default, return all pairs."""
    declared = manifest.spec.confirm.comparisons
    return all_pairs(tested) if declared is None else [pair for pair in declared if set(pair) <= set(tested)]


def _reliance(store: Store, selection: Selection) -> dict[str, Any] | None:
    """Return the rules and slices on which ERM's model fails in the validation split."""
    run = selection.exportable().get("erm")
    if run is None or not store.discovery().exists():
        return None
    manifest = store.manifest()
    labels = store.split("validation").labels
    columns = (column.to_pylist() for column in store.texts("validation").columns)
    texts = dict(zip(manifest.spec.data.text, columns, strict=True))
    is_correct = store.stage2(run.key).predicted("validation") == labels
    return find_reliance(CandidateSlices.read(store.discovery()), manifest.labels, labels, is_correct, texts)


def _summarise_trial(trial: Trial) -> dict[str, Any]:
    return {
        "method": trial["method"],
        "number": trial["number"],
        "params": trial["params"],
        "state": trial["state"],
        "validation": trial["validation"],
        "epochs": trial["epochs"],
        "checks": [{"fraction": check["fraction"], "validation": check["validation"]} for check in trial["checks"]],
        "errors": trial["errors"]["total"] if trial["errors"] else None,
        "outliers": trial["outliers"]["total"] if trial["outliers"] else None,
        "failure": trial["failure"]["message"] if trial["failure"] else None,
    }


def _summarise_method(name: str, traits: MethodTraits, selection: Selection) -> dict[str, Any]:
    best = selection.best_trials.get(name)
    confirmed = selection.confirmed(name)
    return {
        "description": traits["description"],
        "group_labels": group_label_uses(traits),
        "validation_folds": traits["validation_folds"],
        "trial": best["number"] if best else None,
        "params": best["params"] if best else None,
        "validation": best["validation"] if best else None,
        "fresh_validation": [{"seed": trial["seeds"][0], **trial["by_seed"][0]} for trial in confirmed],
        "test": [{"seed": trial["seeds"][0], **trial["test"]} for trial in confirmed if trial["test"]],
        "race": _summarise_race(name, selection) if best and name in selection.races else None,
    }


def group_label_uses(traits: MethodTraits) -> dict[str, str]:
    """Return, by split, whether its groups shape the model (`fit`) or only choose between runs (`select`)."""
    uses = {"train": "fit"} if traits["needs_training_groups"] else {}
    return uses | {"validation": "fit" if traits["validation_folds"] else "select"}


def _summarise_race(method: str, selection: Selection) -> dict[str, Any]:
    result = selection.races[method]
    by_seed = {
        trial["number"]: [
            {"seed": seed} | {key: value for key, value in scores.items() if isinstance(value, float)}
            for seed, scores in zip(trial["seeds"], trial["by_seed"], strict=False)
        ]
        for trial in selection.trials
        if trial["method"] == method
    }
    contenders = [{**contender, "runs": by_seed.get(contender["trial"], [])} for contender in result["contenders"]]
    return {key: value for key, value in result.items() if key != "basis"} | {"contenders": contenders}
