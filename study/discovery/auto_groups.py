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
MIN_SHARE_OF_ROWS = 0.01
MIN_SHARE_OF_STRONGEST = 0.6  # of its z. More rules make smaller groups, which cost more than they bring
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
        is_strong = _is_strong(shortcut, len(train)) and (
            not used or shortcut["z"] >= MIN_SHARE_OF_STRONGEST * used[0]["z"]
        )
        is_new = shortcut["key"] not in [*settings.groups, *(each["key"] for each in used)]
        is_usable = not shortcut["doubt"] and shortcut["attribute"].get("column") in usable_columns
        shortcut["used"] = is_strong and is_new and is_usable and len(used) < MAX_RULES_USED
        if shortcut["used"]:
            used.append(shortcut)
    return shortcuts


def with_found_groups(settings: Settings, corpus: Corpus, shortcuts: Sequence[dict[str, Any]]) -> Settings:
    """Return the settings with the used shortcuts as one more attribute, and the defaults that go with that."""
    rules = {shortcut["key"]: shortcut["attribute"] for shortcut in shortcuts if shortcut["used"]}
    rules = {key: keys | ({"rule": "unicode"} if "words" in keys else {}) for key, keys in rules.items()}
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


def _is_strong(shortcut: dict[str, Any], rows: int) -> bool:
    share, without = shortcut["share"], shortcut["share_without"]
    has_high_odds = share * (1 - without) >= MIN_ODDS_RATIO * without * (1 - share)
    return bool(has_high_odds and shortcut["rows"] >= MIN_SHARE_OF_ROWS * rows)
