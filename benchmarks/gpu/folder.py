"""Write a study folder with only what the pipeline reads, using only the numerical core."""

from collections.abc import Mapping
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from jttm.study.data.words import WORD_LISTS, words_of
from jttm.trainables.data.split import Split
from jttm.trainables.data.tokens import Tokens
from jttm.trainables.models.loading import load_tokenizer
from jttm.trainables.spec import ModelSpec, StudyConfig, TrainingConfig, digest
from jttm.trainables.store.store import FORMAT, Store


class LabelledTexts(NamedTuple):
    texts: list[list[str]]  # by column; the first decides whether a row has a negation
    labels: list[str]


def write_study_folder(
    folder: Path,
    splits: Mapping[str, LabelledTexts],
    model: ModelSpec,
    training: TrainingConfig,
    checkpoint_minutes: float = 10,
    **changes: Any,
) -> Store:
    """Store the splits, grouped by label and negation. Stage 1 has the same settings, at a constant rate.

    `changes` replaces fields of the study's `StudyConfig`.
    """
    store = Store(folder)
    labels = sorted(set(splits["train"].labels))
    tokenizer = load_tokenizer(model)
    for name, rows in splits.items():
        tokens = Tokens.from_texts(tokenizer, rows.texts, model.max_length)
        store.write_split(name, _group_by_negation(rows, labels), rows.texts, tokens)
    fingerprints = {name: digest(rows) for name, rows in splits.items()}
    study_config = StudyConfig(
        labels, fingerprints, model, training, replace(training, schedule="constant"), "quantile"
    )
    manifest: Any = {
        "format": FORMAT,
        "recipe": asdict(replace(study_config, **changes)),
        "settings": {"checkpoint_minutes": checkpoint_minutes, "resources": {"tuned": True}},
    }
    store.write_manifest(manifest)
    return store


def _group_by_negation(rows: LabelledTexts, label_names: list[str]) -> Split:
    negations = set(WORD_LISTS["negation"])
    labels = np.searchsorted(label_names, rows.labels)
    has_negation = np.array([not negations.isdisjoint(words_of(text)) for text in rows.texts[0]])
    groups = [f"{label}/{value}" for label in label_names for value in ("no negation", "negation")]
    return Split(np.arange(len(labels)), labels, groups, np.eye(len(groups), dtype=bool)[2 * labels + has_negation])
