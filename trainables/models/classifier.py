"""The plain path: any encoder, through transformers' own forward pass."""

from typing import Any

from torch import Tensor, nn

from jttm.trainables.data.batch import Batch


class Classifier(nn.Module):
    """Gives a batch's logits and its penultimate embeddings: the input of the last linear layer."""

    def __init__(self, network: Any) -> None:
        super().__init__()
        self.network = network
        classes = network.config.num_labels
        self._with_an_output_a_class = [
            m for m in network.modules() if isinstance(m, nn.Linear) and m.out_features == classes
        ]

    @property
    def last_layer(self) -> nn.Linear:
        return self._with_an_output_a_class[-1]

    def forward(self, batch: Batch) -> tuple[Tensor, Tensor]:
        embeddings: list[Tensor] = []
        with self.last_layer.register_forward_pre_hook(lambda layer, arguments: embeddings.append(arguments[0])):
            logits = self.logits(batch)
        return logits, embeddings[-1]

    def logits(self, batch: Batch) -> Tensor:
        inputs = {
            "input_ids": batch.padded(batch.ids, self.network.config.pad_token_id or 0),
            "attention_mask": batch.mask.long(),
        }
        if batch.segments is not None:
            inputs["token_type_ids"] = batch.padded(batch.segments, 0)
        logits: Tensor = self.network(**inputs).logits
        return logits
