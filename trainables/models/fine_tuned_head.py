"""Start from a checkpoint that already has a classification head, whose classes may be others or in another order."""

import re
from collections.abc import Sequence
from typing import Any

import torch
from torch import nn


def head_order(config: Any, labels: Sequence[str]) -> list[int] | None:
    """Return the checkpoint's class for each label, or None unless they have the same names. LABEL_0 counts as 0."""
    old = [_key(config.id2label[index]) for index in range(config.num_labels)]
    new = list(map(_key, labels))
    return [old.index(name) for name in new] if sorted(old) == sorted(new) and len(set(old)) == len(old) else None


def is_classifier(config: Any) -> bool:
    return any(name.endswith(("ForSequenceClassification", "Classifier")) for name in config.architectures or ())


@torch.no_grad()
def adapt_last_layer(layer: nn.Linear, config: Any, labels: Sequence[str]) -> None:
    """Put a loaded layer's classes in the order of `labels`, or draw it anew. `config` is the checkpoint's."""
    order = head_order(config, labels)
    if order is None:
        nn.init.normal_(layer.weight, std=getattr(config, "initializer_range", 0.02))
    else:
        layer.weight.copy_(layer.weight[order])
    if layer.bias is not None:
        layer.bias.copy_(torch.zeros_like(layer.bias) if order is None else layer.bias[order])


def _key(name: object) -> str:
    return re.sub(r"^label_(?=\d+$)", "", str(name).strip().casefold())
