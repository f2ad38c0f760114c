"""Read the test predictions of a study's confirmation runs."""

from typing import Any

import numpy as np
import pyarrow as pa

from jttm.analysis.selection import Selection
from jttm.analysis.significance.results import Results, ScoredRows
from jttm.trainables.errors import InputError
from jttm.trainables.store.records import Manifest, Trial
from jttm.trainables.store.store import Store


def why_untested(manifest: Manifest, selection: Selection) -> str | None:
    """Return why a study has no test results to compare, or None if it has. All confirmation runs must have ended."""
    if "test" not in manifest["splits"]:
        return "the study has no test split (data.test)"
    if not manifest["confirm_seeds"] and not any(selection.confirmations.values()):
        return "confirm.seeds is 0, so no model was evaluated on the test split"
    # One method can be confirmed while another is still searching and has no best trial yet.
    searching: dict[str, list[Trial]] = {
        trial["method"]: [] for trial in selection.trials if trial["state"] == "running"
    }
    for confirmations in (searching | selection.confirmations).values():
        ended_seeds = {trial["seeds"][0] for trial in confirmations if trial["ended"]}
        if not ended_seeds.issuperset(manifest["confirm_seeds"]):
            return "the best trials have not been retrained on every fresh seed yet"
    if not any(map(selection.confirmed, selection.best_trials)):
        return "no confirmation run is complete"
    return None


def study_results(store: Store, selection: Selection) -> list[Results]:
    """Return the test results of each confirmed method. Raise InputError if the study has none."""
    confirmations = _require_confirmations(store, selection)
    test = store.split("test")
    nonempty = np.flatnonzero(test.group_mask.any(axis=0))
    rows = ScoredRows(
        ids=test.rows.astype(str),
        groups=[test.groups[index] for index in nonempty],
        group_mask=test.group_mask[:, nonempty],
        fingerprint=store.study_config().fingerprints["test"],
        min_group_size=test.min_group_size,
    )
    results = []
    for method, trials in confirmations.items():
        seeds = [str(trial["seeds"][0]) for trial in trials]
        correct = np.stack([store.stage2(trial["runs"][0]).predicted("test") == test.labels for trial in trials])
        results.append(Results.of_predictions(method, seeds, rows, correct))
    return results


def prediction_table(store: Store) -> Any:
    """Return an Arrow table with one line for each method, seed, test row and group of that row."""
    confirmations = _require_confirmations(store, Selection.read(store))
    test = store.split("test")
    labels = pa.array(store.study_config().labels)
    row_indices, group_indices = map(np.ascontiguousarray, test.group_mask.nonzero())
    tables = []
    for method, trials in confirmations.items():
        for trial in trials:
            predicted = store.stage2(trial["runs"][0]).predicted("test")[row_indices]
            columns = {
                "method": pa.repeat(method, len(row_indices)),
                "seed": pa.repeat(trial["seeds"][0], len(row_indices)),
                "row": test.rows[row_indices],
                "group": pa.array(test.groups).take(group_indices),
                "label": labels.take(test.labels[row_indices]),
                "predicted": labels.take(predicted),
                "correct": predicted == test.labels[row_indices],
            }
            tables.append(pa.table(columns))
    return pa.concat_tables(tables)


def _require_confirmations(store: Store, selection: Selection) -> dict[str, list[Trial]]:
    """Return the complete confirmation runs by method, or raise InputError if there are no test results."""
    if reason := why_untested(store.manifest(), selection):
        raise InputError(f"{store} has no test results: {reason}")
    return {method: trials for method in selection.best_trials if (trials := selection.confirmed(method))}
