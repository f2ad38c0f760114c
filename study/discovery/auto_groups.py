"""`groups: auto`: find the shortcuts in a study's training rows, and make groups of the few that matter."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from jttm.analysis.discovery.forming import WordVectors
from jttm.study.data.corpus import Corpus
from jttm.study.data.groups import zip_columns
from jttm.study.data.tables import Tables
from jttm.study.discovery.judging import Candidate, Pilot, judge
from jttm.study.discovery.rules import rows_with
from jttm.study.discovery.searched_rows import SearchedRows, as_attribute, unused_columns
from jttm.study.discovery.shortcuts import RuleFinder
from jttm.trainables.data.split import Flags
from jttm.trainables.spec import Attribute, StudySpec
from jttm.trainables.store.records import Shortcut

MAX_RULES_USED = 3
MIN_ODDS_RATIO = 2.0
MIN_CORRELATION = 0.1  # A rule must correlate this much with the label, given the stronger rules.
# A later rule is used only if its z-score is at least this share of the first's, since each makes the groups smaller.
MIN_SHARE_OF_STRONGEST = 0.75
MIN_SHARE_TO_JOIN = 0.5  # This share is enough for words that join an earlier rule's, because they make no new groups.
MIN_ROWS_AGAINST = 15  # With fewer exceptions of one label, there is no group to learn or to tune for.
MIN_COUNTED_GROUP = 5
EACH_NAME = "found shortcut"


def find_shortcuts(
    spec: StudySpec, corpus: Corpus, tables: Tables, vectors: WordVectors, pilot: Pilot | None = None
) -> list[Shortcut]:
    """Return the shortcuts in the training rows, the strongest first. `used` marks those that `groups: auto` takes.

    Without a `pilot`, a bag-of-words model stands in for it. Neither is trained unless a rule is worth testing.
    """
    splits = [split.rows for split in corpus.splits.values()]
    train = splits[0]
    searched = SearchedRows.of(spec.data, train, tables, unused_columns(spec.data, splits[:1]))
    strata = np.zeros(len(train), np.int64)
    if spec.discovery.finds_groups and spec.groups:  # Look for what the known groups do not explain.
        strata = zip_columns(train.parts[1 : 1 + len(spec.groups)]).codes
    split = corpus.split("train")
    finder = RuleFinder(searched, corpus.labels, split.labels, strata, vectors, spec.discovery.ignore, split.families)
    shortcuts = finder.shortcuts()

    candidates = []
    for shortcut in shortcuts:
        shortcut["used"] = False
        if reason := _objection(shortcut, spec, unused_columns(spec.data, splits), len(train)):
            shortcut["reason"] = reason
            continue
        in_validation = _rows_with(shortcut, "validation", spec, corpus, tables)
        in_train = rows_with(shortcut, searched)
        labels = np.concatenate([split.labels[in_train], corpus.split("validation").labels[in_validation]])
        against = np.bincount(labels[labels != corpus.labels.index(shortcut["label"])], minlength=1).max()
        if against < MIN_ROWS_AGAINST:
            shortcut["reason"] = (
                f"{MIN_ROWS_AGAINST} rows of one label must go against it, and training and validation have {against}"
            )
        else:
            candidates.append(Candidate(shortcut, {"train": in_train, "validation": in_validation}))

    used: list[Shortcut] = []
    for (shortcut, _), (passes, reason) in zip(candidates, judge(candidates, corpus, pilot), strict=True):
        objection = _objection_beside(shortcut, used) if passes else reason
        shortcut["used"], shortcut["reason"] = not objection, objection or reason
        if shortcut["used"]:
            used.append(shortcut)
    return shortcuts


def counting_size(shortcuts: Sequence[Shortcut], spec: StudySpec, corpus: Corpus, tables: Tables) -> int | None:
    """Return a `min_group_size` at which the groups against the used rules count, or None if none is large enough.

    They are small by nature, and they are what the study is for. Each kind of rows against a rule has a largest group.
    The result is half of the smallest of those, so that groups of about the same size count too.
    """
    sizes = []
    for name in corpus.splits.keys() - {"train"}:
        split = corpus.split(name)
        for shortcut in filter(lambda each: each["used"], shortcuts):
            has_rule = _rows_with(shortcut, name, spec, corpus, tables)
            has_label = split.labels == corpus.labels.index(shortcut["label"])
            for rows in (has_rule & ~has_label, ~has_rule & has_label):
                if rows.any():
                    sizes.append(int(split.groups.sizes[split.groups.mask[rows].sum(axis=0).argmax()]))
    return min((max(MIN_COUNTED_GROUP, size // 2) for size in sizes if size >= MIN_COUNTED_GROUP), default=None)


def found_attributes(shortcuts: Sequence[Shortcut]) -> dict[str, Attribute]:
    """Return the used shortcuts as one more entry of `groups`, or as none if no shortcut is used."""
    used = [shortcut for shortcut in shortcuts if shortcut["used"]]
    attributes = {}
    for shortcut in used:
        attribute = as_attribute(shortcut["attribute"])
        if attribute.words:
            parts = [each for each in used if _are_one_rule(shortcut, each)]
            if shortcut is not parts[0]:
                continue
            attribute = replace(attribute, words=[word for part in parts for word in part["attribute"]["words"]])
        elif attribute.values:  # The column's other telling values get groups too.
            telling = [each["value"] for each in shortcuts if each["key"] == shortcut["key"]]
            attribute = replace(attribute, values=list(dict.fromkeys([*telling, *attribute.values])))
        attributes[shortcut["key"]] = attribute
    return attributes if len(attributes) < 2 else {EACH_NAME: Attribute(each=attributes)}


def _are_one_rule(first: Shortcut, second: Shortcut) -> bool:
    """Return whether both are words of the same text that point to the same label. One attribute then holds both."""
    a, b = first["attribute"], second["attribute"]
    return "words" in a and "words" in b and (a["in"], first["label"]) == (b["in"], second["label"])


def _objection(shortcut: Shortcut, spec: StudySpec, shared_columns: Sequence[str], rows: int) -> str | None:
    """Return why the rule is not worth testing on a model, or None."""
    if shortcut["doubt"]:
        return shortcut["doubt"]
    if shortcut["attribute"].get("column") not in [None, *shared_columns]:
        return "the validation or test rows lack its column"
    if shortcut["key"] in spec.groups:
        return "one of the given groups has its name"
    return None if _is_strong(shortcut, rows) else "it goes with the label too weakly"


def _objection_beside(shortcut: Shortcut, used: Sequence[Shortcut]) -> str | None:
    """Return why the rule is not added to the stronger ones that are used, or None."""
    if any(each["key"] == shortcut["key"] for each in used):
        return "a stronger rule already makes groups of the same attribute"
    min_share = MIN_SHARE_TO_JOIN if any(_are_one_rule(shortcut, each) for each in used) else MIN_SHARE_OF_STRONGEST
    if used and (shortcut["z"] < min_share * used[0]["z"] or len(used) >= MAX_RULES_USED):
        return "stronger rules are used, and one more would make the groups too small"
    return None


def _rows_with(shortcut: Shortcut, split: str, spec: StudySpec, corpus: Corpus, tables: Tables) -> Flags:
    columns = list(filter(None, [shortcut["attribute"].get("column")]))
    return rows_with(shortcut, SearchedRows.of(spec.data, corpus.splits[split].rows, tables, columns))


def _is_strong(shortcut: Shortcut, rows: int) -> bool:
    share, without = shortcut["share"], shortcut["share_without"]
    has_high_odds = share * (1 - without) >= MIN_ODDS_RATIO * without * (1 - share)
    return bool(has_high_odds and shortcut["z"] >= MIN_CORRELATION * rows**0.5)
