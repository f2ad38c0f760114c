"""The trade-off between a refitted run's old last layer and its refitted one.

The run stores both layers and both sets of probabilities, so a point between them needs no training. The point with
share t has t times the refitted layer plus (1 - t) times the old. Logits are linear in the layer, so its probabilities
follow from those of the two ends.
"""

from pathlib import Path

import numpy as np
import safetensors.numpy
import scipy

from jttm.trainables.data.split import Floats
from jttm.trainables.store.run_folder import RunFolder

OLD_LAYER = "before-refit.safetensors"  # beside the weights, with the layer's tensors under their names in the model
WEIGHTS = "model.safetensors"


def before_refit(split: str) -> str:
    """Return the name under which a run stores the old layer's probabilities on a split."""
    return f"{split}-before-refit"


def can_mix(run: RunFolder) -> bool:
    """Return whether the run has a trade-off, which needs the old layer's probabilities."""
    return (run.location / f"{before_refit('validation')}.parquet").exists()


def mixed_probabilities(run: RunFolder, split: str, share: float) -> Floats:
    """Return a split's probabilities at the point where the refitted layer has this share."""
    if share == 1:
        return run.probabilities(split)
    tiny = np.finfo(np.float32).tiny
    old, new = (np.log(np.maximum(run.probabilities(name), tiny), dtype=float) for name in (before_refit(split), split))
    return np.asarray(scipy.special.softmax((1 - share) * old + share * new, axis=1))


def save_old_layer(folder: Path, name: str, weight: Floats, bias: Floats) -> None:
    """Write the last layer that a model had before its refit. `name` is the layer's name in the model."""
    tensors = {f"{name}.weight": weight.astype(np.float32), f"{name}.bias": bias.astype(np.float32)}
    safetensors.numpy.save_file(tensors, folder / OLD_LAYER)


def mix_last_layers(folder: Path, share: float) -> None:
    """Turn a copy of a run's weights into those of the point with this share, and remove the old layer's file."""
    if share != 1:
        tensors = safetensors.numpy.load((folder / WEIGHTS).read_bytes())
        for name, old in safetensors.numpy.load_file(folder / OLD_LAYER).items():
            tensors[name] = ((1 - share) * old + share * tensors[name]).astype(old.dtype)
        safetensors.numpy.save_file(tensors, folder / WEIGHTS, {"format": "pt"})
    (folder / OLD_LAYER).unlink(missing_ok=True)
