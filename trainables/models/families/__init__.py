"""The families of encoders that take the packed path, one file each."""

from typing import Any

from jttm.trainables.models.families.base import Family
from jttm.trainables.models.families.bert import BERT
from jttm.trainables.models.families.distilbert import DISTILBERT
from jttm.trainables.models.families.roberta import ROBERTA

_BY_MODEL_TYPE = {"bert": BERT, "distilbert": DISTILBERT, "roberta": ROBERTA, "xlm-roberta": ROBERTA}


def family_of(config: Any) -> Family | None:
    is_absolute = getattr(config, "position_embedding_type", "absolute") == "absolute"
    return _BY_MODEL_TYPE.get(config.model_type) if is_absolute and not getattr(config, "is_decoder", False) else None
