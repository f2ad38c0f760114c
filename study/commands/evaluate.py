"""Run the models on the table, and collect what `jttm evaluate --json` prints."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from jttm.analysis.discovery.forming import WordVectors
from jttm.analysis.evaluation import ModelOutputs, compare_models, evaluate_model, worst_group_mistakes
from jttm.analysis.report.evaluated import evaluation_page
from jttm.study.config.loading import Overrides, StudySource
from jttm.study.data.label_matching import check_label_map, table_label_of_each
from jttm.study.data.labelled_table import LabelledTable, read_table, table_settings
from jttm.study.discovery.suspects import table_reliance
from jttm.study.discovery.table import Table, unused_columns
from jttm.study.io.in_memory import Source
from jttm.study.results.export_description import DESCRIPTION, Description, read_description
from jttm.study.results.table_classifier import TableClassifier
from jttm.trainables.data.split import Split
from jttm.trainables.errors import InputError
from jttm.trainables.store.files import published, user_path

PAGE_TITLE = b": jttm evaluation</title>"


def evaluate_table(
    models: Sequence[str],
    source: Source,
    study: StudySource | None,
    overrides: Overrides,
    label_map: Mapping[str, str],
    out: Path | None,
    trust_remote_code: bool,
) -> dict[str, Any]:
    """Evaluate the first of `models`, and compare it with the second if there is one."""
    if out:
        _check_out(out)
    descriptions = [_description(model, trust_remote_code) for model in models]
    settings = table_settings(study, descriptions[0], overrides)
    table = read_table(source, settings)
    names, split, outputs, warnings, vectors = run_models(models, descriptions, table, label_map, trust_remote_code)
    result = {"model": _name(models[0]), "labels": names, **evaluate_model(names, split, outputs[0], table.by_value)}
    texts = dict(zip(table.text_columns, table.rows.texts, strict=True))
    result["mistakes"] = worst_group_mistakes(names, split, outputs[0], result["worst_group_name"], texts)
    data = settings.data.model_copy(update={"train": source, "dataset": None})
    searched = Table.of(data, table.rows, unused_columns(data, [table.rows]))
    ignore = settings.discovery.ignore
    result["reliance"] = table_reliance(searched, names, split.labels, outputs[0].predicted, vectors, ignore)
    result["against"] = None
    if len(models) > 1:
        result["against"] = {"model": _name(models[1]), **compare_models(split, *outputs)}
    result["warnings"] = warnings
    if out:
        with published(out) as draft:
            draft.write_text(evaluation_page(result), encoding="utf-8")
    return result


def run_models(
    models: Sequence[str],
    descriptions: Sequence[Description | None],
    table: LabelledTable,
    label_map: Mapping[str, str],
    trust_remote_code: bool,
) -> tuple[list[str], Split, list[ModelOutputs], list[str], WordVectors]:
    """Return the class names, the table as a split, each model's outputs, warnings, and the first's word vectors."""
    classifiers = [
        TableClassifier(_location(model), description.max_length if description else None, trust_remote_code)
        for model, description in zip(models, descriptions, strict=True)
    ]
    check_label_map(label_map, [label for classifier in classifiers for label in classifier.labels], table.labels)
    matched = [
        table_label_of_each(model, classifier.labels, table.labels, label_map)
        for model, classifier in zip(models, classifiers, strict=True)
    ]
    names = list(dict.fromkeys([*table.labels, *(name for of_model in matched for name in of_model)]))
    outputs = [
        _run(classifier, of_model, names, table) for classifier, of_model in zip(classifiers, matched, strict=True)
    ]

    coded = table.rows.parts[0]
    labels = np.array(list(map(names.index, coded.values)))[coded.codes]
    split = Split(table.rows.rows, labels, table.grouping.names, table.grouping.group_mask(), table.min_group_size)
    warnings = [*table.warnings, *(warning for each in classifiers for warning in each.warnings())]
    return names, split, outputs, warnings, classifiers[0].word_vectors()


def _run(classifier: TableClassifier, matched: list[str], names: list[str], table: LabelledTable) -> ModelOutputs:
    """Predict as the model does. Labels that map to one name then add up their probabilities."""
    probabilities = classifier.probabilities(table.rows.texts)
    index_of_name = np.array(list(map(names.index, matched)))
    return ModelOutputs(index_of_name[probabilities.argmax(axis=1)], probabilities @ np.eye(len(names))[index_of_name])


def _location(model: str) -> Path | str:
    """Return the model's folder, or else its name on the hub."""
    return user_path(model).resolve() if user_path(model).is_dir() else model


def _name(model: str) -> str:
    """Leave out the path, because results get shared."""
    location = _location(model)
    return location.name if isinstance(location, Path) else location


def _description(model: str, trust_remote_code: bool) -> Description | None:
    folder = _location(model)
    if not isinstance(folder, Path) or not (folder / DESCRIPTION).exists():
        return None
    description = read_description(folder)
    if description.trust_remote_code and not trust_remote_code:
        raise InputError(f"the model in {folder} needs its own code to run; if you trust it, add --trust-remote-code")
    return description


def _check_out(out: Path) -> None:
    if out.is_dir() or out.suffix.lower() != ".html":
        raise InputError(f"--out must name an .html file, not {out}")
    if out.exists() and PAGE_TITLE not in out.read_bytes():
        raise InputError(f"{out} exists, and is not an earlier evaluation; choose another path")
