"""The guessed settings of a study, and their text as a commented study file."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from jttm.analysis.report.wording import printable
from jttm.study.config.naming import DEFAULT_NAME, study_name
from jttm.study.config.schema import Model
from jttm.study.config.yaml_writing import format_setting, format_value
from jttm.trainables.errors import list_names

METHODS = ("erm", "jtt", "jtt-m", "group-refit")
GPU_TRIALS = 12
CPU_TRIALS = 4  # the fewest that get a race
ENDING = """
{model_comment}
model: {{name: {model.name}, max_length: {model.max_length}}}
{methods}
{search}
confirm: {{seeds: 5}}                     # retrain each best trial on 5 new seeds; test the recommended one against erm
"""


@dataclass(frozen=True)
class Guess:
    """The value of one key in the study file, and the reason that is printed as its comment."""

    value: Any
    reason: str
    is_used: bool = True  # if False, the line is printed commented out
    doubt: str = ""  # what the user should check; it is printed at the top of the file


Guesses = dict[str, Guess]


@dataclass(frozen=True)
class Draft:
    """A study file that is being guessed."""

    data: Guesses
    split: Guesses
    groups: Guesses
    top_level: Guesses = field(default_factory=dict)
    methods: Guess = field(default=Guess(list(METHODS), ""))
    limit: Guess = field(default=Guess(2000, "use only this many rows of each split, for a quick first study", False))
    notes: Sequence[str] = ()  # lines for the top of the file, below the first
    trials: int = GPU_TRIALS
    model: str = Model().name
    model_comment: Sequence[str] = ()
    tables: Mapping[str, Any] = field(default_factory=dict)  # by split, the tables in memory that `data` stands for

    def text(self) -> str:
        """Return the text of the study file."""
        names = [
            "found shortcuts" if keys == "auto" else format_value(name) for name, keys in used(self.groups).items()
        ]
        grouping = " and ".join(["label", *names])
        text = format_value(self.data["text"].value)
        label = format_value(self.data["label"].value)
        guesses = [*self.data.values(), *self.split.values(), *self.groups.values(), self.methods]
        doubts = [f"Unsure: {guess.doubt}." for guess in guesses if guess.doubt]
        lines = [
            f"# Guessed: text {text}, label {label}, groups by {grouping}.",
            *(f"# {printable(note)}" for note in [*self.notes, *doubts]),
            "",
            format_setting(
                "name",
                DEFAULT_NAME if "train" in self.tables else study_name(self.data["train"].value),
                "of the report and the MLflow experiment",
            ),
            format_setting("data", None),
            *_lines(self.data, 1),
            *([format_setting("split", None, depth=1), *_lines(self.split, 2)] if self.split else []),
            *_lines({"limit": self.limit}, 1),
            "",
            "# A group is one label combined with one value of each attribute. "
            "Without attributes, each label is a group.",
            format_setting("groups", None),
            *_lines(self.groups, 1),
            *_lines(self.top_level, 0),
        ]
        methods = format_setting("methods", self.methods.value, self.methods.reason)
        reason = "trials for each method except erm; the leaders get more seeds"
        search = format_setting("search", {"strategy": "race", "trials": self.trials}, reason)
        model_comment = "\n".join(f"# {line}" for line in self.model_comment)
        ending = ENDING.format(
            model=Model(name=self.model), model_comment=model_comment, methods=methods, search=search
        )
        return "\n".join(lines) + "\n" + ending


def used(guesses: Guesses) -> dict[str, Any]:
    """Return the values of the guesses that are not commented out."""
    return {key: guess.value for key, guess in guesses.items() if guess.is_used}


def quoted(names: Sequence[str]) -> str:
    """List a user's names for a comment."""
    return list_names([repr(name[:60]) for name in names])


def _lines(guesses: Guesses, depth: int) -> list[str]:
    return [format_setting(key, guess.value, guess.reason, depth, guess.is_used) for key, guess in guesses.items()]
