"""Load a pretrained encoder with a new classification head, and its tokenizer."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from transformers import AutoConfig, AutoModel, AutoModelForSequenceClassification, AutoTokenizer
from transformers.utils import logging

from jttm.trainables.errors import InputError
from jttm.trainables.models.classifier import Classifier
from jttm.trainables.models.families import find_family
from jttm.trainables.models.fine_tuned_head import adapt_last_layer
from jttm.trainables.models.modeling_relu_head import ReluHeadClassifier
from jttm.trainables.models.modernbert import ModernBertClassifier, has_fixed_rotations
from jttm.trainables.models.post_norm import PostNormClassifier
from jttm.trainables.spec import ModelSpec


def load_tokenizer(spec: ModelSpec) -> Any:
    with quiet_transformers():
        return AutoTokenizer.from_pretrained(
            spec.name, revision=spec.hub_revision, trust_remote_code=spec.trust_remote_code
        )


def has_vocabulary(tokenizer: Any) -> bool:
    """Return whether `tokenizer` has more than special tokens.

    If the tokenizer files are missing, transformers raises no error and returns a tokenizer with only those.
    """
    return len(tokenizer) > len(set(tokenizer.all_special_ids))


def load_classifier(spec: ModelSpec, labels: Sequence[str], seed: int) -> Classifier:
    """Load the pretrained encoder in float32, and add a head for `labels` that is initialised from `seed`.

    A fine-tuned checkpoint keeps its head if that has the same labels.
    """
    torch.manual_seed(seed)  # the new head is drawn from the global generator
    loader: Any = AutoModel if spec.head == "relu" else AutoModelForSequenceClassification
    with quiet_transformers():
        network, loading_info = loader.from_pretrained(
            spec.name,
            revision=spec.hub_revision,
            id2label=dict(enumerate(labels)),
            label2id={label: index for index, label in enumerate(labels)},
            problem_type="single_label_classification",
            dtype=torch.float32,
            ignore_mismatched_sizes=True,  # a fine-tuned model's head may have other classes
            output_loading_info=True,
            trust_remote_code=spec.trust_remote_code,
            use_kernels=False,  # otherwise a GPU node would download compiled code from the hub and run it
        )
    _require_pretrained_encoder(spec, network, loading_info)
    if spec.head == "relu":
        return as_classifier(ReluHeadClassifier(network.config, network))
    model = as_classifier(network)
    name = next(name for name, weight in network.named_parameters() if weight is model.last_layer.weight)
    if name not in _not_loaded(loading_info):
        adapt_last_layer(model.last_layer, load_config(spec), labels)
    return model


def load_config(spec: ModelSpec) -> Any:
    """Return the checkpoint's own configuration, with the labels that it was saved with."""
    with quiet_transformers():
        return AutoConfig.from_pretrained(
            spec.name, revision=spec.hub_revision, trust_remote_code=spec.trust_remote_code
        )


def _not_loaded(loading_info: dict[str, Any]) -> list[str]:
    return [*loading_info["missing_keys"], *(mismatch[0] for mismatch in loading_info["mismatched_keys"])]


def as_classifier(network: Any) -> Classifier:
    """Wrap `network` in a `PackedClassifier` if its architecture is supported, and in a `Classifier` otherwise."""
    # A model with custom code may compute anything, whatever its `model_type` says, so it is never packed.
    is_stock = isinstance(network, ReluHeadClassifier) or type(network).__module__.startswith("transformers.")
    if is_stock and network.config.model_type == "modernbert" and has_fixed_rotations(network.config):
        return ModernBertClassifier(network)
    family = find_family(network.config) if is_stock else None
    return PostNormClassifier(network, family) if family else Classifier(network)


def _require_pretrained_encoder(spec: ModelSpec, network: Any, loading_info: dict[str, Any]) -> None:
    """Raise InputError if any encoder weight, other than the pooler's, was not loaded from the checkpoint.

    transformers initialises such weights at random, which is correct only for the new head.
    """
    prefix = "" if network.base_model is network else f"{network.base_model_prefix}."
    not_loaded = _not_loaded(loading_info)
    in_encoder = sorted(name for name in not_loaded if name.startswith(prefix) and "pooler" not in name)
    if in_encoder:
        raise InputError(
            f"model {spec.name!r}: {len(in_encoder)} of the encoder's weights are missing or do not fit its "
            f"config.json, such as {in_encoder[0]}; use a model whose weights match its config.json"
        )


@contextmanager
def quiet_transformers() -> Iterator[None]:
    """Silence transformers' progress bars and warnings, such as the expected one about a newly initialised head."""
    verbosity = logging.get_verbosity()
    had_progress_bars = logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        if had_progress_bars:
            logging.enable_progress_bar()
