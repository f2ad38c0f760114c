"""Read what the user wrote: a study file, a preset or a mapping, and the overrides."""

import json
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from jttm.search_spaces.presets import preset_names, preset_text
from jttm.study.config import defaults
from jttm.study.config.checks import check_data
from jttm.study.config.paths import make_paths_absolute, split_folders
from jttm.study.config.study_keys import AUTO, Keys, assign, long_form, lookup, overlay, validated
from jttm.study.config.yaml_text import parse_yaml, read_yaml
from jttm.study.io.paths import named_files
from jttm.trainables.errors import InputError
from jttm.trainables.spec import SPLITS, StudySpec, to_keys
from jttm.trainables.store.files import user_path

StudySource = str | os.PathLike[str] | Mapping[str, Any]
Overrides = Sequence[str] | Mapping[str, Any]

TABLE_SUFFIXES = {".csv", ".tsv", ".jsonl", ".ndjson", ".parquet", ".xlsx", ".arrow", ".gz", ".bz2", ".xz", ".zip"}
SPLIT_KEYS = [f"data.{split}" for split in SPLITS]


@dataclass(frozen=True)
class Written:
    """The keys that the user gave, in their long form and with absolute paths. Nothing is filled in."""

    keys: Keys
    tables: dict[str, Any] = field(default_factory=dict)  # in memory, by the names that stand for them in `keys`
    file_name: str | None = None  # of the study file, without its extension
    is_table: bool = False  # whether the user gave a table and no study file
    has_header: bool = True  # False if the user says that the table has none

    def has(self, key: str) -> bool:
        return lookup(self.keys, key) is not None

    def with_defaults(self, keys: Keys) -> "Written":
        return replace(self, keys=overlay(keys, self.keys))

    def spec(self, base: Keys) -> StudySpec:
        """Return the spec with these keys, and with those of `base` where they are left out."""
        keys = overlay(base, self.keys)
        if "groups" in self.keys:
            finds_groups = AUTO in keys["groups"].values()
            found_groups = keys["discovery"]["found_groups"] if finds_groups else {}
            keys["discovery"] = keys["discovery"] | {"finds_groups": finds_groups, "found_groups": found_groups}
        keys["groups"] = _filled({name: entry for name, entry in keys["groups"].items() if entry != AUTO})
        extra_tests = {
            name: entry | {"groups": _filled(entry["groups"])} if entry and entry.get("groups") else entry
            for name, entry in keys["data"]["extra_tests"].items()
        }
        return validated(keys | {"data": keys["data"] | {"extra_tests": extra_tests}})


def _filled(attributes: Keys) -> Keys:
    """Return the attributes with the defaults that go with their kinds."""

    def filled(entry: Keys) -> Keys:
        if entry.get("words") is not None and entry.get("rule") is None:
            return entry | {"rule": defaults.WORD_RULE}
        if entry.get("columns") and entry.get("threshold") is None:
            return entry | {"threshold": defaults.IDENTITY_THRESHOLD}
        return entry | {"each": _filled(entry["each"])} if entry.get("each") else entry

    return {name: filled(entry) if isinstance(entry, dict) else entry for name, entry in attributes.items()}


def table_spec(study: StudySource, overrides: Overrides = ()) -> StudySpec:
    """Return the spec for reading one table outside a study. Nothing is guessed, and groups of any size count."""
    spec = read_study(study, overrides).spec(to_keys(defaults.FOR_ONE_TABLE))
    check_data(spec.data)
    return spec


def is_table(study: Any) -> bool:
    """Return whether a STUDY argument is a table. A file of another suffix is a study if it has the key `data`."""
    if not isinstance(study, str | os.PathLike):
        return not isinstance(study, Mapping)
    path = user_path(study)
    if path.suffix.lower() in (".yaml", ".yml") or _is_preset(study):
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


def read_table_study(table: Any, overrides: Overrides = ()) -> Written:
    """Return the keys of a study of this table, which is a path or in memory."""
    return replace(read_study({"data": {"train": table}, "groups": AUTO}, overrides), is_table=True)


def read_study(study: StudySource, overrides: Overrides = ()) -> Written:
    """Return the keys of a study file, a preset or a mapping, with the overrides."""
    tables: dict[str, Any] = {}
    keys, folder, file_name = _read(study, tables)
    keys = _with_long_groups(keys)
    overridden = []
    for key, value in _override_pairs(overrides, tables):
        assign(keys, key, value)
        keys = _with_long_groups(keys)
        overridden.append(key)
    keys = long_form(keys)
    make_paths_absolute(keys, folder, overridden, tables)
    data = keys.get("data", {})
    if isinstance(data.get("train"), str) and not any(map(data.get, ("dataset", "validation", "test"))):
        data |= split_folders(data["train"])
    if data.get("dataset") and any(data.get(split) in list(tables) for split in SPLITS):
        raise InputError("with data.dataset, give each split by its name in that data set, not as a table")
    if data.get("decimal") not in (None, ".", ","):
        raise InputError(f"data.decimal should be '.' or ',', not {data['decimal']!r}; leave it out to detect the mark")
    return Written(keys, tables, file_name)


def _with_long_groups(keys: Keys) -> Keys:
    """Write out `groups: auto`, so that an override can add an attribute beside it."""
    return keys | long_form({"groups": keys["groups"]}) if isinstance(keys.get("groups"), str) else keys


def _is_preset(study: StudySource) -> bool:
    return not isinstance(study, Mapping) and str(study) in preset_names() and not user_path(study).is_file()


def _read(study: StudySource, tables: dict[str, Any]) -> tuple[Keys, Path, str | None]:
    """Return the study's keys, the folder that its paths are relative to, and its file's name."""
    if isinstance(study, Mapping):
        return _copy(study, "", tables), Path.cwd(), None
    if _is_preset(study):
        return parse_yaml(preset_text(str(study)), str(study)), Path.cwd(), str(study)
    path = user_path(study)
    try:
        keys = read_yaml(path)
    except OSError as error:
        presets = ", ".join(preset_names())
        raise InputError(f"cannot read the study file {path}: {error.strerror}. The presets are {presets}") from error
    if not isinstance(keys, dict):
        cause = "it is empty" if keys is None else "it should hold keys such as `data:`"
        raise InputError(f"{path} is not a study file: {cause}. `jttm init DATA > study.yaml` writes one")
    return keys, path.absolute().parent, path.stem


def _copy(value: object, key: str, tables: dict[str, Any]) -> Any:
    """Copy a value as plain JSON data. A table in place of a split's path goes into `tables`, and leaves its name."""
    if key in SPLIT_KEYS and _is_in_memory(value):
        name = f"the {type(value).__name__} in {key}"
        tables[name] = value
        return name
    if isinstance(value, Mapping) and key in ("", "data"):
        return {str(name): _copy(item, f"{key}.{name}".lstrip("."), tables) for name, item in value.items()}
    try:
        return json.loads(json.dumps(value, default=os.fspath))
    except (TypeError, ValueError, RecursionError) as error:
        raise InputError(f"settings may hold only text, paths, numbers, lists and dicts: {error}") from error


def _is_in_memory(value: object) -> bool:
    if isinstance(value, list):
        return all(isinstance(row, Mapping) for row in value)
    return not isinstance(value, str | int | float | os.PathLike | None)


def _override_pairs(overrides: Overrides, tables: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    if isinstance(overrides, Mapping):
        yield from _copy(dict(overrides), "", tables).items()
        return
    for override in [overrides] if isinstance(overrides, str) else overrides:
        key, equals, value = override.partition("=")
        if not equals or not all(key.strip().split(".")):
            raise InputError(f"--set takes key.path=value, not {override!r}")
        yield key.strip(), parse_yaml(value, f"--set {key}")
