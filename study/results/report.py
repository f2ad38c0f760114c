"""`jttm report`: write a study's report.

Parameter importances are computed here, because they need Optuna and `jttm.analysis` may not import it.
"""

import warnings

import optuna

from jttm.analysis.report.page import write_page
from jttm.analysis.report.summary import summarise
from jttm.analysis.results import Report
from jttm.analysis.selection import Selection
from jttm.search_spaces.dimensions import Space, space_of
from jttm.search_spaces.optuna_trials import frozen
from jttm.trainables.store.records import Activity, Trial
from jttm.trainables.store.store import PAGE, Store

MIN_TRIALS_FOR_IMPORTANCE = 4


def write_report(store: Store, activity: Activity | None = None) -> Report:
    """Write the report's page and tables, and return its JSON. If they cannot be written, add a warning instead."""
    searches = store.manifest().searches
    selection = Selection.read(store)
    activity = activity or store.activity()
    report = summarise(store, selection, activity)
    searched: set[str] = set()
    importances = {}
    for method, plan in searches.items():
        space = space_of(plan)
        varied = [name for name, dimension in space.items() if not dimension.single()]
        complete = [trial for trial in selection.trials if trial["method"] == method and trial["validation"]]
        if complete:
            searched.update(varied)
        if len(varied) > 1 and len(complete) >= MIN_TRIALS_FOR_IMPORTANCE:
            importances[method] = _compute_importances(complete, space, varied)
    try:
        write_page(store, selection, report, searched, importances)
    except OSError as error:
        warning = f"{PAGE} could not be written: {error.strerror or error}"
        report["warnings"].append(warning)
        activity["warnings"].append(warning)  # `jttm run` builds the report that it returns from `activity`
    return report


def _compute_importances(trials: list[Trial], space: Space, names: list[str]) -> dict[str, float]:
    """Return the PED-ANOVA importance of each parameter in `names`, with Optuna's logs and warnings silenced."""
    # Optuna's default, the top 10%, would be one trial out of a dozen. Use the top four, kept between 10% and 50%.
    target_quantile = max(0.1, min(0.5, 4 / len(trials)))
    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            study = optuna.create_study(direction="maximize")
            study.add_trials([frozen(trial, space, limits=()) for trial in trials])
            evaluator = optuna.importance.PedAnovaImportanceEvaluator(target_quantile=target_quantile)
            return optuna.importance.get_param_importances(study, evaluator=evaluator, params=names)
    finally:
        optuna.logging.set_verbosity(verbosity)
