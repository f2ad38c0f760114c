"""Which columns are the text, the label, the split and the attributes, each with its reason."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from jttm.study.commands.init.profile import Column
from jttm.study.data.attributes import MISSING
from jttm.study.data.categories import Coded
from jttm.study.data.findings import association
from jttm.study.data.groups import MOST_GROUPS
from jttm.study.data.labels import MOST_LABELS
from jttm.study.data.split_column import COLUMN_NAMES, USUAL_VALUES
from jttm.study.data.texts import as_text
from jttm.study.data.words import WORD_LISTS, words_of
from jttm.study.io.chunks import column_key
from jttm.trainables.errors import InputError, some

TEXT_PAIRS = (
    *(("premise", "hypothesis"), ("claim", "evidence"), ("sentence1", "sentence2"), ("question1", "question2")),
    *(("text1", "text2"), ("text a", "text b"), ("question", "sentence"), ("question", "passage")),
)
TEXTS = ("text", "sentence", "claim", "comment text", "comment", "review", "tweet", "message", "content", "body")
LABELS = ("label", "gold label", "labels", "class", "target", "y", "verdict", "sentiment", "toxicity", "toxic")
ATTRIBUTES = ("group", "genre", "domain", "source", "gender", "sex", "race", "dialect", "language", "lang", "region")
IDENTITIES = ("male", "female", "lgbtq", "christian", "muslim", "jewish", "other religions", "black", "white", "asian")
USUAL_NAMES = [*(name for pair in TEXT_PAIRS for name in pair), *TEXTS, *LABELS, *ATTRIBUTES, *COLUMN_NAMES]

MOST_ATTRIBUTE_VALUES = 30
MOST_UNNAMED_LABELS = 100
NOTABLE_TIE = 0.1  # Cramér's V
LEAKING_TIE = 0.95
LARGEST_SHARE_KEPT_TOGETHER = 0.05


@dataclass(frozen=True)
class Guess:
    value: Any
    reason: str
    is_used: bool = True  # otherwise it is offered, commented out


class Guesser:
    def __init__(self, columns: list[Column], source: str) -> None:
        self._columns, self._source = columns, source

    def column(self, name: str) -> Column:
        alike = [own for own in self._columns if own.key == column_key(name)]
        if not alike:
            raise self._refusal(f"has no column {name!r}")
        return next((own for own in alike if own.name == name), alike[0])

    def text(self, label: str | None) -> Guess:
        texts = [own for own in self._without([label] if label else []) if own.texts]
        by_key = {own.key: own for own in texts}
        for pair in TEXT_PAIRS:
            if set(pair) <= set(by_key):
                return Guess([by_key[key].name for key in pair], "a usual pair of names")
        prose = [own for own in texts if own.is_prose]
        for key in TEXTS:
            if key in by_key and (by_key[key].is_prose or not prose):
                partners = [pair[1] for pair in TEXT_PAIRS if pair[0] == key]
                unusable = [own.name for own in self._columns if own.key in partners]
                return Guess([by_key[key].name], "a usual name" + "".join(f"; {own} holds no text" for own in unusable))
        if len(prose) == 2:
            return Guess([own.name for own in prose], "the two columns of sentences")
        varied = [own for own in texts if not own.is_category(MOST_UNNAMED_LABELS) and own.length > 1]
        if not (prose or varied):
            raise self._refusal("has no column that looks like text; name it with --text")
        return Guess([max(prose or varied, key=lambda own: own.length).name], "the longest texts")

    def label(self, taken: Sequence[str]) -> Guess:
        free = self._without(taken)
        if named := next((own for key in LABELS for own in free if own.key == key and own.counts), None):
            return Guess(named.name, "a usual name")
        categories = [own for own in free if own.is_category(MOST_UNNAMED_LABELS) and own.key not in ATTRIBUTES]
        if partly := [own for own in free if "label" in own.key and own.is_category(MOST_LABELS)]:
            return Guess(partly[-1].name, "its name")
        if not categories:
            raise self._refusal("has no column that looks like a label; name it with --label")
        others = f" of {some([own.name for own in categories])}: check it" if len(categories) > 1 else ""
        return Guess(categories[-1].name, f"the last{others}" if others else "the one column with few values")

    def split_column(self) -> Guess | None:
        for own in self._columns:
            splits = {USUAL_VALUES.get(value) for value in own.counts}
            if "train" in splits and len(splits - {None}) > 1 and (None not in splits or own.key in COLUMN_NAMES):
                return Guess(own.name, f"it holds {some(sorted(own.counts))}")
        return None

    def keep_together(self, text: Sequence[str]) -> Guess | None:
        """Of a pair, the text that rows share: a model that trained on a premise has half seen its other rows."""
        for own in map(self.column, text) if len(text) == 2 else ():
            repeats = len(own.texts) - len(set(own.texts))
            if repeats > len(own.texts) / 50 and own.commonest_text_share < LARGEST_SHARE_KEPT_TOGETHER:
                return Guess(own.name, "rows share it, so they go to one split")
        return None

    def attributes(
        self, text: Sequence[str], labels: Coded, taken: Sequence[str], in_test: Collection[str] | None
    ) -> dict[str, Guess]:
        """One is used, since each more multiplies the groups and shrinks them. `in_test` are a test file's columns."""
        free = [own for own in self._without(taken) if in_test is None or own.key in in_test]
        offers = [*_column_offers(free, labels), self._negation_offer(text, labels)]
        offers.sort(key=lambda offer: -offer[0])
        return {
            name: replace(guess, is_used=index == 0 and rank_key >= NOTABLE_TIE)
            for index, (rank_key, name, guess) in enumerate(offers)
        }

    def _negation_offer(self, text: Sequence[str], labels: Coded) -> tuple[float, str, Guess]:
        def tie(name: str) -> float:
            words = (words_of(as_text(cell) or "") for cell in self.column(name).cells)
            return _tie(labels, Coded.of(str(negations.isdisjoint(own)) for own in words))

        negations = set(WORD_LISTS["negation"])
        rank_key, name = max((tie(name), name) for name in text)
        reason = f"English negation words; Cramér's V with the label {rank_key:.2f}"
        title = "negation word" if any(own.key == "negation" for own in self._columns) else "negation"
        return rank_key, title, Guess({"words": "negation", "in": name}, reason)

    def _without(self, names: Sequence[str]) -> list[Column]:
        return [own for own in self._columns if own.key not in map(column_key, names)]

    def _refusal(self, cause: str) -> InputError:
        listed = some([repr(own.name[:60]) for own in self._columns], 30)
        return InputError(f"{self._source} {cause}. Its columns are {listed}")


def _column_offers(free: list[Column], labels: Coded) -> Iterator[tuple[float, str, Guess]]:
    identities = [own for own in free if own.key in IDENTITIES and own.is_share]
    if len(identities) > 1:
        names = [own.name for own in identities]
        yield 3, "identity", Guess({"columns": names, "threshold": 0.5}, "overlapping groups, by the usual names")
        free = [own for own in free if own.name not in names]
    for own in free:
        is_annotation = own.classes <= set(labels.values) and not own.numbers
        fits = len(own.counts) * len(labels.values) < MOST_GROUPS
        if own.is_category(MOST_ATTRIBUTE_VALUES) and fits and not is_annotation:
            tie = _tie(labels, own.coded.mapped(lambda value: value or MISSING))
            reason = f"{len(own.counts)} values; Cramér's V with the label {tie:.2f}"
            # A column that all but gives the label away leaves its other groups empty.
            rank_key = 0 if tie > LEAKING_TIE else 2 + tie if own.key in ATTRIBUTES else max(tie, NOTABLE_TIE)
            yield rank_key, own.name.strip(), Guess({"column": own.name}, reason)


def _tie(labels: Coded, attribute: Coded) -> float:
    labelled = labels.where(bool)
    found = association(labels.take(labelled), attribute.take(labelled)) if labelled.any() else None
    return found["cramers_v"] if found else 0.0
