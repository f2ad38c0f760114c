"""Guess the study of `jttm run DATA` and `jttm discover DATA`, and keep its file in the study folder."""

import os
import re
import sys
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from jttm.search_spaces.presets import preset_names
from jttm.study.commands.init.acceptance import study_keys
from jttm.study.commands.init.draft import Draft, Guess
from jttm.study.commands.init.study_file import starter_study
from jttm.study.config.loading import Overrides, load_settings, override_pairs
from jttm.study.config.yaml_text import parse_yaml, read_yaml
from jttm.study.config.yaml_writing import with_overrides
from jttm.study.io.paths import named_files
from jttm.trainables.errors import InputError
from jttm.trainables.store.files import user_path
from jttm.trainables.store.store import Store

STUDY_FILE = "study.yaml"
TABLE_SUFFIXES = {".csv", ".tsv", ".jsonl", ".ndjson", ".parquet", ".xlsx", ".arrow", ".gz", ".bz2", ".xz", ".zip"}
CPU_METHODS = ("erm", "group-refit")
CPU_ROWS = {"train": 20_000, "validation": 10_000, "test": 10_000}


def is_data(study: Any) -> bool:
    """Return whether a STUDY argument is a table. A file of another suffix is a study if it has the key `data`."""
    if not isinstance(study, str | os.PathLike):
        return not isinstance(study, Mapping)
    path = user_path(study)
    if path.suffix.lower() in (".yaml", ".yml") or (str(study) in preset_names() and not path.is_file()):
        return False
    if path.suffix.lower() in TABLE_SUFFIXES or path.is_dir():
        return True
    if not path.is_file():
        return not path.exists() and bool(named_files(path))
    try:
        keys = read_yaml(path)
    except (InputError, OSError):
        return True
    return not (isinstance(keys, dict) and isinstance(keys.get("data"), dict))


def guessed_study(data: Any, overrides: Overrides, store: Store | None, progress: bool) -> Any:
    """Return a study with `groups: auto` for a table. With a `store`, its file is kept there and used from then on."""
    is_path = isinstance(data, str | os.PathLike)
    source = str(user_path(data).absolute()) if is_path else data
    kept = store.root / STUDY_FILE if store and is_path else None
    if store and kept and kept.exists():
        study = store.folder / STUDY_FILE if store.is_local else parse_yaml(kept.read().decode(), str(kept))
        train = str(load_settings(study).data.train)
        if not user_path(train).is_relative_to(user_path(source).resolve()):
            raise InputError(f"{kept} is a study of {train}, not of {source}; choose a new folder")
        return study
    if store and kept and store.exists():
        raise InputError(
            f"{store} holds a study that was run from a study file; give that file, or choose a new folder"
        )

    given = dict(override_pairs(overrides))
    splits = {"train": source} | {name: given.get(f"data.{name}") for name in ("validation", "test")}
    splits = {name: str(user_path(each).absolute()) if isinstance(each, str) else each for name, each in splits.items()}
    try:
        draft = _sized(
            starter_study(splits, given.get("data.text"), given.get("data.label"), True, given.get("data.encoding"))
        )
    except InputError as error:
        raise InputError(_with_set_flags(str(error))) from error
    text = draft.text()
    if progress:
        for line in text.partition("\n\n")[0].splitlines():
            print(_with_set_flags(line.removeprefix("# ")), file=sys.stderr)
        advice = "To change a guess, add --set data.text=COLUMN or --set data.label=COLUMN."
        print(advice + (f" The study file is {kept}" if kept else ""), file=sys.stderr)
    study = study_keys(draft)
    if kept:
        load_settings(study, overrides)  # so that a mistyped setting leaves no file behind
        kept.write(with_overrides(text, given).encode())
    return study


def _with_set_flags(advice: str) -> str:
    """Replace the flags of `init`, which `run` and `discover` do not have."""
    return re.sub(r"\b(with|and) --(text|label)\b", r"\1 --set data.\2=COLUMN", advice)


def _sized(draft: Draft) -> Draft:
    """Return the draft with found groups, and with no more work than a CPU does in minutes if there is no GPU."""
    import torch

    offers = {name: replace(guess, is_used=False, doubt="") for name, guess in draft.groups.items() if name != "found"}
    groups = {"found": Guess("auto", "the strongest shortcuts in the training rows; known groups can go beside it")}
    ignore = Guess({"ignore": ["WORD"]}, "words that no rule may use", is_used=False)
    draft = replace(draft, groups=groups | offers, top_level={"discovery": ignore})
    if torch.cuda.is_available():
        return draft
    methods = [method for method in draft.methods.value if method in CPU_METHODS]
    if len(methods) > 1:
        draft = replace(
            draft, methods=Guess(methods, "the quickest on a CPU; jtt and jtt-m take several times as long")
        )
    return replace(draft, limit=Guess(CPU_ROWS, "at most this many rows, as there is no GPU"))
