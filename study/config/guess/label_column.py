"""Guess which column holds the label, and how to read its values. Raise InputError if either is in doubt."""

from collections.abc import Sequence

from jttm.study.config.guess.profile import Column, Sample
from jttm.study.config.guess.study_text import Guess, Guesses
from jttm.study.config.guess.usual_names import ATTRIBUTES, JUDGEMENTS, LABEL_WORDS, LABELS, NUMBERED_CLASSES
from jttm.study.data.labels import MAX_LABELS
from jttm.study.data.multi_label import ONE_LABEL, one_hot_label, set_positions

MIN_SCORE_VALUES = 8  # Fewer numbers between 0 and 1 may be the steps of a scale.
MAX_SCALE_STEPS = 21
CLASS_SHARES = (0.15, 0.5)  # Beside 0 and 1, a -1 with such a share of the rows is a class.
UNLABELLED_NAMES = ("unsup", "unlabelled", "unlabeled")


def guess_label(sample: Sample, taken: Sequence[str]) -> Guess:
    """Return the column that is named as the label, or else the only one that could be it."""
    free = [column for column in sample.columns_except(taken) if column.counts or column.has_lists]
    named = [column for column in free if column.key in LABELS]
    candidates = named or list(filter(_could_be_label, free)) or [column for column in free if column.has_lists]
    flags = [] if named else [column for column in free if column.flagged_rows is not None]
    if one_hot := _one_hot(flags):
        merged = Column(one_hot_label([column.name for column in one_hot]), [column.name for column in one_hot])
        candidates = [merged, *(column for column in candidates if column not in one_hot)]
    if not candidates:
        raise sample.error("has no column that looks like a label, so data.label must name one", "data.label")
    [first, *others] = candidates
    has_classes = first.has_lists or first.is_category(MAX_LABELS) or first.is_score
    if not others and (named or one_hot or (has_classes and first.key not in ATTRIBUTES)):
        return Guess(first.name, "the only column that could be the label")
    suggested = [column for column in candidates if column.has_word(LABEL_WORDS) or "label" in column.key]
    if len(suggested) == 1 and not one_hot and _is_judgement(suggested[0]):
        return Guess(suggested[0].name, "a usual name for the label")
    flagged = [row for column in flags for row in column.flagged_rows or ()]
    if sum(column in candidates for column in flags) > max(2, len(candidates) / 2) and len(set(flagged)) < len(flagged):
        cause = f"has several labels to a row, and {ONE_LABEL}, so data.label must name one of"
        raise sample.doubt(cause, candidates, "data.label")
    raise sample.doubt("does not show which column is the label. It could be", candidates, "data.label")


def _could_be_label(column: Column) -> bool:
    if column.has_word(LABEL_WORDS) and not column.is_prose:
        return len(column.counts) > 1 or column.has_lists
    has_flags = 0 < len(column.flagged_rows or ()) < len(column.cells) or set_positions(column.cells[0]) is not None
    return has_flags or column.is_score or (column.is_category(MAX_LABELS) and not column.has_dates)


def _is_judgement(column: Column) -> bool:
    return column.key in JUDGEMENTS or (column.key in NUMBERED_CLASSES and bool(column.numbers))


def _one_hot(flags: Sequence[Column]) -> Sequence[Column]:
    """Return the longest run of flag columns of which no row sets two, and most rows set one."""
    best: Sequence[Column] = []
    for start in range(len(flags)):
        covered: set[int] = set()
        end = start
        while end < len(flags) and covered.isdisjoint(rows := flags[end].flagged_rows or ()):
            covered.update(rows)
            end += 1
        run = flags[start:end]
        if any(len(covered.union(each.flagged_rows or ())) == len(each.cells) > len(covered) for each in flags):
            continue  # The other rows have a further class, whose flag is set together with these.
        if sum(bool(each.flagged_rows) for each in run) > 1 and 2 * len(covered) > len(run[0].cells):
            best = max(best, run, key=len)
        if end == len(flags):
            break
    return best


def guess_label_reading(sample: Sample, column: Column) -> Guesses:
    """Return the keys that say how to read the label column, if it needs any."""
    numbers = column.numbers
    scores = [number for number in numbers if number != -1]
    is_scale = len(scores) <= MAX_SCALE_STEPS and all((2 * score).is_integer() for score in scores)
    if column.is_score and len(scores) > 2 and not is_scale:
        if len(scores) >= MIN_SCORE_VALUES and all(0 <= score <= 1 for score in scores):
            return {"data.label_threshold": Guess(0.5, "the label is a score: class 1 from this value up, else 0")}
        cause = (
            f"needs data.label_threshold to cut a score of {min(scores):g} to {max(scores):g} into two classes, or "
            "data.label_map: {} to keep each value as a class, in"
        )
        raise sample.doubt(cause, [column], "data.label_threshold")
    share = column.counts.get("-1", 0) / len(column.cells)
    is_third_class = set(numbers) == {-1, 0, 1} and CLASS_SHARES[0] <= share <= CLASS_SHARES[1]
    if share and (is_third_class or any(score < 0 for score in scores)):
        return {"data.unlabelled": Guess(["-"], "-1 is a step of the scale, so it does not mark an unlabelled row")}
    if names := [name for name in UNLABELLED_NAMES if name in column.counts and len(column.counts) > 2]:
        return {"data.label_map": Guess(dict.fromkeys(names), "these rows have no label, and are dropped")}
    positions = {name: set_positions(name) or () for name in column.counts}
    if positions and all(len(each) == 1 for each in positions.values()):
        label_map = {name: str(each[0]) for name, each in positions.items() if each}
        return {"data.label_map": Guess(label_map, "each list's class is the position of its 1")}
    return {}
