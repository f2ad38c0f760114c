"""Guess which attribute should divide each label into groups."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from jttm.study.commands.init.draft import Guess, Guesses, quoted
from jttm.study.config.guess.profile import Column, Sample
from jttm.study.config.guess.usual_names import (
    ANNOTATION_WORDS,
    ATTRIBUTE_WORDS,
    ATTRIBUTES,
    FINAL_WORDS,
    ID_WORDS,
    IDENTITIES,
    LABEL_WORDS,
)
from jttm.study.data.categories import Categorical, name_key
from jttm.study.data.groups import MAX_GROUPS
from jttm.study.data.texts import as_text
from jttm.study.data.value_lists import has_real_lists, split_cell
from jttm.study.data.words import WORD_LISTS, unicode_words_of

MAX_OFFERS = 8
MAX_ATTRIBUTE_VALUES = 30
MAX_GUESSED_GROUPS = 100
MAX_EMPTY_SHARE = 0.25  # of the groups, in the validation split
MIN_NEGATION_ASSOCIATION = 0.15  # Cramér's V with the label
MAX_CHANCE = 0.001  # the p-value of that association
RELATED_LABEL_ASSOCIATION = 0.5
LEAKING_ASSOCIATION = 0.95
MIN_EXPECTED_ROWS = 3  # an empty group that chance would give this many rows is empty for a reason

# Priorities, to which Cramér's V is added.
IDENTITY_PRIORITY = 3
USUAL_NAME_PRIORITY = 2


@dataclass(frozen=True)
class Candidate:
    """A possible group attribute."""

    name: str
    guess: Guess
    priority: float
    objection: str = ""  # why it is only offered


@dataclass(frozen=True)
class _Crosstab:
    """The labelled rows that have each value of an attribute, counted by label."""

    counts: np.ndarray[tuple[int, int], np.dtype[np.float64]]  # [values, labels]
    has_value: list[bool]  # False for the rows that lack the attribute

    @classmethod
    def of(cls, labels: Categorical, attribute: Categorical) -> "_Crosstab":
        is_labelled = labels.where(bool)
        labels = labels.take(is_labelled)
        attribute = attribute.take(is_labelled)
        counts = np.zeros((len(attribute.values), len(labels.values)))
        np.add.at(counts, (attribute.codes, labels.codes), 1)
        return cls(counts, list(map(bool, attribute.values)))

    @property
    def cramers_v(self) -> float:
        from scipy.stats.contingency import association

        return float(association(self.counts.astype(int))) if min(self.counts.shape) > 1 else 0.0

    @property
    def p_value(self) -> float:
        from scipy.stats import chi2_contingency

        return float(chi2_contingency(self.counts).pvalue) if min(self.counts.shape) > 1 else 1.0

    @property
    def has_excluded_group(self) -> bool:
        """Whether some value never occurs with some label, although it would by chance."""
        expected = np.outer(self.counts.sum(axis=1), self.counts.sum(axis=0)) / max(1, self.counts.sum())
        return bool(((self.counts == 0) & (expected >= MIN_EXPECTED_ROWS))[self.has_value].any())

    def size_objection(self, validation_rows: float) -> str:
        """Return why the groups are too many or too small for a validation split of this size, or ""."""
        if self.counts.size > MAX_GUESSED_GROUPS:
            return f"it makes {self.counts.size:,} groups"
        sizes = self.counts * validation_rows / max(1, self.counts.sum())
        if not sizes.size or (sizes < 1).mean() > MAX_EMPTY_SHARE:
            return "many of its groups would have no validation rows"
        return ""


def choose_attributes(candidates: Sequence[Candidate]) -> Guesses:
    """Return the entries of `groups`, best first. At most one is used, since each one multiplies the groups."""
    ranked = sorted(candidates, key=lambda candidate: (bool(candidate.objection), -candidate.priority))[:MAX_OFFERS]
    groups = {}
    for index, candidate in enumerate(ranked):
        reason = "; ".join(filter(None, [candidate.guess.reason, candidate.objection]))
        groups[candidate.name] = replace(candidate.guess, reason=reason, is_used=index == 0 and not candidate.objection)
    best, *others = ranked
    if not best.objection and best.priority < USUAL_NAME_PRIORITY and "column" in best.guess.value:
        alternatives = quoted([candidate.name for candidate in others])
        doubt = f"the groups use {best.name[:60]!r} only because it has few values; `groups` also offers {alternatives}"
        groups[best.name] = replace(groups[best.name], doubt=doubt)
    return groups


def negation_candidate(sample: Sample, text: Sequence[str], labels: Categorical, validation_rows: float) -> Candidate:
    """Return the negation attribute, on the text column in which it is most associated with the label."""
    negations = set(WORD_LISTS["negation"])

    def crosstab_in(name: str) -> _Crosstab:
        row_words = (unicode_words_of(as_text(cell) or "") for cell in sample.column(name).cells)
        return _Crosstab.of(labels, Categorical.of(str(negations.isdisjoint(words)) for words in row_words))

    crosstabs = {name: crosstab_in(name) for name in text}
    text_column = max(text, key=lambda name: crosstabs[name].cramers_v)
    crosstab = crosstabs[text_column]
    if crosstab.cramers_v < MIN_NEGATION_ASSOCIATION or crosstab.p_value > MAX_CHANCE:
        objection = "that is weak, or may be chance"
    elif crosstab.has_excluded_group:
        objection = "one of its groups has no rows"
    else:
        objection = crosstab.size_objection(validation_rows)
    reason = f"English negation words; Cramér's V with the label {crosstab.cramers_v:.2f}"
    name = "negation word" if any(column.key == "negation" for column in sample.columns) else "negation"
    return Candidate(name, Guess({"words": "negation", "in": text_column}, reason), crosstab.cramers_v, objection)


def column_candidates(free: Sequence[Column], labels: Categorical, validation_rows: float) -> Iterator[Candidate]:
    """Yield the identity columns as one attribute, and each other column with few values as an attribute."""
    identities = [column.name for column in free if column.key in IDENTITIES and column.is_share]
    if len(identities) > 1:
        guess = Guess({"columns": identities, "threshold": 0.5}, "usual names for identities; their groups overlap")
        yield Candidate("identity", guess, IDENTITY_PRIORITY)
        free = [column for column in free if column.name not in identities and column.key != "identity"]
    for column in free:
        if candidate := _list_candidate(column, len(labels.values)):
            yield candidate
            continue
        if not column.is_category(MAX_ATTRIBUTE_VALUES) or column.has_lists or column.is_prose:
            continue
        is_second_label = column.counts.keys() - {"-"} <= set(labels.values) and not column.numbers
        if is_second_label or len(column.counts) * len(labels.values) >= MAX_GROUPS:
            continue
        crosstab = _Crosstab.of(labels, column.coded)
        is_usual = _has_usual_name(column)
        objection = _label_objection(column, crosstab, is_usual) or crosstab.size_objection(validation_rows)
        reason = f"{len(column.counts)} values; Cramér's V with the label {crosstab.cramers_v:.2f}"
        priority = crosstab.cramers_v + (USUAL_NAME_PRIORITY if is_usual else 0)
        yield Candidate(column.name, Guess({"column": column.name}, reason), priority, objection)


def _list_candidate(column: Column, label_count: int) -> Candidate | None:
    """Return the column as overlapping groups, if its cells are lists of a few names that repeat."""
    written = [cell.strip() for cell in column.cells if isinstance(cell, str) and cell.strip()]
    is_usual = _has_usual_name(column)
    are_lists = has_real_lists(column.cells) or (bool(written) and all(text.startswith("[") for text in written))
    if not are_lists and not is_usual:
        return None
    lists = [split_cell(cell) or () for cell in column.cells]
    names = {name_key(name) for names in lists for name in names}
    alone = {name_key(names[0]) for names in lists if len(names) == 1}
    # In "Paris, France" a comma separates no values. In a list, some names also occur alone.
    has_several = any(len(names) > 1 and (are_lists or not alone.isdisjoint(map(name_key, names))) for names in lists)
    if not has_several or len(names) > MAX_ATTRIBUTE_VALUES or len(names) * label_count >= MAX_GROUPS:
        return None
    group_count = (len(names) + 1) * label_count
    objection = "" if is_usual else "lists are often other labels, or votes"
    objection = objection or (f"it makes {group_count:,} groups" if group_count > MAX_GUESSED_GROUPS else "")
    guess = Guess({"column": column.name, "several": True}, f"lists of {len(names)} values; their groups overlap")
    return Candidate(column.name, guess, USUAL_NAME_PRIORITY if is_usual else 0, objection)


def _has_usual_name(column: Column) -> bool:
    is_targeted_community = column.key in ("target", "targets") and not column.numbers
    return column.key in ATTRIBUTES or column.has_word(ATTRIBUTE_WORDS) or is_targeted_community


def _label_objection(column: Column, crosstab: _Crosstab, has_usual_name: bool) -> str:
    """Return why a column may describe the label and not the text's origin, or ""."""
    if crosstab.cramers_v > LEAKING_ASSOCIATION:
        return "it nearly gives the label away"
    if has_usual_name:
        return ""
    if column.has_word([*ANNOTATION_WORDS, *LABEL_WORDS, *FINAL_WORDS]) or "label" in column.key:
        return "its name suggests another label, or a vote"
    if column.has_word(ID_WORDS):
        return "its name suggests an id"
    if column.numbers:
        return "numbers and flags are often other labels, or votes"
    if crosstab.has_excluded_group or crosstab.cramers_v > RELATED_LABEL_ASSOCIATION:
        return "it may be a related label"
    return "" if column.is_mostly_filled else "most rows have no value"
