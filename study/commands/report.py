"""Write a study's report, with what the page needs from Optuna."""

import warnings
from typing import Any

import optuna

from jttm.analysis.report.page import write_page
from jttm.analysis.report.summary import summarise
from jttm.analysis.selection import Selection
from jttm.search_spaces.dimensions import Space, is_fixed
from jttm.search_spaces.optuna_trials import frozen
from jttm.trainables.store.records import Activity, Trial
from jttm.trainables.store.store import PAGE, Store

FEWEST_TRIALS_FOR_IMPORTANCE = 4


def write_report(store: Store, activity: Activity | None = None) -> dict[str, Any]:
    """Return the report's JSON, and write its page and tables. A folder that is read-only gets the JSON alone."""
    searches = store.manifest()["searches"]
    selection = Selection.read(store)
    activity = activity or store.activity()
    report = summarise(store, selection, activity)
    searched: Space = {}
    importances = {}
    for method, plan in searches.items():
        varied = {name: dimension for name, dimension in plan["space"].items() if not is_fixed(dimension)}
        complete = [trial for trial in selection.trials if trial["method"] == method and trial["validation"]]
        searched |= varied if complete else {}
        if len(varied) > 1 and len(complete) >= FEWEST_TRIALS_FOR_IMPORTANCE:
            importances[method] = _importances(complete, plan["space"], list(varied))
    try:
        write_page(store, selection, report, searched, importances)
    except OSError as error:
        warning = f"{PAGE} could not be written: {error.strerror or error}"
        report["warnings"].append(warning)
        activity["warnings"].append(warning)  # from which `run` makes its own report
    return report


def _importances(trials: list[Trial], space: Space, names: list[str]) -> dict[str, float]:
    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            study = optuna.create_study(direction="maximize")
            study.add_trials([frozen(trial, space, floor=None) for trial in trials])
            # Optuna's usual top tenth would be one trial of a dozen.
            evaluator = optuna.importance.PedAnovaImportanceEvaluator(
                target_quantile=max(0.1, min(0.5, 4 / len(trials)))
            )
            return optuna.importance.get_param_importances(study, evaluator=evaluator, params=names)
    finally:
        optuna.logging.set_verbosity(verbosity)
