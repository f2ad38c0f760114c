"""Name a rule, write it as an attribute of `groups`, and find its rows."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from jttm.analysis.discovery.forming import Feature
from jttm.study.discovery.features import column_keys
from jttm.study.discovery.searched_rows import SearchedRows, has_level
from jttm.trainables.data.split import MISSING, Flags

MAX_WORDS_NAMED = 4
MAX_VALUES_OF_WHOLE_COLUMN = 3  # Each value of such a column gets groups under its own name.
# For each value of `has`: the rule's name, and the name of its groups.
_PROPERTIES = {
    "capital word": ("a word in capitals", "word in capitals"),
    "mostly capitals": ("mostly capitals", "text in capitals"),
    "no capitals": ("no capitals", "lower-case text"),
    "digits": ("a digit", "digit"),
    "url": ("a URL", "URL"),
    "emoji": ("an emoji", "emoji"),
}
_UNITS = {"length": "words", "characters": "characters"}


def describe_rule(features: Sequence[Feature], searched: SearchedRows) -> dict[str, Any]:
    """Return the rule's `name`, its `attribute`, the `key` to give that under `groups`, and its `value` there."""
    kind, columns, value, is_below = features[0]
    column = columns[0]
    where = f" in {column}" if len(searched.texts) == 2 else ""
    if kind in ("words", "contains"):
        terms = [str(feature.value) for feature in features]
        quoted = [f'"{term}"' for term in terms[:MAX_WORDS_NAMED]]
        more = f" or {len(terms) - len(quoted)} more" if len(terms) > len(quoted) else ""
        key = (f"word like {quoted[0]}" if len(terms) > 1 else quoted[0]) + where
        return _rule(", ".join(quoted) + more + where, {kind: terms, "in": column}, key, key)
    if kind == "has":
        name, key = _PROPERTIES[str(value)]
        return _rule(name + where, {kind: value, "in": column}, key + where, key + where)
    if kind == "column":
        keys = column_keys(searched, column)
        levels = set() if "several" in keys else set(searched.read(column, keys).values) - {MISSING}
        others = sorted(levels - {value}) if len(levels) <= MAX_VALUES_OF_WHOLE_COLUMN else []
        return _rule(f'{column} is "{value}"', keys | {"values": [value, *others]}, column, str(value))

    bound = int(value) if float(value).is_integer() else float(value)
    side = f"under {bound:.12g}" if is_below else f"{bound:.12g} or more"
    if kind == "ranges":
        return _rule(f"{column} is {side}", {"column": column, kind: [bound]}, column, f"{column} {side}")
    if kind == "overlap":
        return _rule(f"word overlap {side}", {kind: [bound], "in": list(columns)}, kind, f"{kind} {side}")
    key = f"length{where}"
    return _rule(f"{side} {_UNITS[kind]}{where}", {kind: [bound], "in": column}, key, f"{key} {side}")


def rows_with(rule: Mapping[str, Any], searched: SearchedRows) -> Flags:
    if not len(searched):
        return np.zeros(0, bool)
    return has_level(searched.read(rule["key"], rule["attribute"]), rule["value"])


def _rule(name: str, attribute: dict[str, Any], key: str, value: str) -> dict[str, Any]:
    return {"name": name, "attribute": attribute, "key": key, "value": value}
