"""`jttm evaluate`: score a classifier on a labelled table, and compare it with a second one."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from jttm.analysis.evaluation import Evaluated, compare_models, evaluate_model, worst_group_mistakes
from jttm.analysis.report.evaluated import evaluation_page
from jttm.study.config.loading import Overrides, StudySource, table_spec
from jttm.study.data.labelled_table import read_table
from jttm.study.data.tables import Tables
from jttm.study.discovery.slices import table_reliance
from jttm.study.io.in_memory import Source
from jttm.study.results.export_description import DESCRIPTION, Description, read_description
from jttm.study.results.table_classifier import TableClassifier, run_models
from jttm.trainables.errors import InputError
from jttm.trainables.metrics.scores import score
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
) -> Evaluated:
    """Evaluate the first of `models`, and compare it with the second if there is one."""
    if out:
        _check_out(out)
    descriptions = [_description(model, trust_remote_code) for model in models]
    spec = table_spec(_trained_keys(descriptions[0]) if study is None else study, overrides)
    tables = Tables()
    table = read_table(source, spec, tables)
    split = table.split
    if not split.groups.counted.any():
        raise InputError(
            f"min_group_size is {spec.min_group_size:,}, but the largest group of {table.rows.source} has "
            f"{split.groups.sizes.max():,} rows; add --set min_group_size=1"
        )

    classifiers = [
        TableClassifier(_location(model), description, trust_remote_code)
        for model, description in zip(models, descriptions, strict=True)
    ]
    labels, (first, *others) = run_models(classifiers, table, label_map)
    scores = evaluate_model(labels, split, first, table.by_value)
    texts = dict(zip(spec.data.text, table.rows.texts, strict=True))
    vectors = classifiers[0].word_vectors()
    result: Evaluated = {
        "model": _name(models[0]),
        "labels": labels,
        **scores,
        "mistakes": worst_group_mistakes(labels, split, first, scores["worst_group_name"], texts),
        "reliance": table_reliance(spec, table.rows, tables, labels, split.labels, first.predicted, vectors),
        "against": None,
        "warnings": [*table.warnings, *(warning for each in classifiers for warning in each.warnings())],
    }
    if others:
        comparisons = compare_models(split, first, others[0])
        result["against"] = {"model": _name(models[1]), **score(split, others[0].predicted), "comparisons": comparisons}
    if out:
        with published(out) as draft:
            draft.write_text(evaluation_page(result), encoding="utf-8")
    return result


def _trained_keys(description: Description | None) -> dict[str, Any]:
    """Return the study-file keys of the columns and groups that an exported model was trained with."""
    if description is None:
        return {}
    columns = {"text": description.text, "clean": description.clean}
    return description.table | {"data": description.table.get("data", {}) | columns}


def _location(model: str) -> Path | str:
    """Return the model's folder, or else its name on the hub."""
    return user_path(model).resolve() if user_path(model).is_dir() else model


def _name(model: str) -> str:
    """Leave out the path, because results get shared."""
    location = _location(model)
    return location.name if isinstance(location, Path) else location


def _description(model: str, trust_remote_code: bool) -> Description | None:
    folder = _location(model)
    is_exported = isinstance(folder, Path) and (folder / DESCRIPTION).exists()
    return read_description(Path(folder), trust_remote_code) if is_exported else None


def _check_out(out: Path) -> None:
    if out.is_dir() or out.suffix.lower() != ".html":
        raise InputError(f"--out must name an .html file, not {out}")
    if out.exists() and PAGE_TITLE not in out.read_bytes():
        raise InputError(f"{out} exists, and is not an earlier evaluation; choose another path")
