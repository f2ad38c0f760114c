"""A trained network as a transformers folder."""

import copy
import shutil
from pathlib import Path
from typing import Any

from safetensors.torch import load_file, save_file
from transformers import AutoConfig, AutoModelForSequenceClassification, AutoTokenizer

from jttm.trainables.models import modeling_relu_head
from jttm.trainables.models.classifier import Classifier
from jttm.trainables.models.loading import as_classifier, has_vocabulary, quiet_transformers
from jttm.trainables.models.modeling_relu_head import ReluHeadClassifier

WEIGHTS = "model.safetensors"
_CODE = Path(modeling_relu_head.__file__)


def save_classifier(model: Classifier, folder: Path) -> None:
    network = model.network
    if not isinstance(network, ReluHeadClassifier):
        with quiet_transformers():
            network.save_pretrained(folder)
        return
    # No stock class can hold the authors' head, so its code travels with the weights.
    config = copy.deepcopy(network.config)
    config.architectures = [ReluHeadClassifier.__name__]
    config.auto_map = {"AutoModelForSequenceClassification": f"{_CODE.stem}.{ReluHeadClassifier.__name__}"}
    config.save_pretrained(folder)
    shutil.copyfile(_CODE, folder / _CODE.name)
    save_file(
        {name: value.contiguous() for name, value in network.state_dict().items()}, folder / WEIGHTS, {"format": "pt"}
    )


def load_saved(folder: Path, trust_remote_code: bool) -> tuple[Classifier, Any]:
    """The classifier and its tokenizer."""
    model = load_saved_classifier(folder, trust_remote_code)
    with quiet_transformers():
        tokenizer = AutoTokenizer.from_pretrained(folder, trust_remote_code=trust_remote_code)
    if not has_vocabulary(tokenizer):
        raise ValueError("its tokenizer files are missing")
    return model, tokenizer


def load_saved_classifier(folder: Path, trust_remote_code: bool) -> Classifier:
    """The ReLU head's code is jttm's own, not the folder's copy."""
    with quiet_transformers():
        config = AutoConfig.from_pretrained(folder, trust_remote_code=trust_remote_code)
        network: Any
        if config.architectures == [ReluHeadClassifier.__name__]:
            network = ReluHeadClassifier(config)
            network.load_state_dict(load_file(folder / WEIGHTS))
        else:
            network = AutoModelForSequenceClassification.from_pretrained(
                folder, trust_remote_code=trust_remote_code, use_kernels=False
            )
    return as_classifier(network)
