"""The base of the faster forward passes, which use transformers' weights and skip the padding."""

from abc import ABC, abstractmethod

from torch import Tensor, nn

from jttm.trainables.data.batch import Batch
from jttm.trainables.models.classifier import Classifier
from jttm.trainables.models.operations import Operations


class PackedClassifier(Classifier, ABC):
    """Computes the same logits as `Classifier` with less work.

    Hidden states stay packed as [T, width], so embeddings, linear layers, layer norms and dropout never process
    padding. A batch that was built for the tuned path uses the operations in `tuned`, and any other the plain ones.
    """

    @property
    def words(self) -> nn.Embedding:
        """The word embedding table."""
        table: nn.Embedding = self.network.base_model.get_input_embeddings()
        return table

    def logits(self, batch: Batch, operations: Operations | None = None) -> Tensor:
        operations = operations or (self.tuned if self.tuned and batch.row_offsets is not None else Operations())
        operations.begin_forward()
        words = operations.embed(self.words, batch.ids) if batch.words is None else batch.words
        pooled = self.encode(words, batch, operations)
        if type(self.network).__name__ == "ReluHeadClassifier":  # Importing the class would import transformers.
            logits: Tensor = self.network.classifier(self.network.embed(pooled))
            return logits
        return self.apply_stock_head(pooled)

    @abstractmethod
    def encode(self, words: Tensor, batch: Batch, operations: Operations) -> Tensor:
        """Return the input of the head [B, width] from the word embeddings [T, width]."""

    @abstractmethod
    def apply_stock_head(self, pooled: Tensor) -> Tensor:
        """Return the logits [B, classes] of transformers' own head."""

    @abstractmethod
    def projections(self) -> list[tuple[nn.Linear, ...]]:
        """Return the modules of each call that `encode` makes to `Operations.project` on the tuned path."""
