"""The properties of texts, other than their words, that a group attribute can use."""

import re
from collections.abc import Callable, Sequence

from jttm.study.data.words import words_of
from jttm.trainables.spec import TextFeature

_LETTERS = re.compile(r"[^\W\d_]{2,}")


def has_capital_word(text: str) -> bool:
    """Return whether two or more letters in a row, with no other letter beside them, are all capitals."""
    return not text.islower() and any(map(str.isupper, _LETTERS.findall(text)))


def is_mostly_capitals(text: str) -> bool:
    return not text.islower() and sum(map(str.isupper, text)) > sum(map(str.islower, text))


TEXT_FEATURES: dict[TextFeature, Callable[[str], object]] = {
    "capital word": has_capital_word,
    "mostly capitals": is_mostly_capitals,
    "no capitals": str.islower,
    "digits": re.compile(r"\d").search,
    "url": re.compile(r"https?://|\bwww\.\w", re.IGNORECASE).search,
    "emoji": re.compile("[\u2600-\u27bf\u2b50\u2b55\U0001f000-\U0001faff]").search,
}


def contains_any(parts: Sequence[str]) -> Callable[[str], object]:
    """Return a test of whether a text contains any of `parts`, whatever their case."""
    return re.compile("|".join(map(re.escape, parts)), re.IGNORECASE).search


def count_words(texts: Sequence[str]) -> float:
    return sum(len(text.split()) for text in texts)


def count_characters(texts: Sequence[str]) -> float:
    return sum(map(len, texts))


def word_overlap(texts: Sequence[str]) -> float:
    """Return the share of the shorter text's distinct words that the other text has too."""
    first, second = (set(words_of(" ".join(text.split()))) - {""} for text in texts)
    return len(first & second) / max(1, min(len(first), len(second)))
