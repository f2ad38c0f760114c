"""The state of an unfinished training, from which it goes on as if it had never stopped."""

import json
import tempfile
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import safetensors.torch
from torch import Tensor

from jttm.trainables.errors import Damaged
from jttm.trainables.store.files import json_bytes
from jttm.trainables.store.storage.artifact import Artifact
from jttm.trainables.store.storage.path import StoragePath

Tensors = dict[str, Tensor]
NOTES = "notes.json"


class Checkpoints:
    """One folder for each, named by its step. The older one goes once the newer one is whole."""

    def __init__(self, folder: StoragePath, seconds_between: float) -> None:
        self._folder, self._seconds_between = folder, seconds_between
        self._last = time.monotonic()

    def is_due(self) -> bool:
        return time.monotonic() - self._last >= self._seconds_between

    def save(self, step: int, notes: Mapping[str, Any], parts: Mapping[str, Tensors]) -> None:
        older = [name for name in self._folder.names() if name != str(step)]
        with Artifact(self._folder / str(step)).drafted() as draft:
            (draft / NOTES).write_bytes(json_bytes(notes))
            for part, tensors in parts.items():
                # A copy each, since safetensors refuses tensors that share memory, as tied weights do.
                own = {name: tensor.detach().to("cpu", copy=True).contiguous() for name, tensor in tensors.items()}
                safetensors.torch.save_file(own, draft / f"{part}.safetensors")
        for name in older:
            Artifact(self._folder / name).remove()
        self._last = time.monotonic()

    def latest(self) -> tuple[dict[str, Any], dict[str, Tensors]] | None:
        """The notes and parts of the newest one that is whole."""
        for name in sorted(self._folder.names(), key=int, reverse=True):
            artifact = Artifact(self._folder / name)
            try:
                if artifact.exists():
                    return _load(artifact)
            except (Damaged, FileNotFoundError):
                pass
            artifact.remove()
        return None

    def remove(self) -> None:
        self._folder.remove()


def _load(artifact: Artifact) -> tuple[dict[str, Any], dict[str, Tensors]]:
    with tempfile.TemporaryDirectory(prefix="jttm-") as folder:
        artifact.fetch(Path(folder))
        parts = {path.stem: safetensors.torch.load(path.read_bytes()) for path in Path(folder).glob("*.safetensors")}
        return json.loads(Path(folder, NOTES).read_bytes()), parts
