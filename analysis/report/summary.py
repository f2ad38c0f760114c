"""Collect a study's results into the JSON from which the terminal report and report.html are built."""

from contextlib import suppress
from typing import Literal

from jttm.analysis.baselines import baseline_scores
from jttm.analysis.confirmed import study_results, why_untested
from jttm.analysis.recommendation import BASELINE, reliance_of
from jttm.analysis.report.answer import recommend
from jttm.analysis.report.metrics import final_metrics
from jttm.analysis.report.provenance import gpu_hours, model_name, read_runs
from jttm.analysis.report.warnings import guessing_level, study_warnings
from jttm.analysis.report.wording import comparison_notes
from jttm.analysis.results import MethodResult, Race, RacedRun, Report, Significance, TrialResult
from jttm.analysis.selection import Selection, front
from jttm.analysis.significance.comparison import compare
from jttm.analysis.significance.declared import all_pairs
from jttm.analysis.trade_off import trade_off
from jttm.trainables.errors import Damaged
from jttm.trainables.store.records import Activity, Manifest, Scores, Trial
from jttm.trainables.store.store import Store

MAX_DAMAGE_WARNINGS = 3


def summarise(store: Store, selection: Selection, activity: Activity) -> Report:
    """Return what `jttm report --json` prints."""
    manifest = store.manifest()
    methods = list(manifest.searches)
    trials = sorted(selection.trials, key=lambda trial: methods.index(trial["method"]))
    untested = why_untested(manifest, selection)
    compared: Significance = {"comparisons": [], "scores": {}, "t_tests": []}
    try:
        if untested is None:
            results = study_results(store, selection)
            pairs = declared_pairs(manifest, [result.method for result in results])
            compared = compare(results, pairs, manifest.spec.confirm.metrics, looks=selection.looks)
    except Damaged as damage:
        untested = str(damage)
    recommendation = None
    curves = {}
    reliance = None
    with suppress(Damaged):  # the warnings or `untested` name the file
        recommendation = recommend(store, selection, activity["state"])
        curves = trade_off(store, selection)
        reliance = reliance_of(store, selection, BASELINE)
    search = manifest.spec.search
    split: Literal["test", "validation"] = "validation" if untested else "test"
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
    trained = {stage: sum("encoder" not in run for run in runs) for stage, runs in runs_by_stage.items()}
    return {
        "name": manifest.spec.name,
        "state": activity["state"],
        "error": activity["error"],
        "recommendation": recommendation,
        "baselines": baseline_scores(store, split),
        "model": {"name": model_name(manifest), "freeze": manifest.spec.model.freeze, "choice": manifest.model_choice},
        "warnings": warnings + manifest.warnings + activity["warnings"],
        "labels": manifest.labels,
        "groups": manifest.splits["validation"]["groups"],
        "guessing": guessing_level(manifest),
        "work": {"stage1_runs": trained["stage1"], "stage2_runs": trained["stage2"]},
        "gpu_hours": gpu_hours(store),
        "trials": [_summarise_trial(trial) for trial in trials if trial["state"] != "running"],
        "front": [{"method": trial["method"], "number": trial["number"]} for trial in front(trials)],
        "methods": {name: _summarise_method(name, manifest, selection) for name in methods},
        "objective": {"metric": search.objective, "direction": search.direction},
        "metrics": final_metrics(selection, split, search.objective),
        "trade_off": curves,
        "shortcuts": manifest.shortcuts,
        "reliance": reliance,
        "extra_tests": {name: result for name, result in store.extra_tests().items() if name in declared_tests},
        "untested": untested,
        "looks": selection.looks,
        **compared,
    }


def declared_pairs(manifest: Manifest, tested: list[str]) -> list[list[str]]:
    """Return the pairs of confirm.comparisons in which both methods are `tested`. By default, return all pairs."""
    declared = manifest.spec.confirm.comparisons
    return all_pairs(tested) if declared is None else [pair for pair in declared if set(pair) <= set(tested)]


def _summarise_trial(trial: Trial) -> TrialResult:
    assert trial["state"] != "running"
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


def _summarise_method(name: str, manifest: Manifest, selection: Selection) -> MethodResult:
    traits = manifest.methods[name]
    best = selection.best_trials.get(name)
    confirmed = selection.confirmed(name)
    # With a frozen encoder, the offsets are also fitted on out-of-fold logits of the training rows.
    fits_on_train = traits["needs_training_groups"] or (manifest.head and traits["source"] == "class-offsets")
    uses: dict[str, Literal["fit", "select"]] = {"train": "fit"} if fits_on_train else {}
    uses["validation"] = "fit" if traits["validation_folds"] else "select"
    return {
        "description": traits["description"],
        "group_labels": uses,
        "validation_folds": traits["validation_folds"],
        "trial": best["number"] if best else None,
        "params": best["params"] if best else None,
        "validation": best["validation"] if best else None,
        "fresh_validation": [{"seed": trial["seeds"][0], **trial["by_seed"][0]} for trial in confirmed],
        "test": [{"seed": trial["seeds"][0], **trial["test"]} for trial in confirmed if trial["test"]],
        "race": _summarise_race(name, selection) if best and name in selection.races else None,
    }


def _summarise_race(method: str, selection: Selection) -> Race:
    result = selection.races[method]
    runs = {
        trial["number"]: list(map(_summarise_raced_run, trial["seeds"], trial["by_seed"]))
        for trial in selection.trials
        if trial["method"] == method
    }
    return {
        "planned_trials": result["planned_trials"],
        "trials": result["trials"],
        "stopped_early": result["stopped_early"],
        "rounds": result["rounds"],
        "contenders": [{**contender, "runs": runs.get(contender["trial"], [])} for contender in result["contenders"]],
        "shortfall": result["shortfall"],
        "filter_gain": result["filter_gain"],
    }


def _summarise_raced_run(seed: int, scores: Scores) -> RacedRun:
    run = RacedRun(seed=seed, worst_group=scores["worst_group"], average=scores["average"])
    if "objective" in scores:
        run["objective"] = scores["objective"]
    return run
