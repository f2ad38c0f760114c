"""A text classifier for MLflow, which predicts as `jttm predict --probabilities` does.

This file is copied into registered models, so it must not import jttm.
"""

import re
from collections import defaultdict
from typing import Any

import numpy as np
import pandas as pd
import torch
from mlflow.models import set_model
from mlflow.pyfunc.model import PythonModel
from transformers import AutoModelForSequenceClassification, AutoTokenizer

TOKENS_PER_BATCH = 4096


class Classifier(PythonModel):
    def load_context(self, context: Any) -> None:
        self._config = config = context.model_config
        folder = context.artifacts["export"]
        self._tokenizer: Any = AutoTokenizer.from_pretrained(folder, trust_remote_code=config["tokenizer_has_code"])
        network = AutoModelForSequenceClassification.from_pretrained(
            folder, trust_remote_code=config["network_has_code"], dtype=torch.float32
        )
        self._network = network.to("cuda" if torch.cuda.is_available() else "cpu")

    def predict(self, context: Any, model_input: pd.DataFrame, params: Any = None) -> pd.DataFrame:
        """Return each class's probability, the decision and its probability. A missing text counts as empty."""
        config = self._config
        logits = self._logits([self._cleaned(model_input[name]) for name in config["text"]])
        predicted = logits.argmax(dim=1).numpy()  # Calibration changes the probabilities, and never the decision.
        probabilities = (logits / config["temperature"] + torch.tensor(config["offsets"])).softmax(dim=1).numpy()
        columns = [
            *probabilities.T,
            np.array(config["labels"], dtype=object)[predicted],
            probabilities[np.arange(len(predicted)), predicted],
        ]
        return pd.DataFrame(dict(zip(config["outputs"], columns, strict=True)), model_input.index)

    def _cleaned(self, column: pd.Series) -> list[str]:
        texts = ["" if pd.isna(cell) else str(cell) for cell in column]
        if not (replacements := dict(self._config["replacements"])):
            return texts
        pattern = re.compile("|".join(map(re.escape, replacements)))
        return [pattern.sub(lambda found: replacements[found[0]], text) for text in texts]

    @torch.inference_mode()
    def _logits(self, columns: list[list[str]]) -> torch.Tensor:
        """Return the logits [rows, classes]. A batch has rows of one length, so none depends on padding."""
        logits = torch.zeros(len(columns[0]), len(self._config["labels"]), dtype=torch.float64)
        if not len(logits):
            return logits
        encoded = self._tokenizer(*columns, truncation=True, max_length=self._config["max_length"])
        rows_by_length = defaultdict(list)
        for row, ids in enumerate(encoded["input_ids"]):
            rows_by_length[len(ids)].append(row)
        for length, rows in rows_by_length.items():
            size = max(1, TOKENS_PER_BATCH // length)
            for batch in (rows[start : start + size] for start in range(0, len(rows), size)):
                inputs = {
                    name: torch.tensor([values[row] for row in batch], device=self._network.device)
                    for name, values in encoded.items()
                }
                logits[batch] = self._network(**inputs).logits.cpu().double()
        return logits


set_model(Classifier())
