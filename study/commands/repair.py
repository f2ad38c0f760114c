"""`jttm repair`: improve a trained classifier's worst group by changing its last layer."""

import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import scipy

from jttm.analysis.calibration import Calibration, fit_calibration
from jttm.analysis.discovery.forming import WordVectors
from jttm.analysis.evaluation import better_matching
from jttm.analysis.repair import Repaired, class_logits, is_confirmed, judge_repair
from jttm.analysis.report.evaluated import rematch_text
from jttm.analysis.report.repaired import summary_sentences
from jttm.analysis.report.wording import count_text, printable
from jttm.study.commands.row_progress import show_progress
from jttm.study.config import defaults
from jttm.study.config.guess.machine import is_english
from jttm.study.config.loading import Overrides, StudySource, table_spec
from jttm.study.data.attribute_settings import parse_attributes
from jttm.study.data.division import stratified_split
from jttm.study.data.rule_offsets import ValueOffsets, Values, rows_by_values
from jttm.study.discovery.auto_groups import found_attributes
from jttm.study.discovery.table_groups import table_shortcuts, without_people
from jttm.study.io.in_memory import Source
from jttm.study.results.export import require_empty_folder
from jttm.study.results.model_table import ModelTable, read_model_table, require_counted_group
from jttm.study.results.repair_choice import FOLDS, CrossFitted, cross_fit
from jttm.study.results.repaired_folder import NewHead, write_repaired
from jttm.study.results.table_classifier import class_names
from jttm.study.results.table_models import LinearModel, ModelSource, TextModel
from jttm.trainables.data.split import Floats, Ints
from jttm.trainables.errors import InputError, list_names
from jttm.trainables.methods.last_layer import Embedded, LastLayer
from jttm.trainables.methods.repairs import RepairRows
from jttm.trainables.metrics.scores import score
from jttm.trainables.spec import Attribute


def repair_model(
    model: str,
    source: Source,
    target: Path,
    *,
    study: StudySource | None,
    overrides: Overrides,
    with_rules: bool,
    max_average_drop: float | None,
    label_map: Mapping[str, str],
    progress: bool,
    trust_remote_code: bool,
) -> Repaired:
    """Write the model to `target`: with the best repair if its gain is confirmed, and else as it is."""

    def tell(line: str) -> None:
        if progress:
            print(printable(line), file=sys.stderr)

    named = ModelSource.of(model, trust_remote_code)
    _check_arguments(named, target, max_average_drop)
    read = read_model_table([named], source, study, overrides)
    if len(read.table.labels) < 2:
        raise InputError(
            f"every row of {source} has the label {read.table.labels[0]!r}, and a repair needs two or more"
        )
    [opened] = read.open([named])
    assert isinstance(opened, LinearModel)
    [matched] = read.match_labels([opened], label_map)
    names = class_names(read.table.labels, [matched])
    class_of_label = list(map(names.index, matched))

    tell(f"Running {named.name} on {count_text(len(read.rows), 'row')}.")
    with show_progress(len(read.rows), progress) as advance:
        if isinstance(opened, TextModel):
            opened.classifier.on_rows = advance
        embeddings, layer = opened.embed(read.columns(opened.columns), read.rows)
    logits = class_logits(layer.logits(embeddings), class_of_label)
    if matching := better_matching(names, read.table.split.labels, logits.argmax(axis=1)):
        raise InputError(f"{rematch_text(matching)}. A repair would change what the model's labels mean")
    read, found = _with_groups(read, opened, names, logits)
    split = read.table.split
    attributes = _rule_attributes(read) if with_rules else {}
    by_values = _rows_by_values(read, attributes)

    tell(f"Cross-fitting the repairs for {count_text(int(split.groups.counted.sum()), 'group')}.")
    is_one_for_one = len(matched) == len(names) == len(read.table.labels)
    label_of_class = np.argsort(class_of_label)
    rows = RepairRows(
        Embedded(embeddings, split.labels, split.groups.mask[:, split.groups.counted]),
        logits,
        LastLayer(layer.weight[label_of_class], layer.bias[label_of_class]) if is_one_for_one else None,
        list(by_values.values()),
        split.groups.min_size,
    )
    fitted = cross_fit(rows, _folds(read), max_average_drop)
    tried = fitted.choice and judge_repair(fitted.choice.kind.name, fitted.choice.share, split, logits, fitted.logits)

    head = NewHead(layer, {}, [], opened.classifier.calibration if isinstance(opened, TextModel) else None)
    applied = tried if is_confirmed(tried) else None
    if applied:
        can_calibrate = is_one_for_one and isinstance(opened, TextModel)
        calibration = _calibration(read, rows, fitted, opened.labels, label_of_class) if can_calibrate else None
        head = _new_head(layer, fitted, class_of_label, attributes, list(by_values), calibration)
    before = score(split, logits.argmax(axis=1))
    is_partial_in_transformers = head.rule_offsets and isinstance(opened, TextModel)
    result: Repaired = {
        "repair": applied["name"] if applied else None,
        "confirmed": bool(applied),
        "summary": "",
        "before": before,
        "after": applied["scores"] if applied else before,
        "without_rules": score(split, fitted.without_rules.argmax(axis=1)) if is_partial_in_transformers else None,
        "tried": tried,
        "found_groups": found,
        "rules": list(_names(head.rule_attributes)),
        **opened.reading(matched),
        "warnings": [*read.table.warnings, *read.warnings, *opened.warnings(), *_warnings(read, names, with_rules)],
    }
    result["summary"] = " ".join(summary_sentences(result, has_drop_limit=max_average_drop is not None))
    write_repaired(target, opened, read, head, result)
    return result


def _check_arguments(model: ModelSource, target: Path, max_average_drop: float | None) -> None:
    if max_average_drop is not None:
        try:
            table_spec({"search": {"max_average_drop": max_average_drop}})
        except InputError as error:
            raise InputError(
                f"--max-average-drop takes a fraction, such as 0.02 for 2 points, not {max_average_drop!r}"
            ) from error
    if model.label_column:
        raise InputError(f"{model.name} has only labels, and a repair needs probabilities; give them as columns:PREFIX")
    if model.description and model.description.rules:
        raise InputError(f"{model.name} already has the rules of a repair; repair the model that it was made from")
    require_empty_folder(target)


def _with_groups(
    read: ModelTable, model: LinearModel, names: Sequence[str], logits: Floats
) -> tuple[ModelTable, list[str]]:
    """Add the groups that are found, and the `min_group_size` that a study would have. Also return those rules."""
    spec = read.spec
    used = []
    if read.has_text and (spec.discovery.finds_groups or not (spec.groups or "groups" in read.named.keys)):
        spec = replace(spec, discovery=replace(spec.discovery, finds_groups=True))
        vectors = model.classifier.word_vectors() if isinstance(model, TextModel) else _pretrained_vectors(read)
        shortcuts = table_shortcuts(
            spec, read.table, read.tables, names, scipy.special.softmax(logits, axis=1), vectors
        )
        used = [shortcut["name"] for shortcut in shortcuts if shortcut["used"]]
        spec = replace(spec, discovery=replace(spec.discovery, found_groups=found_attributes(shortcuts)))
        read = read.read_again(spec) if used else read
    if not read.named.has("min_group_size"):
        split = read.table.split
        size = defaults.min_group_size(split.groups, None)
        split = replace(split, groups=replace(split.groups, min_size=size))
        read = replace(read, spec=replace(read.spec, min_group_size=size), table=replace(read.table, split=split))
    require_counted_group(read)
    return read, used


def _pretrained_vectors(read: ModelTable) -> WordVectors:
    """Return the word vectors that a study would use. They are loaded only once the group finder asks for one."""

    @cache
    def load() -> Callable[[Sequence[str]], Floats]:
        from jttm.study.config.encoder import open_encoder

        name, _ = defaults.candidates(False, is_english(read.table.rows) is not False, False)[0]
        try:
            return open_encoder(replace(defaults.DEFAULTS.model, name=name), read.table.labels, 1, False).word_vectors
        except InputError as error:
            raise InputError(
                f"finding groups needs word vectors: {error}. Or name the groups under `groups`"
            ) from error

    return lambda words: load()(words)


def _rule_attributes(read: ModelTable) -> dict[str, Attribute]:
    """Return the attributes that may get offsets: those that the user named, and any other that is not about people."""
    present = {name: entry for name, entry in read.spec.attributes.items() if name in read.table.by_value}
    named = {name: entry for name, entry in present.items() if name in read.named.keys.get("groups", {})}
    named = {name: entry for name, entry in named.items() if name not in read.spec.discovery.found_groups}
    allowed = without_people(present) | named
    return {name: allowed[name] for name in present if name in allowed}


def _rows_by_values(read: ModelTable, attributes: dict[str, Attribute]) -> dict[Values, Ints]:
    if not attributes:
        return {}
    discovery = replace(read.spec.discovery, found_groups={})
    readers = parse_attributes(replace(read.spec, groups=attributes, discovery=discovery))
    return rows_by_values(readers, read.columns([name for reader in readers for name in reader.columns]), read.rows)


def _names(attributes: Mapping[str, Attribute]) -> Iterator[str]:
    for name, attribute in attributes.items():
        yield from _names(attribute.each) if attribute.each else [name]


def _folds(read: ModelTable) -> Ints:
    """Spread each group over the folds, and keep each family in one."""
    table = read.table
    keys = table.rows.keys if read.has_text else np.arange(len(table.split), dtype=np.uint64)
    ties = [] if table.split.families is None else [table.split.families]
    return stratified_split(table.grouping.smallest_group(), keys, ties, [1 / FOLDS] * FOLDS, read.spec.data.seed)


def _new_head(
    old: LastLayer,
    fitted: CrossFitted,
    class_of_label: list[int],
    attributes: Mapping[str, Attribute],
    values: Sequence[Values],
    calibration: Calibration | None,
) -> NewHead:
    """Apply a change, which has a value for each class, to each of the model's labels."""
    assert fitted.change
    weight, bias, by_rule = fitted.change
    layer = LastLayer(old.weight + (0 if weight is None else weight[class_of_label]), old.bias + bias[class_of_label])
    offsets = [
        ValueOffsets(values=list(each), offsets=row[class_of_label].tolist())
        for each, row in zip(values, () if by_rule is None else by_rule, strict=False)
        if row.any()
    ]
    return NewHead(layer, attributes if offsets else {}, offsets, calibration)


def _calibration(
    read: ModelTable, rows: RepairRows, fitted: CrossFitted, labels: Sequence[str], label_of_class: Ints
) -> Calibration:
    """Fit the probabilities of the repaired network. A refit's outputs on its own rows would be overconfident."""
    assert fitted.change
    is_refit = fitted.change.weight is not None
    logits = rows.logits + (fitted.held_out_change if is_refit else fitted.change.bias)
    split = read.table.split
    return fit_calibration(
        [labels[index] for index in label_of_class], split, split, scipy.special.softmax(logits, axis=1)
    )


def _warnings(read: ModelTable, names: Sequence[str], with_rules: bool) -> Iterator[str]:
    if absent := [repr(name) for name in names if name not in read.table.labels]:
        yield f"no row has the model's label {list_names(absent)}, so what a repair costs that class is not measured"
    if not with_rules:
        return
    allowed = set(_names(_rule_attributes(read)))
    if refused := [repr(name) for name in _names(read.spec.attributes) if name not in allowed]:
        yield (
            f"{list_names(refused)} may describe people, or is not in the table, so it gets no offsets; "
            "to allow that, name it under `groups` with --study or --set"
        )
    elif not allowed:
        yield "--with-rules has no attribute to use; name one under `groups` with --study or --set"
