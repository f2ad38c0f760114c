"""`data.extra_tests`: score each method's exportable model on more labelled files."""

import tempfile
from pathlib import Path

from jttm.analysis.evaluation import compare_models, evaluate_model
from jttm.analysis.results import ExtraTestResult
from jttm.analysis.selection import Selection
from jttm.study.data.corpus import fingerprint
from jttm.study.data.labelled_table import read_extra_test
from jttm.study.results.export import export_model
from jttm.study.results.export_description import read_description
from jttm.study.results.table_classifier import TableClassifier, run_models
from jttm.trainables.store.files import digest
from jttm.trainables.store.store import Store


def score_extra_tests(store: Store) -> None:
    """Store the results on each file, unless those of the same rows and models are stored."""
    manifest = store.manifest()
    is_trusted = manifest.spec.model.trust_remote_code
    runs = Selection.read(store).exportable()
    stored = store.extra_tests()
    results: dict[str, ExtraTestResult] = {}
    classifiers: list[TableClassifier] = []
    with tempfile.TemporaryDirectory(prefix="jttm-") as scratch:

        def load(method: str) -> TableClassifier:
            folder = Path(scratch, method)
            export_model(store, folder, method)
            return TableClassifier(folder, read_description(folder, is_trusted), is_trusted)

        for name, extra in manifest.spec.data.extra_tests.items():
            table = read_extra_test(manifest.spec, name, manifest.labels)
            basis = digest([fingerprint(table.rows, table.grouping), extra.labels, [run.key for run in runs.values()]])
            if name in stored and stored[name]["basis"] == basis:
                results[name] = stored[name]
                continue
            classifiers = classifiers or list(map(load, runs))
            split = table.split
            labels, outputs = run_models(classifiers, table, extra.labels)
            by_method = dict(zip(runs, outputs, strict=True))
            results[name] = {"basis": basis, "rows": len(split), "labels": labels, "methods": {}}
            for method, output in by_method.items():
                has_baseline = method != "erm" and "erm" in runs
                against_erm = compare_models(split, output, by_method["erm"]) if has_baseline else None
                scores = evaluate_model(labels, split, output, table.by_value)
                results[name]["methods"][method] = {**scores, "against_erm": against_erm}
    store.write_extra_tests(results)
