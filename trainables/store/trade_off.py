"""A refitted run keeps what its model was before the refit, so that any mix of the two needs no training.

A mix with share t has t times the new last layer plus (1 - t) times the old. Logits are linear in the layer, so its
probabilities follow from those of the two ends.
"""

from pathlib import Path

import numpy as np
import safetensors.numpy
from scipy.special import softmax

from jttm.trainables.data.split import Floats
from jttm.trainables.store.run_folder import RunFolder

OLD_LAYER = "before-refit.safetensors"  # beside the weights, with the layer's tensors under their names in the model
WEIGHTS = "model.safetensors"


def before_refit(split: str) -> str:
    """Return the name under which a run stores the split's probabilities from before the refit."""
    return f"{split}-before-refit"


def can_mix(run: RunFolder) -> bool:
    return (run.location / f"{before_refit('validation')}.parquet").exists()


def mixed_probabilities(run: RunFolder, split: str, share: float) -> Floats:
    if share == 1:
        return run.probabilities(split)
    tiny = np.finfo(np.float32).tiny
    old, new = (np.log(np.maximum(run.probabilities(name), tiny), dtype=float) for name in (before_refit(split), split))
    return np.asarray(softmax((1 - share) * old + share * new, axis=1))


def mix_weights(folder: Path, share: float) -> None:
    """Turn a copy of a run's weights into the mix, and remove the old layer's file."""
    if share != 1:
        tensors = safetensors.numpy.load((folder / WEIGHTS).read_bytes())
        for name, old in safetensors.numpy.load_file(folder / OLD_LAYER).items():
            tensors[name] = ((1 - share) * old + share * tensors[name]).astype(old.dtype)
        safetensors.numpy.save_file(tensors, folder / WEIGHTS, {"format": "pt"})
    (folder / OLD_LAYER).unlink(missing_ok=True)
