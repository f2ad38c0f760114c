"""The encoder architectures that `PostNormClassifier` supports, one file each."""

from typing import Any

from jttm.trainables.models.families.base import Family
from jttm.trainables.models.families.bert import BERT
from jttm.trainables.models.families.distilbert import DISTILBERT
from jttm.trainables.models.families.roberta import ROBERTA

_BY_MODEL_TYPE = {"bert": BERT, "distilbert": DISTILBERT, "roberta": ROBERTA, "xlm-roberta": ROBERTA}


def find_family(config: Any) -> Family | None:
    """Return the family of a transformers config, or None if `PostNormClassifier` does not support the model."""
    has_absolute_positions = getattr(config, "position_embedding_type", "absolute") == "absolute"
    if not has_absolute_positions or getattr(config, "is_decoder", False):
        return None
    return _BY_MODEL_TYPE.get(config.model_type)
