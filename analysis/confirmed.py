"""The test predictions of a study's confirmation runs."""

from typing import Any

import numpy as np
import pyarrow as pa

from jttm.analysis.selection import Selection
from jttm.analysis.significance.results import Results, ScoredRows
from jttm.trainables.errors import InputError
from jttm.trainables.store.records import Manifest, Trial
from jttm.trainables.store.store import Store


def why_untested(manifest: Manifest, selection: Selection) -> str | None:
    """Why a study has no test results to compare, or None if it has. Those of half a confirmation do not count."""
    if "test" not in manifest["splits"]:
        return "it has no test split (data.test)"
    if not manifest["confirm_seeds"] and not any(selection.confirmations.values()):
        return "confirm.seeds is 0, so no winner has met the test split"
    # One method can be confirmed while another has no winner yet.
    searching: dict[str, list[Trial]] = {
        trial["method"]: [] for trial in selection.trials if trial["state"] == "running"
    }
    for trials in (searching | selection.confirmations).values():
        if not set(manifest["confirm_seeds"]) <= {trial["seeds"][0] for trial in trials if trial["ended"]}:
            return "its winners have not been confirmed on every fresh seed yet"
    return None if any(map(selection.confirmed, selection.best_trials)) else "no winner has been confirmed"


def study_results(store: Store, selection: Selection) -> list[Results]:
    tested = _tested(store, selection)
    test = store.split("test")
    ids = test.rows.astype(str)
    filled = np.flatnonzero(test.group_mask.any(axis=0))
    groups = [test.groups[index] for index in filled]
    rows = ScoredRows(
        ids, groups, test.group_mask[:, filled], store.study_config().fingerprints["test"], test.min_group_size
    )
    return [
        Results.of_predictions(
            method,
            [str(trial["seeds"][0]) for trial in trials],
            rows,
            np.stack([store.stage2(trial["runs"][0]).predicted("test") == test.labels for trial in trials]),
        )
        for method, trials in tested.items()
    ]


def prediction_table(store: Store) -> Any:
    """One line for each method, seed, test row and group of that row."""
    tested = _tested(store, Selection.read(store))
    test, labels = store.split("test"), pa.array(store.study_config().labels)
    places, groups = map(np.ascontiguousarray, test.group_mask.nonzero())
    tables = []
    for method, trials in tested.items():
        for trial in trials:
            predicted = store.stage2(trial["runs"][0]).predicted("test")[places]
            columns = {
                "method": pa.repeat(method, len(places)),
                "seed": pa.repeat(trial["seeds"][0], len(places)),
                "row": test.rows[places],
                "group": pa.array(test.groups).take(groups),
                "label": labels.take(test.labels[places]),
                "predicted": labels.take(predicted),
                "correct": predicted == test.labels[places],
            }
            tables.append(pa.table(columns))
    return pa.concat_tables(tables)


def _tested(store: Store, selection: Selection) -> dict[str, list[Trial]]:
    if reason := why_untested(store.manifest(), selection):
        raise InputError(f"the study in {store} has no test results: {reason}")
    return {method: trials for method in selection.best_trials if (trials := selection.confirmed(method))}
