"""What `jttm check` measures in a corpus."""

import itertools
from typing import Any

import numpy as np

from jttm.study.data.attributes import MISSING
from jttm.study.data.categories import Coded, in_order
from jttm.study.data.corpus import Corpus
from jttm.study.data.division import sample
from jttm.study.data.groups import levels_of
from jttm.study.data.rows import Rows
from jttm.trainables.data.tokens import Tokens

ROWS_TOKENISED = 2000
CHARACTERS_PER_TOKEN_AT_MOST = 100  # so a huge text is not tokenised whole


def shared_rows(corpus: Corpus) -> list[dict[str, Any]]:
    """For each pair of splits, how many of the later one's rows have their texts in the earlier one."""
    return [
        {"split": later, "with": earlier, "rows": int(np.isin(own.rows.keys, other.rows.keys).sum())}
        for (earlier, other), (later, own) in itertools.combinations(corpus.splits.items(), 2)
    ]


def conflicts(rows: Rows) -> dict[str, Any]:
    """Rows whose texts are in their split with another label too, and the first two that disagree."""
    _, first, text_of = np.unique(rows.keys, return_index=True, return_inverse=True)
    labels = rows.parts[0].codes
    differing = np.flatnonzero(labels != labels[first[text_of]])
    example = [first[text_of[differing[0]]], differing[0]] if differing.size else []
    return {"rows": int(np.isin(text_of, text_of[differing]).sum()), "example": rows.rows[example].tolist()}


def associations(corpus: Corpus) -> dict[str, dict[str, Any] | None]:
    """Each attribute's tie to the label, in the first split that has its values."""
    found: dict[str, dict[str, Any] | None] = dict.fromkeys(corpus.attributes)
    for index, name in enumerate(corpus.attributes, start=1):
        for split, part in corpus.splits.items():
            if found[name] is None and (own := association(part.rows.parts[0], part.rows.parts[index])):
                found[name] = {"split": split} | own
    return found


def association(labels: Coded, attribute: Coded) -> dict[str, Any] | None:
    """Cramér's V, and the value and label that meet most beyond chance. None without two values and two labels."""
    by_value = np.zeros((len(attribute.values), len(labels.values)))
    np.add.at(by_value, (attribute.codes, labels.codes), 1)
    by_level: dict[str, Any] = {}
    for value, counts in zip(attribute.values, by_value, strict=True):
        for level in levels_of(value):
            by_level[level] = by_level.get(level, 0) + counts
    levels = in_order(level for level, counts in by_level.items() if level != MISSING and counts.any())
    if len(levels) < 2:
        return None
    table = np.array([by_level[level] for level in levels])
    names = in_order(name for name, count in zip(labels.values, table.sum(axis=0), strict=True) if count)
    if len(names) < 2:
        return None
    table = table[:, list(map(labels.values.index, names))]
    expected = np.outer(table.sum(axis=1), table.sum(axis=0)) / table.sum()
    residuals = (table - expected) / np.sqrt(expected)
    level, label = np.unravel_index(residuals.argmax(), table.shape)
    return {
        "cramers_v": float(np.sqrt((residuals**2).sum() / table.sum() / (min(table.shape) - 1))),
        "value": levels[level],
        "label": names[label],
        "share": float(table[level, label] / table[level].sum()),
        "share_overall": float(table[:, label].sum() / table.sum()),
    }


def sampled_texts(rows: Rows, max_length: int) -> list[list[str]]:
    chosen = sample(np.zeros(len(rows), np.int64), ROWS_TOKENISED, seed=0).tolist()
    return [[column[row][: CHARACTERS_PER_TOKEN_AT_MOST * max_length] for row in chosen] for column in rows.texts]


def share_cut(rows: Rows, tokenizer: Any, max_length: int) -> float:
    return float(
        (Tokens.from_texts(tokenizer, sampled_texts(rows, max_length), max_length + 1).lengths > max_length).mean()
    )
