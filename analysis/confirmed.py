"""Read the test predictions of a study's confirmation runs."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from jttm.analysis.selection import Selection, Trained
from jttm.analysis.significance.results import Results, ScoredRows
from jttm.trainables.data.split import Ints, Split
from jttm.trainables.errors import InputError
from jttm.trainables.store.records import Manifest, Trial
from jttm.trainables.store.run_folder import RunFolder
from jttm.trainables.store.store import Store
from jttm.trainables.store.trade_off import mixed_probabilities


def why_untested(manifest: Manifest, selection: Selection) -> str | None:
    """Return why a study has no test results to compare, or None if it has. All confirmation runs must have ended."""
    if "test" not in manifest.splits:
        return "the study has no test split (data.test)"
    if not manifest.spec.confirm_seeds and not any(selection.confirmations.values()):
        return "confirm.seeds is 0, so no model was evaluated on the test split"
    # One method can be confirmed while another is still searching and has no best trial yet.
    searching: dict[str, list[Trial]] = {
        trial["method"]: [] for trial in selection.trials if trial["state"] == "running"
    }
    for confirmations in (searching | selection.confirmations).values():
        ended_seeds = {trial["seeds"][0] for trial in confirmations if trial["ended"]}
        if not ended_seeds.issuperset(manifest.spec.confirm_seeds):
            return "the best trials have not been retrained on every fresh seed yet"
    if not any(map(selection.confirmed, selection.best_trials)):
        return "no confirmation run is complete"
    return None


def study_results(store: Store, selection: Selection) -> list[Results]:
    """Return the test results of each confirmed method. Raise InputError if the study has none."""
    confirmations = _require_confirmations(store, selection)
    test = store.split("test")
    rows = scored_rows(test, store.manifest().fingerprints["test"])
    runs = {method: selection.final_runs(method) for method in confirmations}
    return [results_of(store, method, runs[method], "test", test.labels, rows) for method in runs]


def scored_rows(split: Split, fingerprint: str | None = None) -> ScoredRows:
    groups = split.groups
    nonempty = np.flatnonzero(groups.sizes)
    names = [groups.names[index] for index in nonempty]
    ids, mask = split.rows.astype(str), groups.mask[:, nonempty]
    no_value = frozenset(groups.no_value)
    return ScoredRows(ids, names, mask, fingerprint, groups.min_size, split.weights, no_value, split.families)


def results_of(
    store: Store, method: str, runs: Sequence[Trained], split: str, labels: Ints, rows: ScoredRows, share: float = 1
) -> Results:
    correct = predictions_of(store, runs, split, share) == labels
    results = Results.of_predictions(method, [str(run.seed) for run in runs], rows, correct)
    return replace(results, runs=tuple(run.key for run in runs))


def predictions_of(store: Store, runs: Sequence[Trained], split: str, share: float) -> Ints:
    """Return the classes [runs, rows]. `share` is that of the refitted last layer, in a mix with the old one."""

    def predicted(folder: RunFolder) -> Ints:
        return folder.predicted(split) if share == 1 else mixed_probabilities(folder, split, share).argmax(axis=1)

    return np.stack([predicted(store.stage2(run.key)) for run in runs])


def prediction_table(store: Store) -> Any:
    """Return an Arrow table with one line for each method, seed, test row and group of that row."""
    confirmations = _require_confirmations(store, Selection.read(store))
    test = store.split("test")
    labels = pa.array(store.manifest().labels)
    row_indices, group_indices = map(np.ascontiguousarray, test.groups.mask.nonzero())
    weights = np.ones(len(test)) if test.weights is None else test.weights
    tables = []
    for method, trials in confirmations.items():
        for trial in trials:
            predicted = store.stage2(trial["runs"][0]).predicted("test")[row_indices]
            columns = {
                "method": pa.repeat(method, len(row_indices)),
                "seed": pa.repeat(trial["seeds"][0], len(row_indices)),
                "row": test.rows[row_indices],
                "group": pa.array(test.groups.names).take(group_indices),
                "label": labels.take(test.labels[row_indices]),
                "predicted": labels.take(predicted),
                "correct": predicted == test.labels[row_indices],
                "weight": weights[row_indices],
            }
            tables.append(pa.table(columns))
    return pa.concat_tables(tables)


def _require_confirmations(store: Store, selection: Selection) -> dict[str, list[Trial]]:
    """Return the complete confirmation runs by method, or raise InputError if there are no test results."""
    if reason := why_untested(store.manifest(), selection):
        raise InputError(f"{store} has no test results: {reason}")
    return {method: trials for method in selection.best_trials if (trials := selection.confirmed(method))}
