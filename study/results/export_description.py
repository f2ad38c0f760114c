"""Read jttm.json, the file from which `jttm predict` learns how an exported model reads texts."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field, ValidationError

from jttm.study.config.schema import Attribute, Names
from jttm.trainables.errors import InputError
from jttm.trainables.store.files import read_json

EXPORT_FORMAT = 1
DESCRIPTION = "jttm.json"


class Description(BaseModel):
    """The keys of jttm.json that predicting and evaluating need. The others are ignored."""

    text: Annotated[Names, Field(max_length=2)]
    max_length: int = Field(ge=8)
    clean: Literal["fever"] | None = None
    trust_remote_code: bool = False
    table: dict[str, Any] = {}  # study-file keys; earlier releases did not write it


def table_keys(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Return the keys of a study's stored settings with which `jttm evaluate` finds a table's labels and groups."""
    data = {key: settings["data"].get(key) for key in ("label", "label_map", "label_threshold", "unlabelled")}
    groups = {
        name: Attribute.model_validate(keys).model_dump(exclude_none=True) for name, keys in settings["groups"].items()
    }
    for keys in groups.values():
        if "words" in keys:
            keys.setdefault("rule", "paper")  # a study from a release without `rule` used the paper's
    return {"data": data, "groups": groups, "min_group_size": settings.get("min_group_size", 1)}


def read_description(folder: Path) -> Description:
    """Return an exported model's jttm.json. Raise InputError if it is absent, invalid or of a newer format."""
    path = folder / DESCRIPTION
    content = read_json(path) if path.is_file() else None
    if not isinstance(content, dict) or not isinstance(content.get("format"), int):
        raise InputError(f"{folder} is not a model written by `jttm export`: it has no valid {DESCRIPTION}")
    if content["format"] > EXPORT_FORMAT:
        raise InputError(
            f"{folder} has format version {content['format']}, and this jttm reads up to {EXPORT_FORMAT}; upgrade jttm"
        )
    try:
        return Description.model_validate(content)
    except ValidationError as error:
        problem = error.errors()[0]
        raise InputError(
            f"{path}: {problem['loc'][0]}: {problem['msg'].lower()}; correct it, or export the model again"
        ) from error
