"""The head of Chen, Kruengkrai and Yamagishi (2022) on any encoder. It needs torch and transformers alone."""

from typing import Any

from torch import Tensor, nn
from transformers import AutoModel, PreTrainedModel
from transformers.modeling_outputs import SequenceClassifierOutput

DROPOUT = 0.1


class ReluHeadClassifier(PreTrainedModel):
    """[CLS], dropout, linear, ReLU (the penultimate embedding), dropout, linear."""

    base_model_prefix = "encoder"
    _supports_sdpa = True

    def __init__(self, config: Any, encoder: Any = None) -> None:
        super().__init__(config)
        self.encoder = AutoModel.from_config(config) if encoder is None else encoder
        self.dropout = nn.Dropout(DROPOUT)
        self.dense = nn.Linear(config.hidden_size, config.hidden_size)
        self.classifier = nn.Linear(config.hidden_size, config.num_labels)
        # It draws the head from a normal of the model's own range, and leaves loaded weights alone.
        self.post_init()  # type: ignore[no-untyped-call]

    def embed(self, first_token: Tensor) -> Tensor:
        embedding: Tensor = self.dropout(self.dense(self.dropout(first_token)).relu())
        return embedding

    def forward(self, input_ids: Tensor, **inputs: Any) -> SequenceClassifierOutput:
        first_token = self.encoder(input_ids=input_ids, **inputs).last_hidden_state[:, 0]
        return SequenceClassifierOutput(logits=self.classifier(self.embed(first_token)))
