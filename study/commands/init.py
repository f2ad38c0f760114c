"""`jttm init`: write down what a study of a table would guess."""

import os
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from jttm.study.config.draft import draft_study
from jttm.study.config.guess.study_text import used
from jttm.study.config.loading import Overrides, read_study
from jttm.study.config.paths import split_folders
from jttm.study.config.study_keys import AUTO, nested, overlay
from jttm.study.config.yaml_text import MAX_BYTES
from jttm.trainables.errors import InputError
from jttm.trainables.spec import SPLITS


def starter_study(data: Mapping[str, Any], has_header: bool, overrides: Overrides = ()) -> str | dict[str, Any]:
    """Return a study file's text, or its keys if a table is in memory. `data` has the keys of that section, or None."""
    data = {key: value for key, value in data.items() if value is not None}
    written = replace(read_study({"data": data, "groups": AUTO}, overrides), is_table=True, has_header=has_header)
    draft = draft_study(written)
    # The paths stay as the user gave them.
    sources = {key: os.fspath(value) if isinstance(value, os.PathLike) else value for key, value in data.items()}
    sources = {split: sources[split] for split in SPLITS if split in sources}
    if len(sources) == 1 and not written.tables:
        sources = split_folders(sources["train"])
    keys = written.keys | {"data": written.keys["data"] | sources}
    if written.tables:
        return dict(overlay(nested(used(draft.guesses)), keys))
    text = draft.text(keys)
    if len(text.encode()) > MAX_BYTES:
        raise InputError("the names of the columns are too long for a study file; shorten them")
    return text
