"""Read every split that the settings name, and validate them against each other."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from jttm.study.data.attributes import GroupAttribute, parse_attributes
from jttm.study.data.groups import Group, all_groups, group_names, membership
from jttm.study.data.hub import read_hub_split
from jttm.study.data.jsonl import read_jsonl
from jttm.study.data.labels import label_names, require_known, unlabelled_marks
from jttm.study.data.values import categories, texts
from jttm.study.settings.schema import Settings
from jttm.trainables.corpus import Split
from jttm.trainables.errors import InputError
from jttm.trainables.records import SplitSummary


@dataclass(frozen=True)
class CorpusSplit:
    split: Split
    texts: list[list[str]]  # by column
    summary: SplitSummary


@dataclass(frozen=True)
class Corpus:
    labels: list[str]
    splits: dict[str, CorpusSplit]


@dataclass(frozen=True)
class _LabelledRows:
    rows: list[int]
    dropped: int
    texts: list[list[str]]
    groups: list[Group]  # each row's label, then its attribute values


def read_corpus(settings: Settings) -> Corpus:
    data, attributes = settings.data, parse_attributes(settings)
    wanted = [*data.text, data.label, *(column for attribute in attributes for column in attribute.columns)]
    read: dict[str, _LabelledRows] = {}
    for name, source in data.sources().items():
        columns = read_hub_split(data, source, wanted) if data.dataset else read_jsonl(Path(source), wanted)
        columns.require(data.text, "data.text")
        columns.require([data.label], "data.label")
        written = categories(columns, data.label)
        if name == "train":
            marks = unlabelled_marks(written, data.unlabelled)
        rows = [row for row, label in enumerate(written) if label not in marks]
        if not rows:
            raise InputError(f"{columns.source}: no row has a label in {data.label!r}")
        row_labels = [str(written[row]) for row in rows]
        if name == "train":
            labels = label_names(row_labels, columns.source, data.label)
        require_known(row_labels, rows, labels, columns)
        values = [attribute.values(columns, rows, name == "train") for attribute in attributes]
        groups = list(zip(row_labels, *values, strict=True))
        row_texts = [texts(columns, column, rows, data.clean) for column in data.text]
        read[name] = _LabelledRows(rows, len(written) - len(rows), row_texts, groups)
    return Corpus(labels, {name: _with_groups(rows, labels, attributes) for name, rows in read.items()})


def _with_groups(read: _LabelledRows, labels: list[str], attributes: Sequence[GroupAttribute]) -> CorpusSplit:
    """A split's groups come from its own rows, so that the test split cannot shape the search."""
    seen = set(read.groups)
    levels = [attribute.levels({group[place] for group in seen}) for place, attribute in enumerate(attributes, 1)]
    groups = all_groups([labels, *levels])
    label_index = {label: index for index, label in enumerate(labels)}
    split = Split(
        rows=np.array(read.rows, np.int64),
        labels=np.array([label_index[group[0]] for group in read.groups], np.int64),
        groups=list(group_names(groups).values()),
        membership=membership(read.groups, groups),
    )
    summary = SplitSummary(
        rows=len(split), dropped=read.dropped, groups=split.count_by_group(), fingerprint=_fingerprint(read)
    )
    return CorpusSplit(split, read.texts, summary)


def _fingerprint(read: _LabelledRows) -> str:
    digest = hashlib.sha256()
    for row in zip(read.groups, *read.texts, strict=True):
        digest.update(json.dumps(row).encode())
    return digest.hexdigest()[:20]
