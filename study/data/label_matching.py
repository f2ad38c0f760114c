"""Match a model's labels with a table's."""

from collections.abc import Mapping, Sequence

from jttm.study.data.categories import name_key
from jttm.trainables.errors import InputError, list_names, unknown_name

ADVICE = "Map them with --label-map MODEL_LABEL=TABLE_LABEL, or drop the rows with --set 'data.label_map={LABEL: null}'"


def table_label_of_each(
    model: str,
    model_labels: Sequence[str],
    table_labels: Sequence[str],
    label_map: Mapping[str, str],
    advice: str = ADVICE,
) -> list[str]:
    """Return the name in the table of each of the model's labels. One that the table lacks keeps its own name.

    Names match whatever their case. A table of class numbers is matched by position. `label_map` goes first.
    """
    in_table = {name_key(label): label for label in table_labels}
    mapped = {name_key(name): name_key(target) for name, target in label_map.items()}
    keys = list(map(name_key, model_labels))
    if not any(key in in_table or key in mapped for key in keys):
        mapped = {key: str(index) for index, key in enumerate(keys) if str(index) in in_table}
    names = [in_table.get(mapped.get(key, key), label) for key, label in zip(keys, model_labels, strict=True)]
    if unmatched := [label for label in table_labels if label not in names]:
        raise InputError(
            f"the table has the labels {_quoted(unmatched)}, which {model} never predicts; its labels are "
            f"{_quoted(model_labels)}. {advice}"
        )
    return names


def check_label_map(label_map: Mapping[str, str], model_labels: Sequence[str], table_labels: Sequence[str]) -> None:
    for name, target in label_map.items():
        for label, known, kind in ((name, model_labels, "model label"), (target, table_labels, "table label")):
            if name_key(label) not in map(name_key, known):
                raise InputError(f"the label map: {unknown_name(kind, label, known)}")


def _quoted(labels: Sequence[str]) -> str:
    return list_names([repr(label[:60]) for label in labels], 20)
