"""Create, save and load the model of a study's runs: a whole network, or the head of a frozen encoder."""

import tempfile
from dataclasses import replace
from functools import cache
from pathlib import Path

from jttm.trainables.data.tokens import Features
from jttm.trainables.models.classifier import Classifier
from jttm.trainables.models.frozen import FrozenHead
from jttm.trainables.store.records import Manifest
from jttm.trainables.store.store import Store


class StudyModels:
    """transformers takes long to import, and a frozen study's workers do without it."""

    def __init__(self, store: Store, manifest: Manifest) -> None:
        self._store = store
        self._manifest = manifest
        self.inputs = cache(store.features if manifest.head else store.tokens)  # It takes a split's name.

    def new(self, seed: int) -> Classifier:
        manifest = self._manifest
        if manifest.head:
            train = self.inputs("train")
            assert isinstance(train, Features)
            return FrozenHead.new(manifest.head, train.vectors, len(manifest.labels), seed)
        from jttm.trainables.models.loading import load_classifier

        # Prefer the study folder's copy. A cluster's nodes may see neither the hub nor the user's model folder.
        copy = self._store.pretrained()
        model = replace(manifest.spec.model, name=str(copy.source)) if copy.exists() else manifest.spec.model
        return load_classifier(model, manifest.labels, seed)

    def save(self, model: Classifier, folder: Path) -> None:
        if isinstance(model, FrozenHead):
            return model.save(folder)
        from jttm.trainables.models.saving import save_classifier

        return save_classifier(model, folder)

    def load(self, key: str) -> Classifier:
        """Return the stored model of a run."""
        with tempfile.TemporaryDirectory(prefix="jttm-") as folder:
            self._store.weights(key).fetch(Path(folder))
            if self._manifest.head:
                return FrozenHead.load(self._manifest.head, Path(folder))
            from jttm.trainables.models.saving import load_saved_classifier

            return load_saved_classifier(Path(folder), self._manifest.spec.model.trust_remote_code)
