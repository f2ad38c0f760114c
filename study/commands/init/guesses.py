"""Guess which columns hold the text, the label, the split and the group attributes, and give the reasons."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from jttm.study.commands.init.profile import Column
from jttm.study.data.attributes import MISSING
from jttm.study.data.categories import Coded
from jttm.study.data.findings import association
from jttm.study.data.groups import MAX_GROUPS
from jttm.study.data.labels import MAX_LABELS
from jttm.study.data.split_column import COLUMN_NAMES, USUAL_VALUES
from jttm.study.data.texts import as_text
from jttm.study.data.words import WORD_LISTS, words_of
from jttm.study.io.chunks import column_key
from jttm.trainables.errors import InputError, some

# Usual column names, as `column_key` normalises them. Earlier texts and labels are preferred.
TEXT_PAIRS = (
    ("premise", "hypothesis"),
    ("claim", "evidence"),
    ("sentence1", "sentence2"),
    ("question1", "question2"),
    ("text1", "text2"),
    ("text a", "text b"),
    ("question", "sentence"),
    ("question", "passage"),
)
TEXTS = ("text", "sentence", "claim", "comment text", "comment", "review", "tweet", "message", "content", "body")
LABELS = ("label", "gold label", "labels", "class", "target", "y", "verdict", "sentiment", "toxicity", "toxic")
ATTRIBUTES = ("group", "genre", "domain", "source", "gender", "sex", "race", "dialect", "language", "lang", "region")
IDENTITIES = ("male", "female", "lgbtq", "christian", "muslim", "jewish", "other religions", "black", "white", "asian")
USUAL_NAMES = [*(name for pair in TEXT_PAIRS for name in pair), *TEXTS, *LABELS, *ATTRIBUTES, *COLUMN_NAMES]

MAX_ATTRIBUTE_VALUES = 30
MAX_UNNAMED_LABELS = 100  # the most classes of a column that is taken for the label without a name to suggest it
NOTABLE_ASSOCIATION = 0.1  # Cramér's V with the label
LEAKING_ASSOCIATION = 0.95
MAX_SHARE_KEPT_TOGETHER = 0.05


@dataclass(frozen=True)
class Guess:
    """The value of one key in the study file, and the reason that is printed as its comment."""

    value: Any
    reason: str
    is_used: bool = True  # if False, the line is printed commented out


@dataclass(frozen=True)
class _Candidate:
    """A possible group attribute."""

    priority: float  # Cramér's V with the label; 2 more for a usual attribute name, and 3 for identity columns
    name: str
    guess: Guess


class Guesser:
    """Guess the roles of one table's columns. `taken` always names the columns that already have a role."""

    def __init__(self, columns: list[Column], source: str) -> None:
        self._columns = columns
        self._source = source

    def column(self, name: str) -> Column:
        """Return the column with this name, ignoring case and spaces unless one matches exactly."""
        matches = [column for column in self._columns if column.key == column_key(name)]
        if not matches:
            raise self._error(f"has no column {name!r}")
        return next((column for column in matches if column.name == name), matches[0])

    def guess_text(self, label: str | None) -> Guess:
        """Guess the one or two text columns, first by their names and then by their content."""
        texts = [column for column in self._columns_except([label] if label else []) if column.texts]
        by_key = {column.key: column for column in texts}
        for pair in TEXT_PAIRS:
            if set(pair) <= set(by_key):
                return Guess([by_key[key].name for key in pair], "usual names for a pair of texts")
        prose = [column for column in texts if column.is_prose]
        for key in TEXTS:
            if key in by_key and (by_key[key].is_prose or not prose):
                partners = [second for first, second in TEXT_PAIRS if first == key]
                notes = [f"; {column.name} holds no text" for column in self._columns if column.key in partners]
                return Guess([by_key[key].name], "a usual name for the text" + "".join(notes))
        if len(prose) == 2:
            return Guess([column.name for column in prose], "the two columns that hold sentences")
        varied = [column for column in texts if not column.is_category(MAX_UNNAMED_LABELS) and column.mean_words > 1]
        if not (prose or varied):
            raise self._error("has no column that looks like text; name it with --text")
        longest = max(prose or varied, key=lambda column: column.mean_words)
        return Guess([longest.name], "the column with the longest texts")

    def guess_label(self, taken: Sequence[str]) -> Guess:
        """Guess the label column: one with a usual name, else the last one with few distinct values."""
        free = self._columns_except(taken)
        for key in LABELS:
            for column in free:
                if column.key == key and column.counts:
                    return Guess(column.name, "a usual name for the label")
        named_like_label = [column for column in free if "label" in column.key and column.is_category(MAX_LABELS)]
        if named_like_label:
            return Guess(named_like_label[-1].name, 'its name contains "label"')
        names = [
            column.name for column in free if column.is_category(MAX_UNNAMED_LABELS) and column.key not in ATTRIBUTES
        ]
        if not names:
            raise self._error("has no column that looks like a label; name it with --label")
        if len(names) == 1:
            return Guess(names[0], "the only column with few distinct values")
        return Guess(names[-1], f"the last of {some(names)}: check it")

    def guess_split_column(self) -> Guess | None:
        """Guess the column that names each row's split. It must hold a name for train and for another split."""
        for column in self._columns:
            splits = {USUAL_VALUES.get(value) for value in column.counts}
            has_other_values = None in splits
            if "train" in splits and len(splits - {None}) > 1 and (not has_other_values or column.key in COLUMN_NAMES):
                return Guess(column.name, f"it holds {some(sorted(column.counts))}")
        return None

    def guess_keep_together(self, text: Sequence[str]) -> Guess | None:
        """Guess which text of a pair repeats across rows, such as a premise, and so would leak between splits."""
        if len(text) != 2:
            return None
        for column in map(self.column, text):
            repeats = len(column.texts) - len(set(column.texts))
            if repeats > len(column.texts) / 50 and column.commonest_text_share < MAX_SHARE_KEPT_TOGETHER:
                return Guess(column.name, "rows that share this text go to the same split")
        return None

    def guess_attributes(
        self, text: Sequence[str], labels: Coded, taken: Sequence[str], test_keys: Collection[str] | None
    ) -> dict[str, Guess]:
        """Return the possible attributes, best first. At most one is used, since each one multiplies the groups.

        `test_keys` are the column keys of the test file, if there is one. An attribute's column must be among them.
        """
        free = [column for column in self._columns_except(taken) if test_keys is None or column.key in test_keys]
        candidates = [*_column_candidates(free, labels), self._negation_candidate(text, labels)]
        candidates.sort(key=lambda candidate: -candidate.priority)
        return {
            candidate.name: replace(candidate.guess, is_used=index == 0 and candidate.priority >= NOTABLE_ASSOCIATION)
            for index, candidate in enumerate(candidates)
        }

    def _negation_candidate(self, text: Sequence[str], labels: Coded) -> _Candidate:
        """Return the negation attribute, on the text column in which it is most associated with the label."""
        negations = set(WORD_LISTS["negation"])

        def association_in(name: str) -> float:
            row_words = (words_of(as_text(cell) or "") for cell in self.column(name).cells)
            return _cramers_v(labels, Coded.of(str(negations.isdisjoint(words)) for words in row_words))

        cramers_v, text_column = max((association_in(name), name) for name in text)
        reason = f"English negation words; Cramér's V with the label {cramers_v:.2f}"
        name = "negation word" if any(column.key == "negation" for column in self._columns) else "negation"
        return _Candidate(cramers_v, name, Guess({"words": "negation", "in": text_column}, reason))

    def _columns_except(self, names: Sequence[str]) -> list[Column]:
        return [column for column in self._columns if column.key not in map(column_key, names)]

    def _error(self, cause: str) -> InputError:
        listed = some([repr(column.name[:60]) for column in self._columns], 30)
        return InputError(f"{self._source} {cause}. Its columns are {listed}")


def _column_candidates(free: list[Column], labels: Coded) -> Iterator[_Candidate]:
    """Yield the identity columns as one attribute, and each other column with few values as an attribute."""
    identities = [column.name for column in free if column.key in IDENTITIES and column.is_share]
    if len(identities) > 1:
        guess = Guess({"columns": identities, "threshold": 0.5}, "usual names for identities; their groups overlap")
        yield _Candidate(3, "identity", guess)
        free = [column for column in free if column.name not in identities]
    for column in free:
        is_second_label = column.classes <= set(labels.values) and not column.numbers
        has_too_many_groups = len(column.counts) * len(labels.values) >= MAX_GROUPS
        if not column.is_category(MAX_ATTRIBUTE_VALUES) or has_too_many_groups or is_second_label:
            continue
        cramers_v = _cramers_v(labels, column.coded.mapped(lambda value: value or MISSING))
        if cramers_v > LEAKING_ASSOCIATION:  # it nearly determines the label, so most of its groups would be empty
            priority = 0.0
        elif column.key in ATTRIBUTES:
            priority = 2 + cramers_v
        else:
            priority = max(cramers_v, NOTABLE_ASSOCIATION)
        reason = f"{len(column.counts)} values; Cramér's V with the label {cramers_v:.2f}"
        yield _Candidate(priority, column.name.strip(), Guess({"column": column.name}, reason))


def _cramers_v(labels: Coded, attribute: Coded) -> float:
    """Return Cramér's V over the labelled rows, or 0 where it is undefined."""
    is_labelled = labels.where(bool)
    if not is_labelled.any():
        return 0.0
    result = association(labels.take(is_labelled), attribute.take(is_labelled))
    return result["cramers_v"] if result else 0.0
