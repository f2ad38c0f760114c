"""Find the rules and slices on which a model fails, on rows that did not form them."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Self, cast

import numpy as np

from jttm.analysis.discovery.association import one_sided_p
from jttm.analysis.results import FailedRule, FailedSlice, Reliance
from jttm.analysis.significance.inference import ALPHA, holm
from jttm.trainables.data.split import Flags, Ints
from jttm.trainables.store.files import json_bytes
from jttm.trainables.store.parquet_files import write_table
from jttm.trainables.store.storage.artifact import Artifact

MIN_GAP = 0.05
MIN_SHARE_OF_LABEL = 0.1
MIN_SLICE_ROWS = 10
MAX_SLICES = 5
EXAMPLES = 3
MAX_EXAMPLE_LENGTH = 500
RULE_KEYS = ("name", "attribute", "label", "doubt")


class CandidateSlices(NamedTuple):
    """The rules and topics that were formed on other rows, and which of the held-out rows have them."""

    rules: list[dict[str, Any]]
    has_rule: list[Flags]
    topic_words: list[list[str]]
    topics: Ints

    def write(self, artifact: Artifact) -> None:
        columns = {"topic": self.topics} | {f"rule_{index}": rows for index, rows in enumerate(self.has_rule)}
        with artifact.drafted() as draft:
            write_table(draft / "validation.parquet", columns)
            (draft / "rules.json").write_bytes(json_bytes({"rules": self.rules, "topic_words": self.topic_words}))

    @classmethod
    def read(cls, artifact: Artifact) -> Self:
        stored = artifact.read_json("rules.json")
        topics, *has_rule = (column.to_numpy() for column in artifact.read_table("validation.parquet").columns)
        return cls(stored["rules"], has_rule, stored["topic_words"], topics)


def find_reliance(
    candidates: CandidateSlices,
    names: Sequence[str],
    labels: Ints,
    is_correct: Flags,
    texts: Mapping[str, Sequence[str]],
) -> Reliance:
    """Return the rules and the slices whose rows the model gets wrong more often than others of the same label.

    A row goes against a rule if it has the rule and another label, or the rule's label without the rule. The worse of
    the two kinds is returned. A slice is the rows of one topic and label that no such rule explains. Holm's adjustment
    runs over all of them together.
    """
    against = [
        _rows_against(has_rule, labels == names.index(rule["label"]))
        for rule, has_rule in zip(candidates.rules, candidates.has_rule, strict=True)
    ]
    p_values = [one_sided_p(rows, ~is_correct, labels) for rows in against]
    is_unexplained = np.ones(len(labels), bool)
    for rows, has_rule, p_value in zip(against, candidates.has_rule, p_values, strict=True):
        if p_value < ALPHA / len(p_values):
            is_unexplained &= ~(rows & has_rule)

    def figures(rows: Flags, others: Flags) -> dict[str, Any]:
        """The others' accuracy is weighted to have the same mix of labels."""
        shared = np.intersect1d(labels[rows], labels[others])
        rows = rows & np.isin(labels, shared)
        if not rows.any():
            return {"rows": 0, "accuracy": 0.0, "others": 0.0}
        expected = (
            np.bincount(labels[others], is_correct[others])[labels[rows]] / np.bincount(labels[others])[labels[rows]]
        )
        wrong = np.flatnonzero(rows & ~is_correct)[:EXAMPLES].tolist()
        return {
            "rows": int(rows.sum()),
            "accuracy": float(is_correct[rows].mean()),
            "others": float(expected.mean()),
            "examples": [example(texts, row, names[labels[row]]) for row in wrong],
        }

    found = []
    for rule, has_rule, rows in zip(candidates.rules, candidates.has_rule, against, strict=True):
        is_other = labels != names.index(rule["label"])
        sides = [
            {"has_rule": True} | figures(has_rule & is_other, ~has_rule & is_other),
            {"has_rule": False} | figures(rows & ~is_other, has_rule & ~is_other),
        ]
        worse = max(sides, key=lambda side: side["others"] - side["accuracy"])
        found.append({key: rule[key] for key in RULE_KEYS} | worse)
    for label, name in enumerate(names):
        among = is_unexplained & (labels == label)
        for topic, words in enumerate(candidates.topic_words):
            rows = among & (candidates.topics == topic)
            if MIN_SLICE_ROWS <= rows.sum() < among.sum():
                p_values.append(one_sided_p(rows[among], ~is_correct[among], labels[among]))
                found.append({"words": words, "label": name} | figures(rows, among & ~rows))
    hurting = [
        entry | {"p_adjusted": p_adjusted}
        for entry, p_adjusted in zip(found, holm(p_values), strict=True)
        if p_adjusted < ALPHA and entry["others"] - entry["accuracy"] >= MIN_GAP
    ]
    hurting.sort(key=lambda entry: entry["rows"] * (entry["accuracy"] - entry["others"]))
    return {
        "rules": [cast(FailedRule, entry) for entry in hurting if "words" not in entry],
        "slices": [cast(FailedSlice, entry) for entry in hurting if "words" in entry][:MAX_SLICES],
    }


def _rows_against(has_rule: Flags, has_label: Flags) -> Flags:
    """Rows without a rare rule are nearly all of its label's, so they tell nothing about where the model fails."""
    is_rare = (has_rule & has_label).sum() < MIN_SHARE_OF_LABEL * has_label.sum()
    return np.asarray(has_rule & ~has_label if is_rare else has_rule != has_label)


def example(texts: Mapping[str, Sequence[str]], row: int, label: str) -> dict[str, Any]:
    return {"texts": {name: column[row][:MAX_EXAMPLE_LENGTH] for name, column in texts.items()}, "label": label}
