"""Load a saved transformers classifier, and run it on a table."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np

from jttm.analysis.calibration import calibrate
from jttm.analysis.evaluation import ModelOutputs
from jttm.study.data.findings import count_unknown
from jttm.study.data.label_matching import check_label_map, table_label_of_each
from jttm.study.data.labelled_table import LabelledTable
from jttm.study.data.warnings import MIN_UNKNOWN_SHARE
from jttm.study.results.export_description import DESCRIPTION, Description
from jttm.trainables.data.split import Floats
from jttm.trainables.errors import InputError, summarise_error

DEFAULT_MAX_LENGTH = 512


class TableClassifier:
    """A model in a folder or on the hub, which counts the tokens that it does not know.

    Only an exported model has a description. For another, texts are cut at the tokenizer's limit, or at
    DEFAULT_MAX_LENGTH if that is lower, and the probabilities are the softmax of the logits.
    """

    def __init__(self, model: Path | str, description: Description | None, trust_remote_code: bool) -> None:
        import torch

        from jttm.trainables.models.saving import load_saved
        from jttm.trainables.runtime import Runtime

        self.location = model
        self._runtime = Runtime.choose("cuda" if torch.cuda.is_available() else "cpu", "fp32")
        try:
            self._model, self._tokenizer = load_saved(model, trust_remote_code)
        except Exception as error:  # transformers, tokenizers and safetensors have no common exception class
            raise InputError(f"cannot load the model in {model}: {summarise_error(error)}") from error
        self._model.to(self._runtime.device)
        config = self._model.network.config
        self.labels = [str(config.id2label[index]) for index in range(config.num_labels)]
        positions = getattr(config, "max_position_embeddings", DEFAULT_MAX_LENGTH)
        limit = min(DEFAULT_MAX_LENGTH, self._tokenizer.model_max_length, positions)
        self._max_length = description.max_length if description else limit
        self._calibration = description.calibration.as_dict() if description and description.calibration else None
        if self._calibration and (
            lacking := [name for name in self.labels if name not in self._calibration["offsets"]]
        ):
            raise InputError(
                f"{Path(model, DESCRIPTION)}: calibration: no offset for the model's label {lacking[0]!r}; correct it, "
                "or export the model again"
            )
        self._unknown_tokens = 0
        self._all_tokens = 0

    def classify(self, text_columns: list[list[str]]) -> ModelOutputs:
        """Return each row's decision, which is its largest logit, and its calibrated probabilities."""
        from jttm.trainables.data.tokens import Tokens
        from jttm.trainables.training.prediction import predict

        tokens = Tokens.from_texts(self._tokenizer, text_columns, self._max_length)
        unknown, total = count_unknown(tokens, self._tokenizer)
        self._unknown_tokens += unknown
        self._all_tokens += total
        outputs = predict(self._model, tokens, self._runtime)
        if self._calibration is None:
            return ModelOutputs(outputs.labels, outputs.probabilities)
        return ModelOutputs(outputs.labels, calibrate(self._calibration, self.labels, outputs.probabilities))

    def word_vectors(self) -> Callable[[Sequence[str]], Floats]:
        from jttm.trainables.models.word_vectors import WordVectors

        return WordVectors(self._model.network, self._tokenizer)

    def warnings(self) -> Iterator[str]:
        share = self._unknown_tokens / max(1, self._all_tokens)
        if share >= MIN_UNKNOWN_SHARE:
            yield (
                f"the model cannot read much of the text: the share of unknown tokens is {share:.0%}, so the "
                "predictions mean little; train with a model.name that suits this language or script"
            )


def run_models(
    classifiers: Sequence[TableClassifier], table: LabelledTable, label_map: Mapping[str, str]
) -> tuple[list[str], list[ModelOutputs]]:
    """Return the class names and each model's outputs.

    The classes are the table's labels, and then those that only a model has. A model predicts among its own labels,
    and labels that map to one class then add up their probabilities.
    """
    check_label_map(label_map, [label for classifier in classifiers for label in classifier.labels], table.labels)
    matched = [table_label_of_each(str(each.location), each.labels, table.labels, label_map) for each in classifiers]
    names = list(dict.fromkeys([*table.labels, *(name for of_model in matched for name in of_model)]))
    outputs = []
    for classifier, of_model in zip(classifiers, matched, strict=True):
        predicted, probabilities = classifier.classify(table.rows.texts)
        classes = np.array(list(map(names.index, of_model)))
        outputs.append(ModelOutputs(classes[predicted], probabilities @ np.eye(len(names))[classes]))
    return names, outputs
