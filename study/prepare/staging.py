"""Copy the pretrained model into the study folder, so that cluster nodes need no hub, token or model folder."""

import shutil
from pathlib import Path

import torch
from huggingface_hub import hf_hub_download
from safetensors.torch import save_file

from jttm.trainables.spec import ModelSpec
from jttm.trainables.store.trade_off import WEIGHTS

CONFIG = "config.json"


def copy_pretrained(spec: ModelSpec, target: Path) -> None:
    """Copy the model's configuration, weights and trusted code into `target`.

    Call `open_encoder` first, which puts a hub model's files in the cache.
    """
    source = _find_model_folder(spec)
    weights = [*source.glob("model*.safetensors"), *source.glob("model.safetensors.index.json")]
    code = list(source.glob("*.py")) if spec.trust_remote_code else []
    for path in [source / CONFIG, *weights, *code]:
        shutil.copyfile(path, target / path.name)
    if not weights:  # convert to safetensors, because a study folder never holds a pickle
        shards = [torch.load(path, "cpu", weights_only=True) for path in source.glob("pytorch_model*.bin")]
        tensors = {name: tensor.clone().contiguous() for shard in shards for name, tensor in shard.items()}
        save_file(tensors, target / WEIGHTS, {"format": "pt"})


def _find_model_folder(spec: ModelSpec) -> Path:
    """Return the user's model folder, or a hub model's folder in the cache."""
    if spec.is_folder:
        return Path(spec.name)
    return Path(hf_hub_download(spec.name, CONFIG, revision=spec.hub_revision)).parent
