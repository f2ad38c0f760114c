"""Embed a frozen study's rows, in parts, so that an interrupted command goes on where it stopped."""

from collections.abc import Callable

import numpy as np

from jttm.study.prepare.validation import Prepared
from jttm.trainables.models.saving import save_classifier
from jttm.trainables.store.store import Store


def write_features(store: Store, prepared: Prepared, tell: Callable[[str], None]) -> None:
    """Write the encoder and the parts that are missing or damaged, and remove the parts of any earlier model."""
    manifest, encoder = prepared.manifest, prepared.encoder
    parts = {split: store.feature_parts(manifest, split) for split in manifest.splits} if manifest.head else {}
    store.keep_features([part for of_split in parts.values() for part, _ in of_split])
    if not manifest.head:
        return
    if store.frozen_encoder().needs_writing():
        with store.frozen_encoder().drafted() as draft:
            save_classifier(encoder.embedder.model, draft)
    done = 0
    total = sum(split["rows"] for split in manifest.splits.values())
    for split, of_split in parts.items():
        for part, rows in of_split:
            if part.needs_writing():
                tell(f"Embedding the rows: {done:,} of {total:,}")
                store.write_features(
                    part, encoder.embedder.embed(prepared.corpus.splits[split].rows.texts, np.array(rows))
                )
            done += len(rows)
