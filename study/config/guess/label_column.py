"""Guess which column holds the label, and how to read its values."""

import re
from collections.abc import Sequence

from jttm.study.config.guess.profile import Column, Sample
from jttm.study.config.guess.study_text import Guess, Guesses, quoted
from jttm.study.config.guess.usual_names import (
    ANNOTATION_WORDS,
    ATTRIBUTE_WORDS,
    ATTRIBUTES,
    FINAL_WORDS,
    ID_WORDS,
    LABEL_WORDS,
    LABELS,
    OTHER_LABELS,
)
from jttm.study.data.labels import MAX_LABELS

MAX_UNNAMED_LABELS = 100  # a column with more classes and no name to suggest it is the last resort
MAX_SCALE_STEPS = 20  # a column with more fractions than this holds a score
MIN_CLASS_SHARE = 0.05  # of the rows, for -1 to be taken as a class beside 0 and 1
UNLABELLED_NAMES = ("unsup", "unlabelled", "unlabeled")

# Why a column could be the label, from the best reason to the worst.
USUAL_NAME = "a usual name for the label"
FINAL_NAME = "its name suggests the agreed label"
LABEL_IN_NAME = 'its name contains "label"'
OTHER_USUAL_NAME = "a common name for the label"
WORD_IN_NAME = "its name suggests a label"
FEW_VALUES = "it has few distinct values"
ONE_VOTE = "it may be one annotator's label"
REPEATED_VALUES = "its values repeat"
REASONS = (USUAL_NAME, FINAL_NAME, LABEL_IN_NAME, OTHER_USUAL_NAME, WORD_IN_NAME, FEW_VALUES, ONE_VOTE, REPEATED_VALUES)

_NUMBERED = re.compile(r".*\D[0-9]{1,2}")


def guess_label(sample: Sample, taken: Sequence[str]) -> Guess:
    """Guess the label column by its name, or else take the last one with few distinct values."""
    free = sample.columns_except(taken)
    reasons = {column.name: reason for column in free if (reason := _reason(column))}
    if not reasons:
        raise sample.error("has no column that looks like a label, so data.label must name one", "data.label")
    best_reason = min(reasons.values(), key=REASONS.index)
    tied = [column for column in free if reasons.get(column.name) == best_reason]
    if best_reason in (USUAL_NAME, OTHER_USUAL_NAME):
        chosen = min(tied, key=lambda column: (*LABELS, *OTHER_LABELS).index(column.key))
    else:
        chosen = tied[-1]
    rivals = [column.name for column in tied] if best_reason == USUAL_NAME else list(reasons)
    doubt = ""
    if others := [name for name in rivals if name != chosen.name]:
        doubt = f"the label may be {quoted(others)} and not {chosen.name[:60]!r}; see data.label"
    return Guess(chosen.name, best_reason, doubt=doubt)


def _reason(column: Column) -> str | None:
    """Return why a column could be the label, or None if it could not."""
    if column.key in LABELS and (column.counts or column.has_lists):
        return USUAL_NAME
    is_category = column.is_category(MAX_LABELS)
    if column.key in OTHER_LABELS and column.counts and (is_category or not column.is_prose):
        return OTHER_USUAL_NAME
    is_attribute = column.key in ATTRIBUTES or column.has_word(ATTRIBUTE_WORDS)
    if not is_category or is_attribute or (column.has_word(ID_WORDS) and not column.has_word(LABEL_WORDS)):
        return None
    if not column.is_mostly_filled:
        return REPEATED_VALUES
    if column.has_word(FINAL_WORDS) and (column.has_word([*LABEL_WORDS, "vote"]) or column.key in FINAL_WORDS):
        return FINAL_NAME
    if column.has_word(ANNOTATION_WORDS) or (column.has_word(LABEL_WORDS) and _NUMBERED.fullmatch(column.key)):
        return ONE_VOTE
    if "label" in column.key:
        return LABEL_IN_NAME
    if column.has_word(LABEL_WORDS):
        return WORD_IN_NAME
    return FEW_VALUES if column.is_category(MAX_UNNAMED_LABELS) else REPEATED_VALUES


def guess_label_reading(column: Column) -> Guesses:
    """Return the keys that say how to read the label column, if it needs any."""
    numbers = column.numbers
    scores = [number for number in numbers if number != -1]
    if len(scores) > 2 and all(0 <= score <= 1 for score in scores):
        return {
            "data.label_threshold": Guess(0.5, "the label is a score: class 1 from this value up, class 0 below it")
        }
    if sum(not number.is_integer() for number in numbers) > MAX_SCALE_STEPS:
        middle = round((min(numbers) + max(numbers)) / 2, 3)
        doubt = f"{column.name[:60]!r} is a score, and is cut in the middle of its range; see data.label_threshold"
        return {"data.label_threshold": Guess(middle, "class 1 from this value up, class 0 below it", doubt=doubt)}
    if "-1" in column.counts and min(numbers, default=0) < -1:
        return {"data.unlabelled": Guess(["-"], "-1 is a step of the scale, so it does not mark an unlabelled row")}
    if set(column.counts) - {"-"} == {"-1", "0", "1"}:
        is_class = column.counts["-1"] >= MIN_CLASS_SHARE * len(column.cells)
        doubt = f"-1 is taken as {'a class' if is_class else 'no label'}; data.unlabelled decides that"
        return {"data.unlabelled": Guess(["-"], "with this line -1 is a class; without, no label", is_class, doubt)}
    if names := [name for name in UNLABELLED_NAMES if name in column.counts and len(column.counts) > 2]:
        return {"data.label_map": Guess(dict.fromkeys(names), "these rows have no label, and are dropped")}
    return {}
