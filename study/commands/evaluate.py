"""`jttm evaluate`: score a classifier on a labelled table, and compare it with a second one."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np

from jttm.analysis.evaluation import (
    Evaluated,
    ModelOutputs,
    better_matching,
    compare_models,
    evaluate_model,
    worst_group_mistakes,
)
from jttm.analysis.report.evaluated import evaluation_page, rematch_text
from jttm.analysis.requirements import Requirement, check_requirements
from jttm.analysis.results import Reliance
from jttm.study.config.loading import Overrides, StudySource
from jttm.study.data.label_matching import NO_ANSWER, OTHER_ANSWER
from jttm.study.discovery.slices import table_reliance
from jttm.study.io.in_memory import Source
from jttm.study.results.model_table import ModelTable, read_model_table, require_counted_group
from jttm.study.results.table_classifier import by_class, class_names
from jttm.study.results.table_models import ModelSource, TableModel, TextModel
from jttm.trainables.data.split import Floats, Ints
from jttm.trainables.errors import InputError
from jttm.trainables.metrics.scores import score
from jttm.trainables.store.files import published

PAGE_TITLE = b": jttm evaluation</title>"
RANDOM_VECTOR_WIDTH = 128


def evaluate_table(
    models: Sequence[str],
    source: Source,
    *,
    study: StudySource | None,
    overrides: Overrides,
    label_map: Mapping[str, str],
    out: Path | None,
    require: Sequence[str],
    trust_remote_code: bool,
) -> Evaluated:
    """Evaluate the first of `models`, and compare it with the second if there is one."""
    if out:
        _check_out(out)
    requirements = list(map(Requirement.parse, require))
    named = [ModelSource.of(model, trust_remote_code) for model in models]
    read = read_model_table(named, source, study, overrides)
    require_counted_group(read)
    table, split = read.table, read.table.split
    opened = read.open(named)
    matched = read.match_labels(opened, label_map)
    labels = class_names(table.labels, matched)
    # A requirement with a wrong name is refused before the slow pass over the rows.
    check_requirements(requirements, labels, split, ModelOutputs(split.labels, None))

    outputs = [
        by_class(model.outputs(read.columns(model.columns), read.rows), of_model, labels)
        for model, of_model in zip(opened, matched, strict=True)
    ]
    first = outputs[0]
    scores = evaluate_model(labels, split, first, table.by_value)
    texts = dict(zip(read.text, table.rows.texts, strict=False))
    checked = check_requirements(requirements, labels, split, first)
    warnings = [
        f"{model.source.name}: {warning}" if len(opened) > 1 else warning
        for model, output in zip(opened, outputs, strict=True)
        for warning in _model_warnings(model, labels, split.labels, output.predicted)
    ]
    result: Evaluated = {
        **opened[0].reading(matched[0]),
        "label_column": read.spec.data.label,
        "labels": labels,
        **scores,
        "mistakes": worst_group_mistakes(labels, split, first, scores["worst_group_name"], texts),
        "reliance": _reliance(read, opened[0], labels, first.predicted),
        "against": None,
        "requirements": checked,
        "passed": all(each["passed"] for each in checked),
        "warnings": [*table.warnings, *read.warnings, *warnings],
    }
    if len(opened) > 1:
        result["against"] = {
            **opened[1].reading(matched[1]),
            **score(split, outputs[1].predicted),
            "comparisons": compare_models(split, *outputs),
        }
    if out:
        with published(out) as draft:
            draft.write_text(evaluation_page(result), encoding="utf-8")
    return result


def _model_warnings(model: TableModel, names: Sequence[str], labels: Ints, predicted: Ints) -> Iterator[str]:
    yield from model.warnings()
    for name, content in ((NO_ANSWER, "is empty"), (OTHER_ANSWER, "holds none of the table's labels")):
        if name in names and (count := int((predicted == names.index(name)).sum())):
            yield f"{model.inputs[0]!r} {content} in {count:,} of {len(labels):,} rows, which count as mistakes"
    if matching := better_matching(names, labels, predicted):
        yield rematch_text(matching)


def _reliance(read: ModelTable, model: TableModel, names: Sequence[str], predicted: Ints) -> Reliance:
    if not read.has_text:
        return {"rules": [], "slices": []}
    vectors = model.classifier.word_vectors() if isinstance(model, TextModel) else _random_vectors
    return table_reliance(read.spec, read.table.rows, read.tables, names, read.table.split.labels, predicted, vectors)


def _random_vectors(words: Sequence[str]) -> Floats:
    """Stand in for a model's word vectors. Topics then follow the words that rows share, and nothing is downloaded."""
    generators = (np.random.default_rng(list(word.encode(errors="replace"))) for word in words)
    return np.array([each.normal(size=RANDOM_VECTOR_WIDTH) for each in generators]).reshape(-1, RANDOM_VECTOR_WIDTH)


def _check_out(out: Path) -> None:
    if out.is_dir() or out.suffix.lower() != ".html":
        raise InputError(f"--out must name an .html file, not {out}")
    if out.exists() and PAGE_TITLE not in out.read_bytes():
        raise InputError(f"{out} exists, and is not an earlier evaluation; choose another path")
