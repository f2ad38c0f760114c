"""The statistics of a corpus that `jttm check` shows: duplicates, label-attribute association and tokens."""

from collections.abc import Sequence
from typing import Any, cast

import numpy as np

from jttm.analysis.results import Association
from jttm.study.data.categories import Categorical, sort_names
from jttm.study.data.corpus import Corpus
from jttm.study.data.division import stratified_sample
from jttm.study.data.groups import levels_of
from jttm.study.data.rows import Rows
from jttm.trainables.data.split import MISSING
from jttm.trainables.data.tokens import Tokens
from jttm.trainables.errors import InputError

MAX_SAMPLED_ROWS = 2000
MAX_CHARACTERS_PER_TOKEN = 100  # Sampled texts are cut by this bound, so that a huge one is not tokenised whole.
MAX_UNKNOWN_SHARE = 1 / 3  # A model that does not know this share of the tokens cannot read the text.


def conflicts(rows: Rows) -> dict[str, Any]:
    """Count the rows that have a duplicate with another label, and give the first such pair as an example."""
    _, first_row_of_text, text_of_row = np.unique(rows.keys, return_index=True, return_inverse=True)
    first_duplicate = first_row_of_text[text_of_row]
    labels = rows.parts[0].codes
    differing = np.flatnonzero(labels != labels[first_duplicate])
    has_conflict = np.isin(text_of_row, text_of_row[differing])
    example = [first_duplicate[differing[0]], differing[0]] if differing.size else []
    return {"rows": int(has_conflict.sum()), "example": rows.rows[example].tolist()}


def associations(corpus: Corpus) -> dict[str, Association | None]:
    """Return each attribute's `association` with the label, from the first split in which it can be measured."""
    by_attribute: dict[str, Association | None] = dict.fromkeys(corpus.attributes)
    for index, attribute in enumerate(corpus.attributes, start=1):
        for name, split in corpus.splits.items():
            if measured := association(split.rows.parts[0], split.rows.parts[index]):
                by_attribute[attribute] = cast(Association, {"split": name} | measured)
                break
    return by_attribute


def association(labels: Categorical, attribute: Categorical) -> dict[str, Any] | None:
    """Return Cramér's V, and the attribute level and label that occur together most above chance.

    Rows without a value are left out. Return None if fewer than two levels or two labels remain.
    """
    from scipy.stats import contingency  # It takes a second to import.

    counts_by_value = np.zeros((len(attribute.values), len(labels.values)), np.int64)
    np.add.at(counts_by_value, (attribute.codes, labels.codes), 1)
    counts_by_level: dict[str, Any] = {}
    for value, counts in zip(attribute.values, counts_by_value, strict=True):
        for level in levels_of(value):
            counts_by_level[level] = counts_by_level.get(level, 0) + counts

    levels = sort_names(level for level, counts in counts_by_level.items() if level != MISSING and counts.any())
    if len(levels) < 2:
        return None
    crosstab = np.array([counts_by_level[level] for level in levels])
    label_names = sort_names(name for name, count in zip(labels.values, crosstab.sum(axis=0), strict=True) if count)
    if len(label_names) < 2:
        return None
    crosstab = crosstab[:, [labels.values.index(name) for name in label_names]]

    expected = contingency.expected_freq(crosstab)
    residuals = (crosstab - expected) / np.sqrt(expected)
    row, column = np.unravel_index(residuals.argmax(), crosstab.shape)
    return {
        "cramers_v": float(contingency.association(crosstab)),
        "value": levels[row],
        "label": label_names[column],
        "share": float(crosstab[row, column] / crosstab[row].sum()),
        "share_overall": float(crosstab[:, column].sum() / crosstab.sum()),
    }


def sampled_texts(texts: Sequence[Sequence[str]], max_length: int) -> list[list[str]]:
    """Return the texts of a fixed sample of rows, by column."""
    one_stratum = np.zeros(len(texts[0]), np.int64)
    sample = stratified_sample(one_stratum, MAX_SAMPLED_ROWS, seed=0).tolist()
    max_characters = MAX_CHARACTERS_PER_TOKEN * max_length
    return [[column[row][:max_characters] for row in sample] for column in texts]


def share_cut(rows: Rows, tokenizer: Any, max_length: int) -> float:
    """Estimate from a sample the share of rows that are longer than `max_length` tokens."""
    tokens = Tokens.from_texts(tokenizer, sampled_texts(rows.texts, max_length), max_length + 1)
    return float((tokens.lengths > max_length).mean())


def count_unknown(tokens: Tokens, tokenizer: Any) -> tuple[int, int]:
    """Return the number of unknown tokens, and of all tokens other than markers such as [CLS]."""
    unknown_id = tokenizer.unk_token_id
    marker_ids = [token_id for token_id in tokenizer.all_special_ids if token_id != unknown_id]
    return int((tokens.ids == unknown_id).sum()), int((~np.isin(tokens.ids, marker_ids)).sum())


def require_known_script(model: str, tokenizer: Any, texts: list[str], tokens: Tokens, key: str | None = None) -> None:
    """Raise InputError if the training texts go beyond ASCII, and the tokenizer does not know much of them.

    `key` is the setting that names the model, if there is one.
    """
    unknown, total = count_unknown(tokens, tokenizer)
    if unknown > MAX_UNKNOWN_SHARE * total and 2 * sum(map(str.isascii, texts)) < len(texts):
        remedy = f"set {key} to a model" if key else "train a model"
        raise InputError(
            f"the model {model!r} cannot read the text: {unknown / total:.0%} of the training tokens are unknown to "
            f"it; {remedy} for this language or script, such as FacebookAI/xlm-roberta-base",
            key,
        )
