"""The built-in word lists, and the rule that splits a text into words."""

import string

WORD_LISTS = {
    "negation": (
        *("nobody", "no", "never", "nothing", "not", "yet", "refuse", "refused", "refuses"),
        *("fail", "failed", "fails", "only", "incapable", "unable", "neither", "none"),
    )
}
_PUNCTUATION = string.punctuation.encode()  # bytes drop it several times as fast as text does


def words_of(text: str) -> list[str]:
    """As the benchmarks split them, so "isn't" is one word, and not "not"."""
    return text.lower().encode(errors="replace").translate(None, _PUNCTUATION).decode().split(" ")
