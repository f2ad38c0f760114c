"""Generate the data of `jttm demo`: claims with a negation shortcut and some wrong labels."""

import json
import random
from pathlib import Path

from jttm.trainables.store.files import published

TRAIN_ROWS = 1500
ROWS_PER_HELD_OUT_GROUP = 100
SHORTCUT_RATE = 0.9  # how often a training claim has a negation exactly when it is refuted
WRONG_LABEL_RATE = 0.02  # of the training rows

NOTICE = (
    f"The demo's data is generated: {TRAIN_ROWS:,} claims in which a negation predicts the label "
    f"{SHORTCUT_RATE:.0%} of the time, and {WRONG_LABEL_RATE:.0%} of labels are wrong. "
    "Its scores say nothing about real data."
)

STUDY_FILE = """\
# The study of `jttm demo`, on generated data.
name: demo-on-generated-data
data:
  train: train.jsonl
  validation: validation.jsonl
  test: test.jsonl
  text: [claim, evidence]
  label: label
groups:
  negation: {words: negation, in: claim}
model: {name: google/bert_uncased_L-2_H-128_A-2, max_length: 64}
training: {epochs: 2, batch_size: 32, learning_rate: 3.0e-4}
methods: [erm, jtt, jtt-m]
search: {trials: 6}
"""

_PLACES = ("bridge", "museum", "harbour", "library", "railway", "theatre", "market", "school", "tunnel", "factory")
_EVENTS = ("opened", "closed", "flooded", "sold", "repaired", "painted", "moved", "expanded")
_SOURCES = ("Records", "Letters", "Reports", "Maps", "Photographs", "Newspapers", "Diaries")
# One word of the evidence decides the label. There are many such words, so the negation is quicker to learn.
_WORDS_BY_LABEL = {
    "SUPPORTS": (
        "true accurate correct sound genuine credible reliable proven valid factual certain solid exact authentic "
        "honest right verified confirmed established documented settled faithful precise real convincing secure "
        "evident obvious definite justified"
    ),
    "REFUTES": (
        "false wrong invented mistaken fake fictional untrue absurd flawed forged misleading imaginary faulty "
        "inaccurate incorrect impossible ridiculous fabricated mythical invalid confused distorted rejected "
        "dismissed nonsense empty hollow corrupt foolish exaggerated"
    ),
}
_OPPOSITE_LABEL = {"SUPPORTS": "REFUTES", "REFUTES": "SUPPORTS"}


def write_demo(folder: Path) -> Path:
    """Write the data and its study file, unless `folder` exists, and return the study file."""
    if not folder.exists():
        generator = random.Random(0)
        splits = {
            "train": [_training_row(generator) for _ in range(TRAIN_ROWS)],
            "validation": _balanced_rows(generator),
            "test": _balanced_rows(generator),
        }
        with published(folder) as draft:
            draft.mkdir()
            for name, rows in splits.items():
                (draft / f"{name}.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
            (draft / "study.yaml").write_text(STUDY_FILE)
    return folder / "study.yaml"


def _training_row(generator: random.Random) -> dict[str, str]:
    """Return a row that usually follows the shortcut, and sometimes has the wrong label."""
    label = generator.choice(list(_WORDS_BY_LABEL))
    follows_shortcut = generator.random() < SHORTCUT_RATE
    negated = follows_shortcut if label == "REFUTES" else not follows_shortcut
    row = _row(generator, label, negated)
    if generator.random() < WRONG_LABEL_RATE:
        row["label"] = _OPPOSITE_LABEL[label]
    return row


def _balanced_rows(generator: random.Random) -> list[dict[str, str]]:
    """Return the same number of correctly labelled rows for each group."""
    groups = [(label, negated) for label in _WORDS_BY_LABEL for negated in (False, True)]
    return [_row(generator, label, negated) for _ in range(ROWS_PER_HELD_OUT_GROUP) for label, negated in groups]


def _row(generator: random.Random, label: str, negated: bool) -> dict[str, str]:
    pick = generator.choice
    adverb = pick(("not", "never")) if negated else pick(("also", "finally"))
    label_word = pick(_WORDS_BY_LABEL[label].split())
    return {
        "claim": f"The {pick(_PLACES)} was {adverb} {pick(_EVENTS)} in {generator.randint(1900, 1999)}.",
        "evidence": f"{pick(_SOURCES)} from the {pick(_PLACES)} show the story to be {label_word}.",
        "label": label,
    }
