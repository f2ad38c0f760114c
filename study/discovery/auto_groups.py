"""`groups: auto`: find the shortcuts in a study's training rows, and make groups of the few that matter."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from jttm.analysis.discovery.forming import WordVectors
from jttm.study.data.corpus import Corpus
from jttm.study.data.groups import zip_columns
from jttm.study.data.tables import Tables
from jttm.study.discovery.rules import rows_with
from jttm.study.discovery.searched_rows import SearchedRows, as_attribute, unused_columns
from jttm.study.discovery.shortcuts import RuleFinder
from jttm.trainables.spec import Attribute, StudySpec
from jttm.trainables.store.records import Shortcut

MAX_RULES_USED = 3
MIN_ODDS_RATIO = 2.0
MIN_CORRELATION = 0.1  # A rule must correlate this much with the label, given the stronger rules.
# A later rule is used only if its z-score is at least this share of the first's, since each makes the groups smaller.
MIN_SHARE_OF_STRONGEST = 0.75
MIN_SHARE_TO_JOIN = 0.5  # This share is enough for words that join an earlier rule's, because they make no new groups.
MIN_ROWS_AGAINST = 15  # With fewer exceptions in training and validation, there is no group to learn or to tune for.
EACH_NAME = "found shortcut"


def find_shortcuts(spec: StudySpec, corpus: Corpus, tables: Tables, vectors: WordVectors) -> list[Shortcut]:
    """Return the shortcuts in the training rows, the strongest first. `used` marks those that `groups: auto` takes."""
    splits = [split.rows for split in corpus.splits.values()]
    train = splits[0]
    searched = SearchedRows.of(spec.data, train, tables, unused_columns(spec.data, splits[:1]))
    strata = np.zeros(len(train), np.int64)
    if spec.discovery.finds_groups and spec.groups:  # Look for what the known groups do not explain.
        strata = zip_columns(train.parts[1 : 1 + len(spec.groups)]).codes
    labels = corpus.split("train").labels
    shortcuts = RuleFinder(searched, corpus.labels, labels, strata, vectors, spec.discovery.ignore).shortcuts()

    usable_columns = [None, *unused_columns(spec.data, splits)]
    used: list[Shortcut] = []
    for shortcut in shortcuts:
        is_usable = not shortcut["doubt"] and shortcut["attribute"].get("column") in usable_columns
        is_new = shortcut["key"] not in [*spec.groups, *(each["key"] for each in used)]
        strength = shortcut["z"] / used[0]["z"] if used else 1.0
        joins = any(_are_one_rule(shortcut, each) for each in used)
        matters = strength >= (MIN_SHARE_TO_JOIN if joins else MIN_SHARE_OF_STRONGEST) and len(used) < MAX_RULES_USED
        is_wanted = is_usable and is_new and matters and _is_strong(shortcut, len(train))
        shortcut["used"] = is_wanted and _rows_against(shortcut, spec, corpus, tables) >= MIN_ROWS_AGAINST
        if shortcut["used"]:
            used.append(shortcut)
    return shortcuts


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
            attribute = replace(
                attribute, values=[each["value"] for each in shortcuts if each["key"] == shortcut["key"]]
            )
        attributes[shortcut["key"]] = attribute
    return attributes if len(attributes) < 2 else {EACH_NAME: Attribute(each=attributes)}


def _are_one_rule(first: Shortcut, second: Shortcut) -> bool:
    """Return whether both are words of the same text that point to the same label. One attribute then holds both."""
    a, b = first["attribute"], second["attribute"]
    return "words" in a and "words" in b and (a["in"], first["label"]) == (b["in"], second["label"])


def _rows_against(shortcut: Shortcut, spec: StudySpec, corpus: Corpus, tables: Tables) -> int:
    """Count the training and validation rows that have the rule and another label."""
    columns = list(filter(None, [shortcut["attribute"].get("column")]))
    has_rule = rows_with(shortcut, SearchedRows.of(spec.data, corpus.splits["validation"].rows, tables, columns))
    has_other_label = corpus.split("validation").labels != corpus.labels.index(shortcut["label"])
    return shortcut["against"] + int((has_rule & has_other_label).sum())


def _is_strong(shortcut: Shortcut, rows: int) -> bool:
    share, without = shortcut["share"], shortcut["share_without"]
    has_high_odds = share * (1 - without) >= MIN_ODDS_RATIO * without * (1 - share)
    return bool(has_high_odds and shortcut["z"] >= MIN_CORRELATION * rows**0.5)
