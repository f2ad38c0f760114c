"""Load a saved transformers classifier, and run it on a table's texts."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from jttm.analysis.calibration import calibrate
from jttm.analysis.evaluation import ModelOutputs
from jttm.study.data.findings import count_unknown, require_known_script, sampled_texts
from jttm.study.data.label_matching import score_labels
from jttm.study.data.warnings import MIN_UNKNOWN_SHARE
from jttm.study.results.export_description import DESCRIPTION, Description
from jttm.trainables.data.split import Floats
from jttm.trainables.errors import InputError, summarise_error
from jttm.trainables.methods.last_layer import LastLayer

DEFAULT_MAX_LENGTH = 512  # for a model that states no limit
LONGEST_LENGTH = 8192
ROWS_AT_A_TIME = 2048  # Only this many rows are held as tokens.


class TableClassifier:
    """A model in a folder or on the hub, which counts the rows that it truncates and the tokens that it does not know.

    Only a model that jttm wrote has a description. For another, texts are cut at its own limit, and the probabilities
    are the softmax of the logits. A head with one output gets a second, which is always 0 and comes first.
    """

    def __init__(
        self, model: Path | str, description: Description | None, trust_remote_code: bool, max_length: int | None = None
    ) -> None:
        if isinstance(model, Path) and not (model / "config.json").is_file():
            raise InputError(
                f"{model} is not a transformers model: it has no config.json. A study's model needs `jttm export` first"
            )
        import torch

        from jttm.trainables.models.saving import load_saved
        from jttm.trainables.models.trained_head import check_classifier, token_limit, with_two_outputs
        from jttm.trainables.runtime import Runtime

        self.location = model
        self._trust_remote_code = trust_remote_code
        self._runtime = Runtime.choose("cuda" if torch.cuda.is_available() else "cpu", "fp32")
        try:
            self._model, self._tokenizer = load_saved(model, trust_remote_code)
            self.labels = check_classifier(self._model)
        except Exception as error:  # transformers, tokenizers and safetensors have no common exception class
            place = f"in {model}" if isinstance(model, Path) else f"{model!r}, which is no folder here, from the hub"
            raise InputError(f"cannot load the model {place}: {summarise_error(error)}") from error
        self.has_one_output = len(self.labels) == 1
        if self.has_one_output:
            self.labels = score_labels(self.labels[0])
            with_two_outputs(self._model.last_layer)
        self._model.to(self._runtime.device)

        limit = token_limit(self._model, self._tokenizer)
        if limit and max_length and max_length > limit:
            raise InputError(f"model.max_length is {max_length:,}, but {model} takes {limit:,} tokens at most")
        own_length = description.max_length if description else min(limit or DEFAULT_MAX_LENGTH, LONGEST_LENGTH)
        self.max_length = max_length or own_length
        self._can_read_more = not limit or self.max_length < limit
        self.calibration = description.calibration.as_dict() if description and description.calibration else None
        if self.calibration and (lacking := [name for name in self.labels if name not in self.calibration["offsets"]]):
            raise InputError(
                f"{Path(model, DESCRIPTION)}: calibration: no offset for the model's label {lacking[0]!r}; correct it, "
                "or export the model again"
            )
        self.on_rows: Callable[[int], None] = lambda count: None  # It is called as rows are finished.
        self.truncated_rows = 0
        self._all_rows = 0
        self._unknown_tokens = 0
        self._all_tokens = 0

    def calibrated(self, softmax: Floats) -> Floats:
        return calibrate(self.calibration, self.labels, softmax) if self.calibration else softmax

    def require_readable(self, text_columns: Sequence[Sequence[str]]) -> None:
        """Raise InputError if the model cannot read the script of these texts, on which it is to be trained."""
        from jttm.trainables.data.tokens import Tokens

        texts = sampled_texts(text_columns, self.max_length)
        tokens = Tokens.from_texts(self._tokenizer, texts, self.max_length)
        require_known_script(str(self.location), self._tokenizer, texts[0], tokens)

    def run(self, text_columns: Sequence[Sequence[str]], embeddings: bool = False) -> tuple[Floats, Floats]:
        """Return the softmax of the logits, and the input of the last layer, which has no columns unless asked for."""
        from jttm.trainables.training.prediction import predict

        rows = len(text_columns[0])
        softmax = np.empty((rows, len(self.labels)), np.float32)
        inputs = np.empty((rows, self._model.last_layer.in_features * embeddings), np.float32)
        for start in range(0, rows, ROWS_AT_A_TIME):
            block = slice(start, start + ROWS_AT_A_TIME)
            try:
                tokens = self._tokenise([column[block] for column in text_columns])
                outputs = predict(self._model, tokens, self._runtime, embeddings)
            except ArithmeticError as error:
                raise InputError(f"the model in {self.location} is damaged: its outputs are not numbers") from error
            except (IndexError, RuntimeError, ValueError) as error:  # as where the tokenizer is another model's
                raise InputError(f"cannot run the model in {self.location}: {summarise_error(error)}") from error
            softmax[block] = outputs.probabilities
            self.on_rows(len(tokens))
            if outputs.embeddings is not None:
                inputs[block] = outputs.embeddings
        return softmax, inputs

    def _tokenise(self, text_columns: Sequence[Sequence[str]]) -> Any:
        from jttm.trainables.data.tokens import Tokens

        tokens = Tokens.from_texts(self._tokenizer, text_columns, self.max_length)
        unknown, total = count_unknown(tokens, self._tokenizer)
        self._unknown_tokens += unknown
        self._all_tokens += total
        self._all_rows += len(tokens)
        if full := np.flatnonzero(tokens.lengths == self.max_length).tolist():
            texts = [[column[row] for row in full] for column in text_columns]
            lengths = Tokens.from_texts(self._tokenizer, texts, self.max_length + 1).lengths
            self.truncated_rows += int((lengths > self.max_length).sum())
        return tokens

    def last_layer(self) -> LastLayer | None:
        """Return the weights of the last layer, or None if it has no bias."""
        layer = self._model.last_layer
        if layer.bias is None:
            return None
        return LastLayer(*(each.detach().cpu().double().numpy() for each in (layer.weight, layer.bias)))

    @property
    def has_own_code(self) -> bool:
        """Whether loading the model needs `trust_remote_code`."""
        return not type(self._model.network).__module__.startswith(("transformers.", "jttm."))

    @property
    def has_relu_head(self) -> bool:
        return type(self._model.network).__module__.startswith("jttm.")

    def save(self, folder: Path, layer: LastLayer | None) -> None:
        """Write the model as it was loaded, with its tokenizer, and with another last layer if one is given."""
        from jttm.trainables.models.saving import load_saved, save_classifier
        from jttm.trainables.models.trained_head import replace_weights

        model, tokenizer = load_saved(self.location, self._trust_remote_code)
        if layer:
            replace_weights(model.last_layer, layer)
        save_classifier(model, folder)
        tokenizer.model_max_length = self.max_length  # Plain transformers then cuts the texts where jttm does.
        tokenizer.save_pretrained(folder)

    def word_vectors(self) -> Callable[[Sequence[str]], Floats]:
        from jttm.trainables.models.word_vectors import WordVectors

        return WordVectors(self._model.network, self._tokenizer)

    def warnings(self) -> Iterator[str]:
        if self.truncated_rows:
            cause = "its model.max_length" if self._can_read_more else "the most that it takes"
            yield (
                f"the model read only the first {self.max_length:,} tokens ({cause}) of {self.truncated_rows:,} of "
                f"the {self._all_rows:,} rows; the rest of their text was truncated"
            )
        share = self._unknown_tokens / max(1, self._all_tokens)
        if share >= MIN_UNKNOWN_SHARE:
            yield (
                f"the model cannot read much of the text: the share of unknown tokens is {share:.0%}, so the "
                "predictions mean little; use a model that suits this language or script"
            )


def class_names(table_labels: Sequence[str], matched: Sequence[Sequence[str]]) -> list[str]:
    """Return the table's labels, and then those that only a model has."""
    return list(dict.fromkeys([*table_labels, *(name for of_model in matched for name in of_model)]))


def by_class(outputs: ModelOutputs, matched: Sequence[str], names: Sequence[str]) -> ModelOutputs:
    """Turn a model's labels into the classes `names`. Labels that match one class add up their probabilities."""
    index_of = {name: index for index, name in enumerate(names)}
    classes = np.array([index_of[name] for name in matched])
    if outputs.probabilities is None:
        return ModelOutputs(classes[outputs.predicted], None)
    return ModelOutputs(classes[outputs.predicted], outputs.probabilities @ np.eye(len(names))[classes])
