"""The classification head of Chen, Kruengkrai and Yamagishi (2022), on any encoder.

This file is copied into exported models, so it must import only torch and transformers.
"""

from typing import Any

from torch import Tensor, nn
from transformers import AutoModel, PreTrainedModel
from transformers.modeling_outputs import SequenceClassifierOutput

DROPOUT = 0.1


class ReluHeadClassifier(PreTrainedModel):
    """An encoder whose output at the first token, [CLS], goes through dropout, linear, ReLU, dropout and linear."""

    base_model_prefix = "encoder"
    _supports_sdpa = True

    def __init__(self, config: Any, encoder: Any = None) -> None:
        """Use the pretrained `encoder` if one is given, and otherwise build one from `config`."""
        super().__init__(config)
        self.encoder = AutoModel.from_config(config) if encoder is None else encoder
        self.dropout = nn.Dropout(DROPOUT)
        self.dense = nn.Linear(config.hidden_size, config.hidden_size)
        self.classifier = nn.Linear(config.hidden_size, config.num_labels)
        # This draws the head from a normal with the config's `initializer_range`, and keeps loaded weights.
        self.post_init()  # type: ignore[no-untyped-call]

    def embed(self, first_token: Tensor) -> Tensor:
        """Return the penultimate embeddings [B, width] from the encoder's output at the first token [B, width]."""
        hidden = self.dense(self.dropout(first_token))
        embedding: Tensor = self.dropout(hidden.relu())
        return embedding

    def forward(self, input_ids: Tensor, **inputs: Any) -> SequenceClassifierOutput:
        first_token = self.encoder(input_ids=input_ids, **inputs).last_hidden_state[:, 0]
        return SequenceClassifierOutput(logits=self.classifier(self.embed(first_token)))
