"""Find the model that the settings name, pin its revision, and try it out before any training."""

import hashlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from huggingface_hub import hf_hub_download
from huggingface_hub.errors import (
    GatedRepoError,
    HfHubHTTPError,
    HFValidationError,
    LocalEntryNotFoundError,
    RevisionNotFoundError,
)

from jttm.study.config.schema import Model
from jttm.trainables.config.study_config import ModelSpec, digest
from jttm.trainables.data.tokens import Tokens
from jttm.trainables.errors import InputError, brief
from jttm.trainables.models.loading import has_vocabulary, load_classifier, load_tokenizer
from jttm.trainables.training.prediction import predict
from jttm.trainables.training.runtime import Runtime

MODEL_FILE_ENDINGS = {".json", ".safetensors", ".bin", ".txt", ".model"}


@dataclass(frozen=True)
class Encoder:
    spec: ModelSpec
    tokenizer: Any
    width: int  # of the penultimate embedding
    has_last_bias: bool


def open_encoder(model: Model, labels: list[str], text_columns: int, pinned: str | None = None) -> Encoder:
    """`pinned` is the hub commit that a resumed study began with."""
    is_folder = Path(model.name).is_absolute()
    try:
        revision = _folder_digest(model) if is_folder else _hub_commit(model.name, pinned or model.revision)
        spec = ModelSpec(model.name, revision, is_folder, model.max_length, model.head, model.trust_remote_code)
        return _try_out(spec, labels, text_columns)
    except InputError:
        raise
    except Exception as error:  # the hub, transformers, tokenizers and safetensors share no error class
        raise InputError(f"cannot use the model {model.name!r} (model.name): {_cause(error, model)}") from error


def _cause(error: Exception, model: Model) -> str:
    cause = error.__cause__ if isinstance(error, LocalEntryNotFoundError) and error.__cause__ else error
    if isinstance(cause, HFValidationError):
        return "it is no folder, and no name of the hub's form OWNER/NAME"
    if isinstance(cause, RevisionNotFoundError):
        return f"the hub has no revision {model.revision!r} of it"
    if isinstance(cause, GatedRepoError):
        return "it is gated: accept its terms on the hub, and set HF_TOKEN"
    if isinstance(cause, HfHubHTTPError) and (status := cause.response.status_code) in (401, 403, 404):
        return (
            f"it is no folder, and the hub has no such transformers model, or keeps it from you (HTTP {status}); "
            "check the spelling, or set HF_TOKEN for a private one"
        )
    if isinstance(error, LocalEntryNotFoundError):
        return (
            f"it is no folder and is not in the cache, and the hub is out of reach or switched off ({brief(cause)}); "
            "download it on another machine, and name its folder"
        )
    if "trust_remote_code" in str(error) and not model.trust_remote_code:
        return "it needs its own code to run; if you trust that code, set model.trust_remote_code: true"
    return brief(error)


def _hub_commit(name: str, revision: str | None) -> str:
    """The cache keeps each file in a folder named by its commit, so this works offline too."""
    return Path(hf_hub_download(name, "config.json", revision=revision)).parent.name


def _folder_digest(model: Model) -> str:
    folder, endings = Path(model.name), MODEL_FILE_ENDINGS | ({".py"} if model.trust_remote_code else set())
    if not (folder / "config.json").is_file():
        raise InputError(f"model.name: {folder} is not a model folder: it has no config.json")
    digests = {}
    for path in folder.iterdir():
        if path.suffix in endings and path.is_file():
            with path.open("rb") as file:
                digests[path.name] = hashlib.file_digest(file, "sha256").hexdigest()
    return digest(digests)


def _try_out(spec: ModelSpec, labels: list[str], text_columns: int) -> Encoder:
    classifier, tokenizer = load_classifier(spec, labels, seed=0), load_tokenizer(spec)
    config = classifier.network.config
    if not has_vocabulary(tokenizer):
        raise InputError(f"model {spec.name!r} has no vocabulary; save its tokenizer beside its weights")
    if len(tokenizer) > config.vocab_size:
        raise InputError(
            f"model {spec.name!r}: its tokenizer has {len(tokenizer):,} tokens, its weights {config.vocab_size:,}"
        )
    too_long = f"model.max_length is {spec.max_length}, more than {spec.name!r} can read"
    limit = min(tokenizer.model_max_length, getattr(config, "max_position_embeddings", spec.max_length))
    if spec.max_length > limit:
        raise InputError(f"{too_long} ({limit})")

    def predict_row(words: int) -> None:
        tokens = Tokens.from_texts(tokenizer, [[" a" * words]] * text_columns, spec.max_length)
        predict(classifier, tokens, 1, Runtime.choose("cpu", "fp32"), embeddings=True)

    try:
        predict_row(2)
    except (ValueError, IndexError, RuntimeError) as error:
        raise InputError(f"model {spec.name!r} ({config.model_type}) does not work as a BERT-like encoder") from error
    if spec.max_length > limit - 4:
        try:  # RoBERTa's kind keeps some positions for itself
            predict_row(spec.max_length)
        except (IndexError, RuntimeError) as error:
            raise InputError(too_long) from error
    return Encoder(spec, tokenizer, classifier.last_layer.in_features, classifier.last_layer.bias is not None)
