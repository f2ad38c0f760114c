"""Match a model's labels with a table's, where that is certain."""

import re
from collections.abc import Mapping, Sequence
from typing import Literal

from jttm.study.data.categories import label_key
from jttm.trainables.errors import InputError, list_names, unknown_name

ADVICE = "Map them with --label-map MODEL_LABEL=TABLE_LABEL, or drop the rows with --set 'data.label_map={LABEL: null}'"
NO_ANSWER = "(no answer)"  # a label column's empty cells
OTHER_ANSWER = "(another answer)"  # and those that hold none of the table's labels
NEGATIVE_AND_POSITIVE = (("0", "1"), ("false", "true"), ("no", "yes"))

# A model has a fixed list of classes, or one score for the second of two classes, or is a column of answers.
LabelKind = Literal["classes", "score", "answers"]


def score_labels(name: str) -> list[str]:
    """Return the two labels of a model whose only output has this name."""
    return ["0", "1"] if _is_unnamed(name) or name == "1" else [f"not {name}", name]


def table_label_of_each(
    model: str,
    model_labels: Sequence[str],
    table_labels: Sequence[str],
    label_map: Mapping[str, str],
    advice: str = ADVICE,
    kind: LabelKind = "classes",
) -> list[str]:
    """Return the name in the table of each of the model's labels. One that the table lacks keeps its own name.

    `label_map` goes first. Then names match whatever their case, and LABEL_2 matches the number 2. A number never
    matches a name, because data sets and models number their classes in different orders.
    """
    in_table = {label_key(label): label for label in table_labels}
    mapped = {label_key(name): label_key(target) for name, target in label_map.items()}

    def match(label: str) -> str | None:
        if label_key(label) in mapped:
            return in_table.get(mapped[label_key(label)])
        if label in table_labels:
            return label
        return in_table.get(label_key(label)) or (in_table.get(label.partition("_")[2]) if _is_unnamed(label) else None)

    matches = list(map(match, model_labels))
    if kind == "score":
        matches = _with_other_side(matches, in_table, is_named=bool(mapped) or model_labels[1] != "1")
    unmatched = [label for label in table_labels if label not in matches]
    if kind == "answers":
        matches = [label if label == NO_ANSWER else name for label, name in zip(model_labels, matches, strict=True)]
        if not unmatched or (None not in matches and len(unmatched) < len(table_labels)):
            return [name or OTHER_ANSWER for name in matches]
    if unmatched:
        are_numbers = all(label.isdecimal() for label in unmatched) and not any(map(str.isdecimal, model_labels))
        raise InputError(
            f"the table has the labels {_quoted(unmatched)}, which {model} never predicts; its labels are "
            f"{_quoted(model_labels)}{', and their order may differ from the numbers' * are_numbers}. {advice}"
        )
    return [name or label for name, label in zip(matches, model_labels, strict=True)]


def _with_other_side(matches: list[str | None], in_table: Mapping[str, str], is_named: bool) -> list[str | None]:
    """Complete the matches of a score's two labels. Where one is known, the other is the table's remaining label."""
    if not any(matches):
        sides = next((pair for pair in NEGATIVE_AND_POSITIVE if set(in_table) <= set(pair)), None)
        return [in_table.get(key) for key in sides] if sides else matches
    others = [label for label in in_table.values() if label not in matches]
    is_known = len(others) == 1 and (is_named or not others[0].lstrip("-").isdecimal())
    return [name or others[0] for name in matches] if is_known else matches


def check_label_map(label_map: Mapping[str, str], model_labels: Sequence[str], table_labels: Sequence[str]) -> None:
    for name, target in label_map.items():
        for label, known, kind in ((name, model_labels, "model label"), (target, table_labels, "table label")):
            if label_key(label) not in map(label_key, known):
                raise InputError(f"the label map: {unknown_name(kind, label, known[:100])}")


def _is_unnamed(label: str) -> bool:
    """Return whether this is the name that transformers gives to a class that has none."""
    return bool(re.fullmatch(r"LABEL_[0-9]+", label))


def _quoted(labels: Sequence[str]) -> str:
    return list_names([repr(label[:60]) for label in labels], 20)
