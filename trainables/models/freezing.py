"""Turn a pretrained model into a frozen encoder, whose output is the input of its head."""

import copy
from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial

import torch
from torch import Tensor, nn

from jttm.trainables.data.batch import Batch
from jttm.trainables.errors import InputError
from jttm.trainables.models.classifier import Classifier
from jttm.trainables.models.families import find_family
from jttm.trainables.models.fine_tuned_head import is_classifier
from jttm.trainables.models.frozen import ACTIVATIONS
from jttm.trainables.models.loading import as_classifier, load_classifier, load_config
from jttm.trainables.models.post_norm import PostNormClassifier
from jttm.trainables.spec import ModelSpec
from jttm.trainables.store.records import HeadLayout

# In the pooling layer, the mean of the tokens counts this many times as much as the first token.
MEAN_WEIGHT = 100.0


def load_frozen(spec: ModelSpec, labels: Sequence[str]) -> Classifier:
    """Load the model. Unless it was trained to classify from its first token, it is made to pool all tokens."""
    model = load_classifier(spec, labels, seed=0).eval()
    if isinstance(model, PostNormClassifier) and not is_classifier(load_config(spec)):
        return _with_mean_pooling(model).eval()
    return model


@torch.no_grad()
def _with_mean_pooling(model: PostNormClassifier) -> Classifier:
    """Append an encoder layer that puts the normalised mean of all tokens in the first, which is what the head reads.

    With queries and keys of 0, attention is uniform. Plain transformers therefore computes the mean with no new code.
    """
    network = model.network
    family = find_family(network.config)
    assert family
    layers = next(module for module in network.base_model.modules() if isinstance(module, nn.ModuleList))
    layers.append(copy.deepcopy(layers[-1]))
    network.config.num_hidden_layers += 1
    for parameter in layers[-1].parameters():
        parameter.zero_()
    layer = family.layers(network.base_model)[-1]
    layer.value.weight.fill_diagonal_(1.0)
    layer.attention_output.weight.fill_diagonal_(MEAN_WEIGHT)
    for norm in (layer.attention_norm, layer.output_norm):
        norm.weight.fill_(1.0)
    return as_classifier(network)


@torch.no_grad()
def find_head(model: Classifier, batch: Batch) -> HeadLayout:
    """Return the layout of the head, by watching one forward pass. Raise InputError if it cannot be trained alone."""
    calls: list[tuple[str, Tensor, Tensor]] = []

    def record(name: str, layer: nn.Module, arguments: tuple[Tensor, ...], output: Tensor) -> None:
        calls.append((name, arguments[0], output.clone()))

    with ExitStack() as hooks:
        for name, module in model.network.named_modules():
            if isinstance(module, nn.Linear) and module.bias is not None:
                hooks.enter_context(module.register_forward_hook(partial(record, name)))
        model.eval().logits(batch)
    if len(calls) >= 2:
        (dense, features, before), (output, after, _) = calls[-2:]
        for activation, function in ACTIVATIONS.items():
            if features.shape == before.shape == after.shape and torch.allclose(function(before), after, atol=1e-6):
                return HeadLayout(dense=dense, activation=activation, output=output)
    raise InputError(
        "model.freeze needs a head of a dense layer, an activation and a last layer, and that of "
        f"{model.network.config.model_type} is another; set model.head to relu",
        "model.head",
    )
