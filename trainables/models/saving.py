"""Save a trained classifier as a transformers folder, and load it again."""

import copy
import shutil
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file, save_file
from transformers import AutoConfig, AutoModelForSequenceClassification, AutoTokenizer

from jttm.trainables.models import modeling_relu_head
from jttm.trainables.models.classifier import Classifier
from jttm.trainables.models.loading import as_classifier, has_vocabulary, quiet_transformers
from jttm.trainables.models.modeling_relu_head import ReluHeadClassifier
from jttm.trainables.store.trade_off import WEIGHTS

_RELU_HEAD_FILE = Path(modeling_relu_head.__file__)


def save_classifier(model: Classifier, folder: Path) -> None:
    """Write the model's config and weights to `folder`, where transformers' `from_pretrained` can load them."""
    network = model.network
    if not isinstance(network, ReluHeadClassifier):
        with quiet_transformers():
            network.save_pretrained(folder)
        return
    # transformers has no class for the ReLU head, so the head's source file is saved with the weights.
    config = copy.deepcopy(network.config)
    config.architectures = [ReluHeadClassifier.__name__]
    config.auto_map = {"AutoModelForSequenceClassification": f"{_RELU_HEAD_FILE.stem}.{ReluHeadClassifier.__name__}"}
    config.save_pretrained(folder)
    shutil.copyfile(_RELU_HEAD_FILE, folder / _RELU_HEAD_FILE.name)
    weights = {name: tensor.contiguous() for name, tensor in network.state_dict().items()}
    save_file(weights, folder / WEIGHTS, metadata={"format": "pt"})


def load_saved(folder: Path | str, trust_remote_code: bool) -> tuple[Classifier, Any]:
    """Return the classifier and the tokenizer in `folder`. Raise ValueError if the tokenizer files are missing."""
    model = load_saved_classifier(folder, trust_remote_code)
    with quiet_transformers():
        tokenizer = AutoTokenizer.from_pretrained(folder, trust_remote_code=trust_remote_code)
    if not has_vocabulary(tokenizer):
        raise ValueError("its tokenizer files are missing")
    return model, tokenizer


def load_saved_classifier(folder: Path | str, trust_remote_code: bool) -> Classifier:
    """Return the classifier in `folder`. A ReLU head uses jttm's class: the folder's copy of the code is not run."""
    with quiet_transformers():
        config = AutoConfig.from_pretrained(folder, trust_remote_code=trust_remote_code)
        network: Any
        if config.architectures == [ReluHeadClassifier.__name__]:
            network = ReluHeadClassifier(config)
            network.load_state_dict(load_file(Path(folder, WEIGHTS)))
        else:
            network, loading_info = AutoModelForSequenceClassification.from_pretrained(
                folder,
                trust_remote_code=trust_remote_code,
                use_kernels=False,
                dtype=torch.float32,
                output_loading_info=True,
            )
            if missing := sorted(loading_info["missing_keys"]):  # transformers would draw them at random
                raise ValueError(f"it is not a trained classifier: it has no weights for {missing[0]}")
    return as_classifier(network)
