"""A guess, and the commented study file that shows the guesses."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from jttm.analysis.report.wording import printable
from jttm.study.config.study_keys import Keys, nested, overlay
from jttm.study.config.yaml_writing import format_setting, format_value
from jttm.trainables.spec import Data

SECTIONS = ("data", "data.split", "groups", "model", "search")  # These are written with a line for each key.
COMMENTS = {
    "data.train": "paths are relative to this file",
    "groups.found": "the strongest shortcuts in the training rows; known groups can go beside it",
}


@dataclass(frozen=True)
class Guess:
    """The value of one key in the study file, and the reason that is printed as its comment."""

    value: Any
    reason: str
    is_used: bool = True  # If False, the line is printed commented out.


Guesses = dict[str, Guess]  # by dotted key

HINTS = {
    "model": Guess({"name": "OWNER/NAME"}, "without it, a short pilot chooses the model", is_used=False),
    "data.limit": Guess(2000, "use only this many rows of each split, for a quick first study", is_used=False),
    "groups.negation": Guess({"words": "negation"}, "or {column: NAME}, for a column of the table", is_used=False),
}


def used(guesses: Guesses) -> dict[str, Any]:
    """Return the values of the guesses that are not commented out."""
    return {key: guess.value for key, guess in guesses.items() if guess.is_used}


def columns_line(data: Data) -> str:
    """Return the line that says which columns were chosen."""
    return printable(f"Guessed: text {format_value(data.text)}, label {format_value(data.label)}.")


def study_text(written: Keys, guesses: Guesses, opening: Sequence[str]) -> str:
    """Return a study file with the keys that the user gave and those that were guessed, under the `opening` comment."""
    keys = dict(written)
    for section, guessed in nested(used(guesses)).items():
        keys[section] = overlay({section: written.get(section)}, {section: guessed})[section]
    lines = [*(f"# {printable(line)}" for line in opening), "", *_lines(keys, HINTS | guesses, "")]
    return "\n".join(lines) + "\n"


def _lines(section: Mapping[str, Any], guesses: Guesses, prefix: str) -> Iterator[str]:
    depth = prefix.count(".")
    for name, value in section.items():
        key = prefix + name
        if key in SECTIONS and value:
            yield format_setting(name, None, depth=depth)
            yield from _lines(value, guesses, f"{key}.")
        else:
            yield format_setting(name, value, guesses[key].reason if key in guesses else COMMENTS.get(key, ""), depth)
    for key, guess in guesses.items():
        name = key.rpartition(".")[2]
        if not guess.is_used and key == prefix + name and name not in section:
            yield format_setting(name, guess.value, guess.reason, depth, is_used=False)
