"""Every split that the settings name or ask to be drawn, validated against the others."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from jttm.study.config.schema import SPLITS, Data, Settings
from jttm.study.data.attributes import parse_attributes
from jttm.study.data.division import divide, sample
from jttm.study.data.groups import Grouping, Levels
from jttm.study.data.labels import label_names, require_known
from jttm.study.data.rows import RowReader, Rows
from jttm.trainables.data.split import Split
from jttm.trainables.errors import InputError
from jttm.trainables.store.records import SplitSummary

DEFAULT_SHARE = 0.15
NOTABLE_FACTOR = 1.5


@dataclass(frozen=True)
class CorpusSplit:
    rows: Rows
    grouping: Grouping
    summary: SplitSummary


@dataclass(frozen=True)
class Corpus:
    labels: list[str]
    attributes: list[str]
    min_group_size: int
    splits: dict[str, CorpusSplit]
    warnings: list[str]  # of how it was read

    def split(self, name: str) -> Split:
        """Built on demand: with many groups, its membership matrix is large."""
        part = self.splits[name]
        written = part.rows.parts[0]
        labels = np.array(list(map(self.labels.index, written.values)), np.int64)[written.codes]
        return Split(part.rows.rows, labels, part.grouping.names, part.grouping.group_mask(), self.min_group_size)


def read_corpus(settings: Settings) -> Corpus:
    data, attributes = settings.data, parse_attributes(settings)
    reader = RowReader(data, attributes)
    splits = reader.splits()
    warnings = list(reader.warnings())
    labels = label_names(splits["train"].parts[0], splits["train"].source, data.label)
    # A split's groups come from its own rows, so that the test split cannot shape the search.
    levels: list[Levels] = [lambda seen: labels, *(attribute.levels for attribute in attributes)]
    splits |= _drawn(splits["train"], _shares(data, list(splits)), levels, data, warnings)
    for name, rows in splits.items():
        require_known(rows.parts[0], splits["train"].parts[0].values, rows.place)
        if len(rows) > (limit := data.limit.get(name, len(rows))):
            splits[name] = rows.take(sample(Grouping.of(rows.parts, levels).smallest_group(), limit, data.seed))
            warnings.append(f"{name}: data.limit keeps a sample of {limit:,} of the {len(rows):,} rows")
        if len(splits["train"].parts[0].values) < len(labels) and "train" in data.limit:
            raise InputError(f"data.limit leaves {len(splits['train'])} training rows, too few to hold every label")
    parts = {name: _summarised(splits[name], levels) for name in SPLITS if name in splits}
    for name, part in parts.items():
        if name != "train" and (largest := max(part.summary["groups"].values())) < settings.min_group_size:
            raise InputError(
                f"min_group_size is {settings.min_group_size:,}, but the largest group of {name} has {largest:,} rows"
            )
    return Corpus(labels, list(settings.groups), settings.min_group_size, parts, warnings)


def _shares(data: Data, given: Sequence[str]) -> dict[str, float]:
    """Of the training rows, for each split that is drawn from them."""
    asked = {"validation": data.split.validation, "test": data.split.test}
    for name in given:
        if asked.get(name):
            raise InputError(f"data.split.{name} draws {name} rows from the training rows, but the study has its own")
    usual = {"validation": DEFAULT_SHARE, "test": 0 if "validation" in given else DEFAULT_SHARE}
    shares = {name: usual[name] if share is None else share for name, share in asked.items() if name not in given}
    if sum(shares.values()) >= 1:
        raise InputError("data.split.validation and data.split.test leave no rows to train on")
    if data.split.keep_together and not any(shares.values()):
        raise InputError("data.split.keep_together is for splits that are drawn, but this study has its own")
    return {name: share for name, share in shares.items() if share}


def _drawn(
    pool: Rows, shares: dict[str, float], levels: Sequence[Levels], data: Data, warnings: list[str]
) -> dict[str, Rows]:
    if not shares:
        return {}
    shares = {"train": 1 - sum(shares.values())} | shares
    strata = Grouping.of(pool.parts, levels).smallest_group()
    part_of = divide(strata, pool.keys, pool.ties, list(shares.values()), data.seed)
    tied = "duplicates" + (" and rows of one data.split.keep_together" if pool.ties else "")
    drawn = {}
    for index, (name, share) in enumerate(shares.items()):
        rows = pool.take(np.flatnonzero(part_of == index))
        if not len(rows):
            raise InputError(f"{pool.source}: its {len(pool):,} rows leave none for {name}, since {tied} stay together")
        if not 1 / NOTABLE_FACTOR < len(rows) / (share * len(pool)) < NOTABLE_FACTOR:
            warnings.append(
                f"{name} has {len(rows) / len(pool):.0%} of the rows, not {share:.0%}: each group is divided, and "
                f"{tied} stay together"
            )
        drawn[name] = rows if name == "train" else replace(rows, dropped=0)
    return drawn


def _summarised(rows: Rows, levels: Sequence[Levels]) -> CorpusSplit:
    grouping = Grouping.of(rows.parts, levels)
    summary = SplitSummary(
        rows=len(rows), dropped=rows.dropped, groups=grouping.sizes(), fingerprint=_fingerprint(rows, grouping)
    )
    return CorpusSplit(rows, grouping, summary)


def _fingerprint(rows: Rows, grouping: Grouping) -> str:
    """Of each row as the JSON `[[label, attributes...], texts...]`, put together from pieces for speed."""
    digest, kinds = hashlib.sha256(), list(map(json.dumps, grouping.kinds.values))
    quoted = (map(json.encoder.encode_basestring_ascii, column) for column in rows.texts)
    for row in map(", ".join, zip(map(kinds.__getitem__, grouping.kinds.codes.tolist()), *quoted, strict=True)):
        digest.update(f"[{row}]".encode())
    return digest.hexdigest()[:20]
