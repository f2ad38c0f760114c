"""Save and load the state of an unfinished run, so that the run can resume where it stopped."""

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
    """The checkpoints of one run. Each is an artifact in `folder`, named after its step.

    A checkpoint has notes, stored as JSON, and named parts, each a dict of tensors in one safetensors file.
    """

    def __init__(self, folder: StoragePath, seconds_between: float) -> None:
        self._folder = folder
        self._seconds_between = seconds_between
        self._last_saved = time.monotonic()

    def is_due(self) -> bool:
        return time.monotonic() - self._last_saved >= self._seconds_between

    def save(self, step: int, notes: Mapping[str, Any], parts: Mapping[str, Tensors]) -> None:
        """Write a checkpoint, and remove the older ones once it is complete."""
        older = [name for name in self._folder.names() if name != str(step)]
        with Artifact(self._folder / str(step)).drafted() as draft:
            (draft / NOTES).write_bytes(json_bytes(notes))
            for part, tensors in parts.items():
                # Copy each tensor, because safetensors refuses tensors that share memory, as tied weights do.
                copies = {name: tensor.detach().to("cpu", copy=True).contiguous() for name, tensor in tensors.items()}
                safetensors.torch.save_file(copies, draft / f"{part}.safetensors")
        for name in older:
            Artifact(self._folder / name).remove()
        self._last_saved = time.monotonic()

    def latest(self) -> tuple[dict[str, Any], dict[str, Tensors]] | None:
        """Return the notes and parts of the newest intact checkpoint, or None. Remove any newer, damaged ones."""
        for name in sorted(self._folder.names(), key=int, reverse=True):
            artifact = Artifact(self._folder / name)
            try:
                if artifact.exists():
                    return _load_checkpoint(artifact)
            except (Damaged, FileNotFoundError):
                pass
            artifact.remove()
        return None

    def remove(self) -> None:
        self._folder.remove()


def _load_checkpoint(artifact: Artifact) -> tuple[dict[str, Any], dict[str, Tensors]]:
    with tempfile.TemporaryDirectory(prefix="jttm-") as folder:
        artifact.fetch(Path(folder))
        parts = {path.stem: safetensors.torch.load(path.read_bytes()) for path in Path(folder).glob("*.safetensors")}
        notes = json.loads(Path(folder, NOTES).read_bytes())
        return notes, parts
