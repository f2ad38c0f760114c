"""`data.extra_tests`: score each method's exportable model on more labelled files.

The driver reads the files, which a cluster's nodes may not see. The models run where the trials did.
"""

import tempfile
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path

from jttm.analysis.calibration import calibrate
from jttm.analysis.evaluation import ModelOutputs, compare_models, evaluate_model
from jttm.analysis.results import ExtraTestResult
from jttm.analysis.selection import Selection
from jttm.study.data.corpus import fingerprint
from jttm.study.data.label_matching import table_label_of_each
from jttm.study.data.labelled_table import LabelledTable, read_extra_test
from jttm.study.results.export import export_model
from jttm.study.results.table_classifier import by_class, class_names
from jttm.trainables.store.files import digest
from jttm.trainables.store.store import Store

Outputs = dict[str, dict[str, ModelOutputs]]  # They are by file, and then by method.
# It calls the function that it is given in the process that should run the models. The function can be pickled.
Place = Callable[[Callable[[], Outputs]], Outputs]


def score_extra_tests(store: Store, place: Place = lambda work: work()) -> None:
    """Store the results on each file, unless those of the same rows and models are stored."""
    manifest = store.manifest()
    extra_tests = manifest.spec.data.extra_tests
    runs = Selection.read(store).exportable()
    tables = {name: read_extra_test(manifest.spec, name, manifest.labels) for name in extra_tests}
    keys = [run.key for run in runs.values()]
    bases = {
        name: digest([fingerprint(table.rows, table.grouping), extra_tests[name].labels, keys])
        for name, table in tables.items()
    }
    results = {name: result for name, result in store.extra_tests().items() if result["basis"] == bases.get(name)}
    if texts := {name: table.rows.texts for name, table in tables.items() if name not in results}:
        for name, outputs in place(partial(_run_models, str(store), list(runs), texts)).items():
            matched = table_label_of_each("the model", manifest.labels, tables[name].labels, extra_tests[name].labels)
            results[name] = _score(tables[name], matched, outputs, bases[name])
    store.write_extra_tests({name: results[name] for name in tables})


def _run_models(address: str, methods: Sequence[str], texts: Mapping[str, Sequence[Sequence[str]]]) -> Outputs:
    """Export each method's model in turn, and run it on the text columns of each file."""
    import torch

    from jttm.trainables.data.tokens import Tokens
    from jttm.trainables.models.saving import load_saved
    from jttm.trainables.runtime import Runtime
    from jttm.trainables.training.prediction import predict

    store = Store(address)
    manifest = store.manifest()
    spec = manifest.spec
    runtime = Runtime.choose("cuda" if spec.resources.gpus != 0 and torch.cuda.is_available() else "cpu", "fp32")
    outputs: Outputs = {name: {} for name in texts}
    for method in methods:
        with tempfile.TemporaryDirectory(prefix="jttm-") as scratch:
            calibration = export_model(store, Path(scratch), method)["calibration"]
            model, tokenizer = load_saved(scratch, spec.model.trust_remote_code)
            model.to(runtime.device)
            for name, columns in texts.items():
                softmax = predict(model, Tokens.from_texts(tokenizer, columns, spec.model.max_length), runtime)
                probabilities = softmax.probabilities
                if calibration:
                    probabilities = calibrate(calibration, manifest.labels, probabilities)
                outputs[name][method] = ModelOutputs(softmax.labels, probabilities)
    return outputs


def _score(
    table: LabelledTable, matched: Sequence[str], outputs: Mapping[str, ModelOutputs], basis: str
) -> ExtraTestResult:
    """`matched` has the table's name for each of the study's labels, and `outputs` is by method."""
    labels = class_names(table.labels, [matched])
    by_method = {method: by_class(output, matched, labels) for method, output in outputs.items()}
    result: ExtraTestResult = {"basis": basis, "rows": len(table.split), "labels": labels, "methods": {}}
    for method, output in by_method.items():
        has_baseline = method != "erm" and "erm" in by_method
        against_erm = compare_models(table.split, output, by_method["erm"]) if has_baseline else None
        scores = evaluate_model(labels, table.split, output, table.by_value)
        result["methods"][method] = {**scores, "against_erm": against_erm}
    return result
