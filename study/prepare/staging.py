"""A copy of the pretrained model in the store, for a cluster's nodes: they need no hub, token or model folder."""

import shutil
from pathlib import Path

import torch
from huggingface_hub import hf_hub_download
from safetensors.torch import save_file

from jttm.trainables.config.study_config import ModelSpec
from jttm.trainables.models.saving import WEIGHTS


def copy_pretrained(spec: ModelSpec, target: Path) -> None:
    """The model has been tried out, so a hub model's files are in the cache."""
    config = Path(spec.name, "config.json")
    source = (
        config if spec.is_folder else Path(hf_hub_download(spec.name, config.name, revision=spec.revision))
    ).parent
    weights = [*source.glob("model*.safetensors"), *source.glob("model.safetensors.index.json")]
    for path in [source / config.name, *weights, *(source.glob("*.py") if spec.trust_remote_code else ())]:
        shutil.copyfile(path, target / path.name)
    if not weights:  # the store holds no pickle
        shards = [torch.load(path, "cpu", weights_only=True) for path in source.glob("pytorch_model*.bin")]
        tensors = {name: tensor.clone().contiguous() for shard in shards for name, tensor in shard.items()}
        save_file(tensors, target / WEIGHTS, {"format": "pt"})
