"""The built-in word lists, and the rules that split a text into words."""

import re
import string
import unicodedata
from functools import cache

from jttm.trainables.spec import WordRule

WORD_LISTS = {
    "negation": (
        *("nobody", "no", "never", "nothing", "not", "yet", "refuse", "refused", "refuses"),
        *("fail", "failed", "fails", "only", "incapable", "unable", "neither", "none"),
    )
}
TOTAL_NAMES = ("total", "totals", "grand total", "sum")  # what a spreadsheet's last row may start with
_PUNCTUATION = string.punctuation.encode()  # Deleting from bytes is several times as fast as from str.
_ASCII_BREAK = re.compile(r"[\t-\r]|--|\.\.")
_CURLY_APOSTROPHE = re.compile(r"(?<=\w)\u2019(?=\w)")
_NON_ASCII = re.compile(r"[^\x00-\x7f]")
_INVISIBLE_BREAKS = "\x85\u200b\ufe0f\ufeff"


def words_of(text: str) -> list[str]:
    """Lower-case `text`, delete ASCII punctuation and split at spaces.

    This is the rule that defines the benchmarks' negation groups. Under it, "isn't" does not contain the word "not".
    """
    encoded = text.lower().encode(errors="replace")
    return encoded.translate(None, _PUNCTUATION).decode().split(" ")


def unicode_words_of(text: str) -> list[str]:
    """Return the words of `words_of`, followed by the words that it leaves joined to something else.

    Any white space, `--`, `..`, and punctuation or a symbol outside ASCII also ends a word. A hyphen or an apostrophe
    inside a word does not.
    """
    words = words_of(text)
    if text.isascii() and text.isprintable() and "--" not in text and ".." not in text:  # quicker than _ASCII_BREAK
        return words
    return words + split_at_breaks(text)


def split_at_breaks(text: str) -> list[str]:
    """Return the words of a text after every break that `unicode_words_of` knows has been made a space."""
    spaced = _ASCII_BREAK.sub(" ", _CURLY_APOSTROPHE.sub("'", text))
    spaced = _NON_ASCII.sub(lambda match: _space_for_break(match[0]), spaced)
    return [word for word in words_of(spaced) if word]


def spaced_words(text: str, rule: WordRule) -> str:
    """Return the text's words with one space before and after each, so that a phrase in it is a substring."""
    words = split_at_breaks(text) if rule == "unicode" else filter(None, words_of(text))
    return f" {' '.join(words)} "


@cache
def _space_for_break(character: str) -> str:
    """Return a space for punctuation or white space, and a symbol, such as an emoji, as a word of its own."""
    category = unicodedata.category(character)[0]
    if category == "S":
        return f" {character} "
    return " " if category in "PZ" or character in _INVISIBLE_BREAKS else character
