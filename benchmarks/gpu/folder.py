"""Write a study folder with only what the pipeline reads, using only the numerical core."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from jttm.study.config.defaults import DEFAULTS, STAGE1_FIXED
from jttm.study.data.words import WORD_LISTS, words_of
from jttm.trainables.data.split import GroupKey, Groups, Split
from jttm.trainables.data.tokens import Tokens
from jttm.trainables.models.loading import load_tokenizer
from jttm.trainables.spec import ModelSpec, ThresholdScale, TrainingConfig
from jttm.trainables.store.files import digest
from jttm.trainables.store.records import Manifest, SplitSummary
from jttm.trainables.store.store import Store


class LabelledTexts(NamedTuple):
    texts: list[list[str]]  # by column; the first decides whether a row has a negation
    labels: list[str]


def write_study_folder(
    folder: Path,
    splits: Mapping[str, LabelledTexts],
    model: ModelSpec,
    training: TrainingConfig,
    checkpoint_minutes: float = 10,
    stage1: TrainingConfig | None = None,
    threshold_scale: ThresholdScale = "quantile",
) -> Store:
    """Store the splits, grouped by label and negation. By default, stage 1 is `training` at a constant rate."""
    store = Store(folder)
    labels = sorted(set(splits["train"].labels))
    tokenizer = load_tokenizer(model)
    summaries = {}
    for name, rows in splits.items():
        split = _group_by_negation(rows, labels)
        store.write_split(name, split, rows.texts, Tokens.from_texts(tokenizer, rows.texts, model.max_length))
        groups = split.groups.count_rows()
        summaries[name] = SplitSummary(rows=len(split), dropped=0, groups=groups, fingerprint=digest(rows))
    spec = replace(
        DEFAULTS,
        min_group_size=1,
        model=model,
        training=training,
        stage1=stage1 or training.updated(STAGE1_FIXED),
        search=replace(DEFAULTS.search, threshold_scale=threshold_scale),
        resources=replace(DEFAULTS.resources, tuned=True),
        checkpoint_minutes=checkpoint_minutes,
    )
    manifest = Manifest(
        id="benchmark",
        folder=str(folder),
        spec=spec,
        guesses={},
        model_choice=None,
        head=None,
        labels=labels,
        splits=summaries,
        methods={},
        searches={},
        race_seeds=[],
        shortcuts=None,
        late_changes=[],
        warnings=[],
        versions={},
    )
    store.write_manifest(manifest)
    return store


def _group_by_negation(rows: LabelledTexts, label_names: list[str]) -> Split:
    negations = set(WORD_LISTS["negation"])
    labels = np.searchsorted(label_names, rows.labels)
    has_negation = np.array([not negations.isdisjoint(words_of(text)) for text in rows.texts[0]])
    keys = [GroupKey(label, (value,)) for label in label_names for value in ("no negation", "negation")]
    names = ["/".join([key.label, *key.values]) for key in keys]
    mask = np.eye(len(keys), dtype=bool)[2 * labels + has_negation]
    return Split(np.arange(len(labels)), labels, Groups(keys, names, mask, min_size=1))
