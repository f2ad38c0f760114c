"""Find the model that the settings name, pin its revision, and check that it works before any run starts."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from huggingface_hub import hf_hub_download
from huggingface_hub.errors import (
    GatedRepoError,
    HfHubHTTPError,
    HFValidationError,
    LocalEntryNotFoundError,
    RevisionNotFoundError,
)

from jttm.trainables.data.tokens import Tokens
from jttm.trainables.errors import InputError, list_names, summarise_error
from jttm.trainables.models.fine_tuned_head import head_order, is_classifier
from jttm.trainables.models.loading import has_vocabulary, load_classifier, load_config, load_tokenizer
from jttm.trainables.models.word_vectors import WordVectors
from jttm.trainables.runtime import Runtime
from jttm.trainables.spec import ModelSpec
from jttm.trainables.store.files import digest
from jttm.trainables.training.embedding import Embedder
from jttm.trainables.training.prediction import predict

RESERVED_POSITIONS = 4  # Models such as RoBERTa keep a few positions for themselves.
MODEL_FILE_SUFFIXES = {".json", ".safetensors", ".bin", ".txt", ".model"}


@dataclass(frozen=True)
class Encoder:
    """A model that loads and predicts, and what a study needs to know about it."""

    spec: ModelSpec
    tokenizer: Any
    width: int  # of the penultimate embedding
    has_last_bias: bool  # whether the last layer has a bias
    word_vectors: WordVectors
    warnings: list[str]
    labels: list[str]
    token_limit: int  # the longest row that it can read
    device: str = "cpu"  # where this process runs it

    @property
    def title(self) -> str:
        return f"{self.spec.name} {'frozen' if self.spec.freeze else 'fine-tuned'}"

    @cached_property
    def embedder(self) -> Embedder:
        return Embedder(self.spec, self.labels, self.tokenizer, self.device)


def open_encoder(model: ModelSpec, labels: list[str], text_columns: int, may_use_gpu: bool = False) -> Encoder:
    """Pin, load and test the model. Raise InputError if it cannot be used.

    `text_columns` is the number of texts in a row. A hub model keeps its commit, as its branch may have moved.
    """
    try:
        commit = _hash_folder(model) if model.is_folder else _resolve_hub_commit(model)
        encoder = _load_and_test(replace(model, commit=commit), labels, text_columns)
        return replace(encoder, device="cuda") if may_use_gpu and torch.cuda.is_available() else encoder
    except InputError:
        raise
    except Exception as error:  # the hub, transformers, tokenizers and safetensors have no common exception class
        raise InputError(f"cannot use the model {model.name!r} (model.name): {_explain_error(error, model)}") from error


def _explain_error(error: Exception, model: ModelSpec) -> str:
    """Return why the model could not be loaded and, where known, what to do."""
    cause = error.__cause__ if isinstance(error, LocalEntryNotFoundError) and error.__cause__ else error
    if isinstance(cause, HFValidationError):
        return "it is neither a folder nor a hub name of the form OWNER/NAME; check the path or name"
    if isinstance(cause, RevisionNotFoundError):
        return f"the hub has no revision {model.revision!r} of it; check model.revision"
    if isinstance(cause, GatedRepoError):
        return "it is gated; accept its terms on the hub, and set HF_TOKEN"
    if isinstance(cause, HfHubHTTPError) and cause.response.status_code in (401, 403, 404):
        return (
            "it is not a folder, and the hub has no such transformers model that you can access "
            f"(HTTP {cause.response.status_code}); check the spelling, or set HF_TOKEN for a private model"
        )
    if isinstance(error, LocalEntryNotFoundError):
        return (
            "it is not a folder and not in the cache, and the hub is unreachable or in offline mode "
            f"({summarise_error(cause)}); download it on another machine, and set model.name to its folder"
        )
    if "trust_remote_code" in str(error) and not model.trust_remote_code:
        return "it needs its own code to run; if you trust that code, set model.trust_remote_code: true"
    return summarise_error(error)


def _resolve_hub_commit(model: ModelSpec) -> str:
    """Return the commit that the revision points to. This works offline, since the cache names folders by commit."""
    return Path(hf_hub_download(model.name, "config.json", revision=model.commit or model.revision)).parent.name


def _hash_folder(model: ModelSpec) -> str:
    """Return a hash of a model folder's files, which serves as its revision."""
    folder = Path(model.name)
    suffixes = MODEL_FILE_SUFFIXES | {".py"} if model.trust_remote_code else MODEL_FILE_SUFFIXES
    if not (folder / "config.json").is_file():
        raise InputError(f"model.name: {folder} is not a model folder: it has no config.json")
    digests = {}
    for path in folder.iterdir():
        if path.suffix in suffixes and path.is_file():
            with path.open("rb") as file:
                digests[path.name] = hashlib.file_digest(file, "sha256").hexdigest()
    return digest(digests)


def _load_and_test(spec: ModelSpec, labels: list[str], text_columns: int) -> Encoder:
    """Load the model and its tokenizer, check that they match, and predict a dummy row on the CPU."""
    classifier = load_classifier(spec, labels, seed=0)
    tokenizer = load_tokenizer(spec)
    config = classifier.network.config
    if not has_vocabulary(tokenizer):
        raise InputError(f"model {spec.name!r} has no vocabulary; save its tokenizer beside its weights")
    if len(tokenizer) > config.vocab_size:
        raise InputError(
            f"model {spec.name!r}: its tokenizer has {len(tokenizer):,} tokens, but its weights have only "
            f"{config.vocab_size:,}; use the tokenizer that was saved with these weights"
        )
    too_long = f"model.max_length is {spec.max_length}, more than {spec.name!r} can read"
    max_positions = getattr(config, "max_position_embeddings", spec.max_length)
    limit = min(tokenizer.model_max_length, max_positions)
    if spec.max_length > limit:
        raise InputError(f"{too_long}; lower it to at most {limit}")

    def predict_row(words: int) -> Any:
        tokens = Tokens.from_texts(tokenizer, [[" a" * words]] * text_columns, spec.max_length)
        return predict(classifier, tokens, Runtime.choose("cpu", "fp32"), embeddings=True).embeddings

    try:
        embedding = predict_row(2)
    except (ValueError, IndexError, RuntimeError) as error:
        raise InputError(
            f"model {spec.name!r} ({config.model_type}) does not work as a BERT-like encoder; "
            "choose one such as BERT, RoBERTa or DistilBERT"
        ) from error
    if spec.head == "relu" and np.allclose(embedding, predict_row(1), rtol=0, atol=1e-5):
        raise InputError(
            f"model.head: relu reads the first token, and in {spec.name!r} ({config.model_type}) that token does not "
            "see the rest of the text, as in any decoder; choose an encoder such as BERT"
        )
    if spec.max_length > limit - RESERVED_POSITIONS:
        try:
            predict_row(spec.max_length)
        except (IndexError, RuntimeError) as error:
            raise InputError(f"{too_long}; lower it by a few tokens") from error
    last_layer = classifier.last_layer
    warnings = list(_head_warnings(spec, labels))
    return Encoder(
        spec,
        tokenizer,
        last_layer.in_features,
        last_layer.bias is not None,
        WordVectors(classifier.network, tokenizer),
        warnings,
        labels,
        min(tokenizer.model_max_length, getattr(config, "max_position_embeddings", 2**31) - RESERVED_POSITIONS),
    )


def _head_warnings(spec: ModelSpec, labels: list[str]) -> Iterator[str]:
    config = load_config(spec)
    if spec.head == "stock" and not spec.freeze and is_classifier(config) and head_order(config, labels) is None:
        old_labels = list_names([str(label)[:40] for label in config.id2label.values()])
        yield (
            f"the model was fine-tuned for other labels ({old_labels}), so its last layer is drawn anew; to keep that "
            "layer, give your labels the same names with data.label_map"
        )
