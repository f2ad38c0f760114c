"""Name a study after its data."""

import re
from pathlib import Path

from jttm.study.io.in_memory import InMemory, Source

DEFAULT_NAME = "study"
MAX_NAME_LENGTH = 100


def study_name(train: Source) -> str:
    """Return the training file's name without extensions, or its folder's name if that only says "train"."""
    if isinstance(train, InMemory):
        return DEFAULT_NAME
    parts = [re.sub(r"[^\w -]", "", part.partition(".")[0]).strip(" -_") for part in Path(str(train)).absolute().parts]
    names = [part for part in parts if part and not re.fullmatch(r"(train(ing)?|data|part)[\W_\d]*", part.lower())]
    return names[-1][:MAX_NAME_LENGTH] if names else DEFAULT_NAME
