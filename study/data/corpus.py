"""Read a study's splits, draw those that it lacks from the training rows, and validate them together."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from jttm.analysis.results import SharedRows
from jttm.study.data.attribute_settings import parse_attributes
from jttm.study.data.corrections import apply_corrections
from jttm.study.data.division import (
    MAX_ENRICHED_SHARE,
    join_clusters,
    population_weights,
    stratified_sample,
    stratified_split,
)
from jttm.study.data.families import find_families, find_families_beside
from jttm.study.data.groups import Grouping, Levels
from jttm.study.data.labels import label_names, require_known_labels
from jttm.study.data.rows import RowReader, Rows
from jttm.study.data.shared_rows import count_shared, has_shared, too_few_left, without_shared
from jttm.study.data.tables import Tables
from jttm.trainables.data.split import Ints, Split
from jttm.trainables.errors import InputError, list_names
from jttm.trainables.spec import SPLITS, Data, Division, StudySpec
from jttm.trainables.store.records import SplitSummary

MAX_SIZE_RATIO = 1.5  # A drawn split that is this many times too large or too small gets a warning.


@dataclass(frozen=True)
class CorpusSplit:
    """One split's rows, their groups, and the summary that the manifest stores."""

    rows: Rows
    grouping: Grouping
    summary: SplitSummary
    families: Ints | None = None


@dataclass(frozen=True)
class Corpus:
    """All of a study's data, validated but not yet tokenised."""

    labels: list[str]
    attributes: list[str]
    min_group_size: int
    count_missing_groups: bool
    splits: dict[str, CorpusSplit]
    shared: list[SharedRows]  # as given, before any are left out or sampled
    keeps_shared: bool
    warnings: list[str]  # from reading and splitting; `corpus_warnings` adds the rest

    def split(self, name: str) -> Split:
        """Return a split as arrays. It is built on demand, because the group mask is large with many groups."""
        split = self.splits[name]
        labels = split.rows.parts[0]
        label_ids = np.array([self.labels.index(label) for label in labels.values], np.int64)[labels.codes]
        groups = split.grouping.groups(self.min_group_size, self.count_missing_groups)
        return Split(split.rows.rows, label_ids, groups, split.rows.weights, split.families)


def read_corpus(spec: StudySpec, tables: Tables) -> Corpus:
    """Read the data that `spec` describes. Raise InputError if a study cannot run on it.

    Found groups come from the training rows, so only the groups that the user named stratify the splits.
    """
    data = spec.data
    attributes = parse_attributes(spec)
    reader = RowReader(data, attributes, tables)
    rows_by_split = reader.splits()
    warnings = list(reader.warnings())

    train = rows_by_split["train"]
    labels = label_names(train.parts[0], train.source, data.label)
    # A split's groups come from its rows alone, so that the test split cannot affect the search.
    levels: list[Levels] = [lambda seen: labels, *(attribute.levels for attribute in attributes)]
    stratifying = levels[: 1 + len(spec.groups)]
    shares = _shares_to_draw(data.split, list(rows_by_split))
    family_of_row = _families(rows_by_split, list(shares)) if data.find_families else {}
    if shares:
        pool = replace(train, ties=[family_of_row["train"][train.rows]]) if family_of_row else train
        rows_by_split |= _draw_splits(pool, shares, stratifying, data, warnings)

    sample_sizes: dict[str, int] = dict(data.limit.items())
    used: dict[str, Rows] = {}
    shared: list[SharedRows] = []
    for name in filter(rows_by_split.__contains__, SPLITS):
        given = rows_by_split[name]
        require_known_labels(given.parts[0], used.get("train", given).parts[0].values, given.place)
        shared += count_shared(name, given, used)
        rows = given if data.keep_shared_rows else without_shared(name, given, used, warnings)
        if rows is None:
            continue
        sample_size = sample_sizes.get(name, len(rows))
        if len(rows) > sample_size:
            warnings.append(f"{name}: data.limit keeps a sample of {sample_size:,} of the {len(rows):,} rows")
            strata = Grouping.of(rows.parts[: len(stratifying)], stratifying).smallest_group()
            rows = rows.take(stratified_sample(strata, sample_size, data.seed))
        used[name] = rows
        if "train" in data.limit:
            _require_every_label(used["train"], labels, "data.limit", "raise data.limit")
    # Corrections come last, so that they change neither the sample nor the rows of validation and test.
    if data.corrections:
        used["train"] = apply_corrections(used["train"], data, tables, labels, warnings)
        _require_every_label(used["train"], labels, "data.corrections", "keep some of its rows")

    return Corpus(
        labels=labels,
        attributes=list(spec.attributes),
        min_group_size=spec.min_group_size,
        count_missing_groups=spec.count_missing_groups,
        splits={name: _group_rows(rows, levels, family_of_row.get(name)) for name, rows in used.items()},
        shared=shared,
        keeps_shared=data.keep_shared_rows,
        warnings=warnings,
    )


def _families(given: Mapping[str, Rows], drawn: Sequence[str]) -> dict[str, Ints]:
    """Return the family of each split's rows, by their index in its source. `keep_together` joins families."""
    train = given["train"]
    families = {}
    for name, rows in given.items():
        if name == "train":
            codes = join_clusters([find_families(rows.texts, rows.parts[0].codes), *rows.ties])
        else:
            codes = find_families_beside(rows, train)
        families[name] = np.zeros(rows.rows.max() + 1, np.int64)
        families[name][rows.rows] = codes
    return families | dict.fromkeys(drawn, families["train"])


def _require_every_label(train: Rows, labels: Sequence[str], key: str, advice: str) -> None:
    """Raise InputError if the training rows that the setting `key` keeps lack a label."""
    kept = set(train.parts[0].values)
    if absent := [repr(label[:60]) for label in labels if label not in kept]:
        raise InputError(
            f"{key} keeps only {len(train):,} of the training rows, and none has the label {list_names(absent)}; "
            f"{advice}",
            key,
        )


def with_large_groups(corpus: Corpus) -> Corpus:
    """Raise InputError if validation or test has no group that is large enough to be its worst group.

    If such a test split has lost shared rows, return the corpus without it instead.
    """
    for name, split in corpus.splits.items():
        largest = max(split.summary["groups"].values())
        if name == "train" or largest >= corpus.min_group_size:
            continue
        if corpus.keeps_shared or not has_shared(name, corpus.shared):
            raise InputError(
                f"min_group_size is {corpus.min_group_size:,}, but the size of the largest group of {name} is "
                f"{largest:,}; lower min_group_size, or give {name} more rows",
                "min_group_size",
            )
        cause = (
            f"without the rows that an earlier split also has, the size of the largest group is {largest:,}, "
            f"under min_group_size ({corpus.min_group_size:,})"
        )
        splits = {other: rows for other, rows in corpus.splits.items() if other != name}
        return replace(corpus, splits=splits, warnings=[too_few_left(name, cause), *corpus.warnings])
    return corpus


def _shares_to_draw(division: Division, given: Sequence[str]) -> dict[str, float]:
    """Return the share of the training rows for each split to draw. `given` names the splits that have rows."""
    shares = {name: share for name in ("validation", "test") if (share := getattr(division, name))}
    for name in given:
        if name in shares:
            raise InputError(
                f"data.split.{name} draws a {name} split from the training rows, but the data already has one; "
                f"remove data.split.{name}",
                f"data.split.{name}",
            )
    total = sum(shares.values())
    if total >= 1:
        raise InputError(
            f"data.split.validation and data.split.test add up to {total:g} and leave no rows to train on; "
            "make their sum less than 1",
            "data.split",
        )
    if division.keep_together and not shares:
        raise InputError(
            "data.split.keep_together applies only to splits drawn from the training rows, and this study draws none; "
            "remove data.split.keep_together",
            "data.split.keep_together",
        )
    return shares


def _draw_splits(
    pool: Rows, shares: dict[str, float], levels: Sequence[Levels], data: Data, warnings: list[str]
) -> dict[str, Rows]:
    """Divide `pool` into train and the splits in `shares`, stratified by group. Append to `warnings`."""
    shares = {"train": 1 - sum(shares.values())} | shares
    strata = Grouping.of(pool.parts[: len(levels)], levels).smallest_group()
    min_rows = data.split.min_group_rows
    split_of_row = stratified_split(strata, pool.keys, pool.ties, list(shares.values()), data.seed, min_rows)
    tied_rows = "near-duplicate texts" if data.find_families else "duplicate texts"
    if data.split.keep_together:
        tied_rows += " and rows with the same data.split.keep_together value"
    drawn = {}
    for index, (name, share) in enumerate(shares.items()):
        chosen = np.flatnonzero(split_of_row == index)
        rows = pool.take(chosen)
        if not len(rows):
            raise InputError(
                f"{pool.source}: splitting its {len(pool):,} rows leaves none for {name}, because {tied_rows} stay in "
                "one split; add more distinct rows, or give each split a separate file"
            )
        size_ratio = len(rows) / (share * len(pool))
        max_ratio = MAX_SIZE_RATIO * (max(1, MAX_ENRICHED_SHARE / share) if min_rows else 1)
        if not 1 / MAX_SIZE_RATIO < size_ratio < max_ratio:
            warnings.append(
                f"{name} has {len(rows) / len(pool):.0%} of the rows instead of {share:.0%}, because each group is "
                f"split separately and {tied_rows} stay in one split"
            )
        if min_rows and name != "train" and np.ptp(weights := population_weights(strata, chosen)) > 0:
            rows = replace(rows, weights=weights)
        # The source's unlabelled rows are counted once, under train.
        drawn[name] = rows if name == "train" else replace(rows, dropped=0)
    return drawn


def _group_rows(rows: Rows, levels: Sequence[Levels], family_of_row: Ints | None) -> CorpusSplit:
    grouping = Grouping.of(rows.parts, levels)
    summary = SplitSummary(
        rows=len(rows), dropped=rows.dropped, groups=grouping.sizes(), fingerprint=fingerprint(rows, grouping)
    )
    return CorpusSplit(rows, grouping, summary, None if family_of_row is None else family_of_row[rows.rows])


def fingerprint(rows: Rows, grouping: Grouping) -> str:
    """Return a hash of every row as the JSON `[[label, attributes...], texts...]`, and of any weights.

    The JSON is joined from pieces, which is faster than `json.dumps` on each row.
    """
    json_by_kind = list(map(json.dumps, grouping.kinds.values))
    kind_column = map(json_by_kind.__getitem__, grouping.kinds.codes.tolist())
    text_columns = [map(json.encoder.encode_basestring_ascii, column) for column in rows.texts]
    digest = hashlib.sha256()
    for row in map(", ".join, zip(kind_column, *text_columns, strict=True)):
        digest.update(f"[{row}]".encode())
    if rows.weights is not None:
        digest.update(rows.weights.round(6).tobytes())
    return digest.hexdigest()[:20]
