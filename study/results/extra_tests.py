"""`data.extra_tests`: score each method's exportable model on more labelled files."""

import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from jttm.analysis.evaluation import compare_models, evaluate_model
from jttm.analysis.selection import Selection
from jttm.study.config.loading import load_settings
from jttm.study.config.schema import Settings
from jttm.study.data.corpus import fingerprint
from jttm.study.data.label_matching import check_label_map, table_label_of_each
from jttm.study.data.labelled_table import LabelledTable, read_table
from jttm.study.results.export_description import read_description, table_keys
from jttm.trainables.errors import InputError
from jttm.trainables.spec import digest
from jttm.trainables.store.store import Store


def check_extra_tests(settings: Settings, labels: Sequence[str]) -> list[str]:
    """Read each file and match its labels with the study's. Return the warnings, or raise InputError."""
    warnings = []
    for name, extra in settings.data.extra_tests.items():
        with _naming(name):
            table = _read(settings.model_dump(), name)
            check_label_map(extra.labels, labels, table.labels)
            advice = f"Map them in data.extra_tests.{name}.labels, as in {{MODEL_LABEL: TABLE_LABEL}}"
            table_label_of_each("the study's model", labels, table.labels, extra.labels, advice)
        warnings += [f"data.extra_tests.{name}: {warning}" for warning in table.warnings]
    return warnings


def score_extra_tests(store: Store) -> None:
    """Store the results on each file, unless those of the same rows and models are stored."""
    from jttm.study.commands.evaluate import run_models
    from jttm.study.results.export import export_model

    settings = store.manifest()["settings"]
    runs = Selection.read(store).exportable()
    stored = store.extra_tests()
    results = {}
    with tempfile.TemporaryDirectory(prefix="jttm-") as scratch:
        folders = [Path(scratch, method) for method in runs]
        for name, extra in settings["data"]["extra_tests"].items():
            with _naming(name):
                table = _read(settings, name)
            basis = digest(
                [fingerprint(table.rows, table.grouping), extra["labels"], [run.key for run in runs.values()]]
            )
            if name in stored and stored[name]["basis"] == basis:
                results[name] = stored[name]
                continue
            for folder in folders:
                if not folder.exists():
                    export_model(store, folder, folder.name)
            descriptions = list(map(read_description, folders))
            is_trusted = settings["model"]["trust_remote_code"]
            labels, split, outputs, *_ = run_models(
                list(map(str, folders)), descriptions, table, extra["labels"], is_trusted
            )
            by_method = dict(zip(runs, outputs, strict=True))
            methods = {
                method: evaluate_model(labels, split, each, table.by_value) for method, each in by_method.items()
            }
            for method, result in methods.items():
                has_baseline = method != "erm" and "erm" in runs
                compared = compare_models(split, by_method[method], by_method["erm"]) if has_baseline else {}
                result["against_erm"] = compared.get("comparisons")
            results[name] = {"basis": basis, "rows": len(split), "labels": labels, "methods": methods}
    store.write_extra_tests(results)


def _read(settings: Mapping[str, Any], name: str) -> LabelledTable:
    extra = settings["data"]["extra_tests"][name]
    keys = table_keys({**settings, "groups": settings["groups"] if extra["groups"] is None else extra["groups"]})
    keys["data"] |= {"train": "unused", "text": settings["data"]["text"], "clean": settings["data"]["clean"]}
    return read_table(extra["file"], load_settings(keys))


@contextmanager
def _naming(name: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"data.extra_tests.{name}: {error}") from error
