"""Check and change the head of a classifier that was trained elsewhere."""

from typing import Any

import torch
from torch import nn

from jttm.trainables.methods.last_layer import LastLayer
from jttm.trainables.models.classifier import Classifier
from jttm.trainables.models.fine_tuned_head import is_classifier

NO_LIMIT = 1_000_000  # A tokenizer without a limit states a larger one.


def check_classifier(model: Classifier) -> list[str]:
    """Return the name of each output. Raise ValueError unless the model gives each text one class."""
    config = model.network.config
    tasks = [name for name in config.architectures or () if "For" in name]
    if tasks and not is_classifier(config):
        raise ValueError(f"it is a {tasks[0]}, and not a classifier of whole texts")
    if config.problem_type == "regression":
        raise ValueError("it predicts a number and not a class, as its problem_type is regression")
    if config.problem_type == "multi_label_classification" and config.num_labels > 1:
        raise ValueError(
            "it is a multi-label model, which can give a text several labels or none, and jttm takes one label for "
            "each row. Save one label's probability as a column, and give that as columns:PREFIX"
        )
    if sorted(config.id2label) != list(range(model.last_layer.out_features)):
        raise ValueError("id2label in its config.json does not number the labels from 0")
    return [str(config.id2label[index]) for index in range(config.num_labels)]


def token_limit(model: Classifier, tokenizer: Any) -> int | None:
    """Return the most tokens that the model takes, or None if neither it nor its tokenizer says."""
    positions = getattr(model.network.config, "max_position_embeddings", None) or NO_LIMIT
    for name, table in model.network.named_modules():
        if name.endswith("position_embeddings") and getattr(table, "padding_idx", None) is not None:
            positions -= table.padding_idx + 1  # RoBERTa numbers the positions from there.
    limit = min(int(each) for each in (positions, tokenizer.model_max_length) if each > 0)
    return limit if limit < NO_LIMIT else None


def with_two_outputs(layer: nn.Linear) -> None:
    """Put an output of 0 before a layer's only one. The softmax of the two is then the sigmoid of that one."""
    for name, values in list(layer.named_parameters()):
        setattr(layer, name, nn.Parameter(torch.cat([torch.zeros_like(values), values])))
    layer.out_features = 2


@torch.no_grad()
def replace_weights(layer: nn.Linear, new: LastLayer) -> None:
    """Set a layer's weights. One with a single output gets the second class's minus the first's."""
    for parameter, values in zip((layer.weight, layer.bias), new, strict=True):
        parameter.copy_(torch.from_numpy(values[1:] - values[:1] if layer.out_features == 1 else values))
