"""Splits of a data set on the Hugging Face hub, or of a folder laid out like one."""

from collections.abc import Sequence
from typing import Any

from jttm.study.data.columns import Columns
from jttm.study.settings.schema import Data
from jttm.trainables.errors import InputError, brief


def read_hub_split(data: Data, split: str, wanted: Sequence[str]) -> Columns:
    import datasets

    source = f"{data.dataset} (split {split})"
    try:
        rows = datasets.load_dataset(data.dataset, data.subset, split=split, revision=data.revision)
    except Exception as error:  # the loaders of `datasets` share no error class
        raise InputError(f"cannot load the data set {source}: {brief(error)}") from error
    if not len(rows):
        raise InputError(f"{source} holds no rows")

    def column(name: str) -> list[Any]:
        values: list[Any] = rows.select_columns(name).to_dict()[name]
        feature = rows.features[name]
        if isinstance(feature, datasets.ClassLabel):
            return [None if value is None or value < 0 else feature.names[value] for value in values]
        return values

    return Columns(source, {name: column(name) for name in wanted if name in rows.column_names}, rows.column_names)
