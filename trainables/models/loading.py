"""Pretrained weights, with a new head, as a classifier."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from transformers import AutoModel, AutoModelForSequenceClassification, AutoTokenizer
from transformers.utils import logging

from jttm.trainables.config.study_config import ModelSpec
from jttm.trainables.errors import InputError
from jttm.trainables.models.classifier import Classifier
from jttm.trainables.models.families import family_of
from jttm.trainables.models.modeling_relu_head import ReluHeadClassifier
from jttm.trainables.models.packed import PackedClassifier


def load_tokenizer(spec: ModelSpec) -> Any:
    with quiet_transformers():
        return AutoTokenizer.from_pretrained(
            spec.name, revision=spec.hub_revision, trust_remote_code=spec.trust_remote_code
        )


def has_vocabulary(tokenizer: Any) -> bool:
    """Without its files, transformers gives a tokenizer of special tokens alone, and no error."""
    return len(tokenizer) > len(set(tokenizer.all_special_ids))


def load_classifier(spec: ModelSpec, labels: Sequence[str], seed: int) -> Classifier:
    torch.manual_seed(seed)  # the new head is drawn from the global generator
    loader: Any = AutoModel if spec.head == "relu" else AutoModelForSequenceClassification
    with quiet_transformers():
        network, loading = loader.from_pretrained(
            spec.name,
            revision=spec.hub_revision,
            id2label=dict(enumerate(labels)),
            label2id={label: index for index, label in enumerate(labels)},
            problem_type="single_label_classification",
            dtype=torch.float32,
            ignore_mismatched_sizes=True,  # a fine-tuned model's head may have other classes
            output_loading_info=True,
            trust_remote_code=spec.trust_remote_code,
            use_kernels=False,  # or a GPU node would fetch compiled code from the hub, and run it
        )
    _require_pretrained_encoder(spec, network, loading)
    if spec.head == "relu":
        network = ReluHeadClassifier(network.config, network)
    return as_classifier(network)


def as_classifier(network: Any) -> Classifier:
    # A model's own code may compute anything, whatever its configuration calls it.
    is_stock = isinstance(network, ReluHeadClassifier) or type(network).__module__.startswith("transformers.")
    family = family_of(network.config) if is_stock else None
    return PackedClassifier(network, family) if family else Classifier(network)


def _require_pretrained_encoder(spec: ModelSpec, network: Any, loading: dict[str, Any]) -> None:
    """transformers fills in what a checkpoint lacks at random, which is right for the head alone."""
    prefix = "" if network.base_model is network else f"{network.base_model_prefix}."
    drawn = [*loading["missing_keys"], *(mismatch[0] for mismatch in loading["mismatched_keys"])]
    lacking = sorted(name for name in drawn if name.startswith(prefix) and "pooler" not in name)
    if lacking:
        raise InputError(
            f"model {spec.name!r}: {len(lacking)} of the encoder's weights are missing or do not fit its "
            f"config.json, such as {lacking[0]}"
        )


@contextmanager
def quiet_transformers() -> Iterator[None]:
    """Every load would report the new head, which is expected here, and draw a bar."""
    verbosity, bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        if bars:
            logging.enable_progress_bar()
