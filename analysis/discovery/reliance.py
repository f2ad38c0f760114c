"""Find the rules and slices on which a model fails, on rows that did not form them."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Self, cast

import numpy as np

from jttm.analysis.discovery.association import one_sided_p
from jttm.analysis.discovery.failure import Gap, gap_of, rows_against, worse_side
from jttm.analysis.results import FailedRule, FailedSlice, Reliance
from jttm.analysis.significance.inference import ALPHA, holm
from jttm.trainables.data.split import Flags, Floats, Ints
from jttm.trainables.store.files import json_bytes
from jttm.trainables.store.parquet_files import write_table
from jttm.trainables.store.storage.artifact import Artifact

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
    weights: Floats | None = None,
    families: Ints | None = None,
) -> Reliance:
    """Return the rules and the slices whose rows the model gets wrong more often than others of the same label.

    A row goes against a rule if it has the rule and another label, or the rule's label without the rule. The worse of
    the two kinds is returned. A slice is the rows of one topic and label that no such rule explains. Holm's adjustment
    runs over all of them together. The accuracies use the rows' `weights`, and the tests their `families`.
    """
    families = np.arange(len(labels)) if families is None else families
    p_values = []
    found: list[tuple[dict[str, Any], Gap]] = []
    is_unexplained = np.ones(len(labels), bool)
    for rule, has_rule in zip(candidates.rules, candidates.has_rule, strict=True):
        label = names.index(rule["label"])
        against = rows_against(has_rule, labels == label)
        p_values.append(one_sided_p(against, ~is_correct, labels, families))
        if p_values[-1] < ALPHA / len(candidates.rules):
            is_unexplained &= ~(against & has_rule)
        side, gap = worse_side(has_rule, label, labels, is_correct, weights)
        found.append(({key: rule[key] for key in RULE_KEYS} | {"has_rule": side}, gap))
    for label, name in enumerate(names):
        among = is_unexplained & (labels == label)
        for topic, words in enumerate(candidates.topic_words):
            rows = among & (candidates.topics == topic)
            if MIN_SLICE_ROWS <= rows.sum() < among.sum():
                p_values.append(one_sided_p(rows[among], ~is_correct[among], labels[among], families[among]))
                found.append(
                    ({"words": words, "label": name}, gap_of(rows, among & ~rows, labels, is_correct, weights))
                )

    def figures(gap: Gap) -> dict[str, Any]:
        wrong = np.flatnonzero(gap.rows & ~is_correct)[:EXAMPLES].tolist()
        return {
            "rows": int(gap.rows.sum()),
            "accuracy": gap.accuracy,
            "others": gap.others,
            "examples": [example(texts, row, names[labels[row]]) for row in wrong],
        }

    hurting = [
        entry | figures(gap) | {"p_adjusted": p_adjusted}
        for (entry, gap), p_adjusted in zip(found, holm(p_values), strict=True)
        if gap.is_failure(p_adjusted)
    ]
    hurting.sort(key=lambda entry: entry["rows"] * (entry["accuracy"] - entry["others"]))
    return {
        "rules": [cast(FailedRule, entry) for entry in hurting if "words" not in entry],
        "slices": [cast(FailedSlice, entry) for entry in hurting if "words" in entry][:MAX_SLICES],
    }


def example(texts: Mapping[str, Sequence[str]], row: int, label: str) -> dict[str, Any]:
    return {"texts": {name: column[row][:MAX_EXAMPLE_LENGTH] for name, column in texts.items()}, "label": label}
