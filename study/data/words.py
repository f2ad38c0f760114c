"""The built-in word lists, and the rule that splits a text into words."""

import string

WORD_LISTS = {
    "negation": (
        *("nobody", "no", "never", "nothing", "not", "yet", "refuse", "refused", "refuses"),
        *("fail", "failed", "fails", "only", "incapable", "unable", "neither", "none"),
    )
}
_PUNCTUATION = string.punctuation.encode()  # deleting from bytes is several times as fast as from str


def words_of(text: str) -> list[str]:
    """Lower-case `text`, delete ASCII punctuation and split at spaces.

    This is the rule that defines the benchmarks' negation groups. Under it, "isn't" does not contain the word "not".
    """
    encoded = text.lower().encode(errors="replace")
    return encoded.translate(None, _PUNCTUATION).decode().split(" ")
