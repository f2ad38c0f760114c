"""`groups: auto`: find the shortcuts in a study's training rows, and make groups of the few that matter."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from jttm.analysis.discovery.forming import WordVectors
from jttm.study.config.schema import Attribute, Settings
from jttm.study.data.corpus import Corpus
from jttm.study.data.groups import zip_columns
from jttm.study.discovery.shortcuts import RuleFinder
from jttm.study.discovery.table import Table, unused_columns

MAX_RULES_USED = 3
MIN_ODDS_RATIO = 2.0
MIN_CORRELATION = 0.1  # with the label, given the stronger rules
MIN_SHARE_OF_STRONGEST = 0.75  # of its z. More rules make smaller groups, which cost more than they bring
MIN_SHARE_TO_JOIN = 0.5  # for words that join a stronger rule's, and so make no new groups
MIN_GROUP_SIZE = 10
MAX_AVERAGE_DROP = 0.02
EACH_NAME = "found shortcut"


def find_shortcuts(settings: Settings, corpus: Corpus, vectors: WordVectors) -> list[dict[str, Any]]:
    """Return the shortcuts in the training rows, the strongest first. `used` marks those that `groups: auto` takes."""
    splits = [split.rows for split in corpus.splits.values()]
    train = splits[0]
    table = Table.of(settings.data, train, unused_columns(settings.data, splits[:1]))
    strata = np.zeros(len(train), np.int64)
    if settings._finds_groups and settings.groups:  # look for what the known groups do not explain
        strata = zip_columns(train.parts[1:]).codes
    labels = corpus.split("train").labels
    shortcuts = RuleFinder(table, corpus.labels, labels, strata, vectors, settings.discovery.ignore).shortcuts()

    usable_columns = [None, *unused_columns(settings.data, splits)]
    used: list[dict[str, Any]] = []
    for shortcut in shortcuts:
        is_usable = not shortcut["doubt"] and shortcut["attribute"].get("column") in usable_columns
        is_new = shortcut["key"] not in [*settings.groups, *(each["key"] for each in used)]
        strength = shortcut["z"] / used[0]["z"] if used else 1.0
        joins = any(_are_one_rule(shortcut, each) for each in used)
        matters = strength >= (MIN_SHARE_TO_JOIN if joins else MIN_SHARE_OF_STRONGEST) and len(used) < MAX_RULES_USED
        shortcut["used"] = is_usable and is_new and matters and _is_strong(shortcut, len(train))
        if shortcut["used"]:
            used.append(shortcut)
    return shortcuts


def with_found_groups(settings: Settings, corpus: Corpus, shortcuts: Sequence[dict[str, Any]]) -> Settings:
    """Return the settings with the used shortcuts as one more attribute, and the defaults that go with that."""
    rules = _attributes(shortcuts)
    found = rules if len(rules) < 2 else {EACH_NAME: {"each": rules}}
    changes: dict[str, Any] = {
        "groups": settings.groups | {key: Attribute.model_validate(keys) for key, keys in found.items()}
    }
    if found and "min_group_size" not in settings.model_fields_set:
        largest = min(max(split.summary["groups"].values()) for split in corpus.splits.values())
        changes["min_group_size"] = max(1, min(MIN_GROUP_SIZE, largest // 4))
    is_unset = "max_average_drop" not in settings.search.model_fields_set
    if not changes["groups"] and is_unset and "erm" in settings.methods:
        changes["search"] = settings.search.model_copy(update={"max_average_drop": MAX_AVERAGE_DROP})
    return settings.model_copy(update=changes)


def _attributes(shortcuts: Sequence[dict[str, Any]]) -> dict[str, dict[str, Any]]:
    """Return the attributes of the used shortcuts, by name."""
    used = [shortcut for shortcut in shortcuts if shortcut["used"]]
    attributes: dict[str, dict[str, Any]] = {}
    for shortcut in used:
        keys = shortcut["attribute"]
        if "words" in keys:
            parts = [each for each in used if _are_one_rule(shortcut, each)]
            if shortcut is parts[0]:
                words = [word for part in parts for word in part["attribute"]["words"]]
                attributes[shortcut["key"]] = keys | {"words": words, "rule": "unicode"}
        elif "values" in keys:  # the column's other telling values get groups too
            values = [each["value"] for each in shortcuts if each["key"] == shortcut["key"]]
            attributes[shortcut["key"]] = keys | {"values": values}
        else:
            attributes[shortcut["key"]] = keys
    return attributes


def _are_one_rule(first: dict[str, Any], second: dict[str, Any]) -> bool:
    """Return whether both are words of the same text that point to the same label. One attribute then holds both."""
    a, b = first["attribute"], second["attribute"]
    return "words" in a and "words" in b and (a["in"], first["label"]) == (b["in"], second["label"])


def _is_strong(shortcut: dict[str, Any], rows: int) -> bool:
    share, without = shortcut["share"], shortcut["share_without"]
    has_high_odds = share * (1 - without) >= MIN_ODDS_RATIO * without * (1 - share)
    return bool(has_high_odds and shortcut["z"] >= MIN_CORRELATION * rows**0.5)
