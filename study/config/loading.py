"""Read a study file, a preset or a mapping, apply overrides, and return validated settings with absolute paths."""

import json
import os
import typing
from collections.abc import Iterator, Mapping, Sequence
from functools import reduce
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from jttm.analysis.significance.declared import check_pairs
from jttm.search_spaces.presets import preset_names, preset_text
from jttm.study.config.naming import DEFAULT_NAME, study_name
from jttm.study.config.schema import SPLITS, Section, Settings
from jttm.study.config.servers import check_servers
from jttm.study.config.yaml_text import parse_yaml, read_yaml
from jttm.study.io.chunks import column_key
from jttm.study.io.in_memory import InMemory
from jttm.study.io.paths import named_files
from jttm.trainables.errors import InputError, unknown_name
from jttm.trainables.methods.builtin import METHODS_AND_ALIASES
from jttm.trainables.methods.loading import forget_loaded_methods, load_method, locate_source
from jttm.trainables.store.files import user_path
from jttm.trainables.store.storage import is_uri, storage_path

StudySource = str | os.PathLike[str] | Mapping[str, Any]
Overrides = Sequence[str] | Mapping[str, Any]

RACE_EVALUATIONS_PER_EPOCH = 4


def load_settings(study: StudySource, overrides: Overrides = (), allow_race: bool = True) -> Settings:
    """Return a study's settings. Without `allow_race`, they are those of `search.strategy: single`."""
    tree, folder, default_name = _read(study)
    overridden = set()
    for key, value in override_pairs(overrides):
        _expand_auto(tree)
        assign(tree, key, value)
        overridden.add(key)
    # A key without a value, as when the lines below it are commented out, gets its default.
    tree = {key: value for key, value in tree.items() if value is not None or key == "data"}
    has_default_name = "name" not in tree
    _expand_auto(tree)
    finds_groups = isinstance(tree.get("groups"), dict) and any(map(_is_auto, tree["groups"].values()))
    if finds_groups:
        tree["groups"] = {name: keys for name, keys in tree["groups"].items() if not _is_auto(keys)}
    tree = {"name": default_name} | tree
    written = _validate(tree)
    tree["data"]["extra_tests"] = written.data.model_dump(exclude_none=True)["extra_tests"]
    if written.search.strategy == "race" and allow_race:
        _add_race_defaults(tree)
    elif written.search.strategy == "race":
        tree["search"]["strategy"] = "single"
    _resolve_paths(tree, folder, overridden)
    for key, entries in (("methods", written.methods), ("metrics", written.metrics)):
        folders = [Path.cwd(), folder] if key in overridden else [folder]
        tree[key] = [locate_source(entry, folders, key) for entry in entries]
    if has_default_name and default_name.lower() == DEFAULT_NAME:
        tree["name"] = study_name(tree["data"].get("dataset") or tree["data"]["train"])
    settings = _validate(tree)
    settings._finds_groups = finds_groups
    settings._has_default_name = has_default_name
    settings._has_preset_strategy = _is_preset(study) and not overridden & {"search", "search.strategy"}
    _check_across_keys(settings)
    return settings


def _is_auto(value: object) -> bool:
    return isinstance(value, str) and value.strip().lower() == "auto"


def _expand_auto(tree: dict[str, Any]) -> None:
    """`groups: auto` is short for one entry, under any name, whose value is `auto`."""
    if _is_auto(tree.get("groups")):
        tree["groups"] = {"found": "auto"}


def _add_race_defaults(tree: dict[str, Any]) -> None:
    """Fill in the defaults that differ under `search.strategy: race`. A range of the user's keeps its usual scale."""
    tree.setdefault("training", {}).setdefault("evaluations_per_epoch", RACE_EVALUATIONS_PER_EPOCH)
    if "mahalanobis_threshold" not in tree["search"].get("space", {}):
        tree["search"].setdefault("threshold_scale", "error_share")


def _is_preset(study: StudySource) -> bool:
    return not isinstance(study, Mapping) and str(study) in preset_names() and not user_path(study).is_file()


def _read(study: StudySource) -> tuple[dict[str, Any], Path, str]:
    """Return the study's keys, the folder that its paths are relative to, and its default name."""
    if isinstance(study, Mapping):
        return _copy(study), Path.cwd(), DEFAULT_NAME
    if _is_preset(study):
        return parse_yaml(preset_text(str(study)), str(study)), Path.cwd(), str(study)
    path = user_path(study)
    try:
        tree = read_yaml(path)
    except OSError as error:
        presets = ", ".join(preset_names())
        raise InputError(f"cannot read the study file {path}: {error.strerror}. The presets are {presets}") from error
    if not isinstance(tree, dict):
        cause = "it is empty" if tree is None else "it should hold keys such as `data:`"
        raise InputError(f"{path} is not a study file: {cause}. `jttm init DATA > study.yaml` writes one")
    return tree, path.absolute().parent, path.stem


def _copy(value: object, key: str = "") -> Any:
    """Copy a mapping's value as plain JSON data. A table in place of a split's path is wrapped, not copied."""
    if key in [f"data.{split}" for split in SPLITS] and _is_table(value):
        return InMemory(value, f"the {type(value).__name__} in {key}")
    if isinstance(value, Mapping) and key in ("", "data"):
        return {str(name): _copy(item, f"{key}.{name}".lstrip(".")) for name, item in value.items()}
    try:
        return json.loads(json.dumps(value, default=os.fspath))
    except (TypeError, ValueError, RecursionError) as error:
        raise InputError(f"settings may hold only text, paths, numbers, lists and dicts: {error}") from error


def _is_table(value: object) -> bool:
    if isinstance(value, list):
        return all(isinstance(row, Mapping) for row in value)
    return not isinstance(value, str | int | float | os.PathLike | None)


def override_pairs(overrides: Overrides) -> Iterator[tuple[str, Any]]:
    if isinstance(overrides, Mapping):
        yield from _copy(dict(overrides)).items()
        return
    for override in [overrides] if isinstance(overrides, str) else overrides:
        key, equals, value = override.partition("=")
        if not equals or not all(key.strip().split(".")):
            raise InputError(f"--set takes key.path=value, not {override!r}")
        yield key.strip(), parse_yaml(value, f"--set {key}")


def assign(tree: dict[str, Any], key: str, value: object) -> None:
    *parents, last = key.split(".")
    for depth, parent in enumerate(parents, start=1):
        if tree.get(parent) is None:
            tree[parent] = {}
        tree = tree[parent]
        if not isinstance(tree, dict):
            raise InputError(f"--set {key}: {'.'.join(parents[:depth])} is {tree!r}, which has no keys")
    tree[last] = value


def _validate(tree: dict[str, Any]) -> Settings:
    try:
        return Settings.model_validate(tree)
    except ValidationError as error:
        # A misspelt key also makes a required one missing. Report the spelling, which is the cause.
        problems = sorted(error.errors(), key=lambda problem: problem["type"] != "extra_forbidden")
        raise InputError(_explain(problems[0])) from None  # pydantic's own text could show a password


def _explain(problem: ErrorDetails) -> str:
    place = [str(part) for part in problem["loc"]]
    where = ".".join(place)
    if problem["type"] == "extra_forbidden":
        section = ".".join(place[:-1]) or "study file"
        return f"{section}: {unknown_name('key', place[-1], _keys_at(place[:-1]))}"
    if problem["type"] == "missing":
        return f"{where} is required"
    if problem["type"] in ("model_type", "dict_type"):
        other = ", or be auto" if where == "groups" else ""
        return f"{where} should hold keys and values{other}, not {problem['input']!r}"
    message = problem["msg"].removeprefix("Input ").removeprefix("Value error, ")
    return f"{where}: {message[0].lower()}{message[1:]} (it is {problem['input']!r})"


def _keys_at(place: Sequence[str]) -> list[str]:
    section: Any = Settings
    is_entry = False
    for key in place:
        if key in section.model_fields and not is_entry:
            annotation = section.model_fields[key].annotation
            section = _section_in(annotation)
            is_entry = section is not annotation  # the next key is a name that the user chose
        else:
            is_entry = False
    return [field.alias or name for name, field in section.model_fields.items()]


def _section_in(annotation: Any) -> Any:
    """Return the Section class that a type such as `dict[str, Attribute]` holds, or None."""
    if isinstance(annotation, type) and issubclass(annotation, Section):
        return annotation
    return next(filter(None, map(_section_in, typing.get_args(annotation))), None)


def _resolve_paths(tree: dict[str, Any], folder: Path, overridden: set[str]) -> None:
    """Make paths absolute, because trials run in another directory.

    A path is relative to `folder`. One in an override is first looked for in the working directory.
    """

    def resolve(*place: str, may_be_on_hub: bool = False) -> None:
        section = reduce(lambda keys, key: keys.get(key, {}), place[:-1], tree)
        key = ".".join(place)
        written = section.get(place[-1])
        if written is None or isinstance(written, InMemory):
            return
        if "\0" in str(written):
            raise InputError(f"{key} holds a NUL character; in double quotes, write each \\ of a path twice")
        is_overridden = any(".".join(place[:depth]) in overridden for depth in range(2, len(place) + 1))
        bases = [Path.cwd(), folder] if is_overridden else [folder]
        paths = [base / user_path(str(written)) for base in bases]
        found = [path for path in paths if (os.path.isdir(path) if may_be_on_hub else named_files(path))]  # noqa: PTH112
        if found or not may_be_on_hub or str(written).startswith((".", "/", "~")):
            section[place[-1]] = str((found or paths)[0].resolve())

    if (cache := tree.get("stage1_cache")) is not None and not is_uri(str(cache)):
        base = Path.cwd() if "stage1_cache" in overridden else folder
        tree["stage1_cache"] = str((base / user_path(str(cache))).resolve())
    resolve("model", "name", may_be_on_hub=True)
    resolve("data", "dataset", may_be_on_hub=True)
    if tree["data"].get("dataset") is None:
        for split in SPLITS:
            resolve("data", split)
    resolve("data", "corrections")
    for name in tree["data"]["extra_tests"]:
        resolve("data", "extra_tests", name, "file")


def _method_names(settings: Settings) -> list[str]:
    """Import the methods, and return their names."""
    sources = settings.methods
    if settings.metrics or not set(sources) <= METHODS_AND_ALIASES.keys():
        forget_loaded_methods()  # the user may have edited them since this process last read a study
    names = [load_method(source).name for source in sources]
    folded = [name.lower() for name in names]  # they become folder names, which some file systems do not tell apart
    for name in names:
        if folded.count(name.lower()) > 1:
            raise InputError(f"methods lists {name} twice")
    return names


def _check_across_keys(settings: Settings) -> None:
    methods = _method_names(settings)
    data = settings.data
    if data.dataset is None and (data.subset or data.revision):
        raise InputError("data.subset and data.revision need data.dataset; set it, or remove them")
    if data.dataset and any(isinstance(source, InMemory) for source in data.sources().values()):
        raise InputError("with data.dataset, give each split by its name in that data set, not as a table")
    if data.split.values and not data.split.column:
        raise InputError("data.split.values needs data.split.column; set it, or remove the values")
    for split in data.limit.keys() - SPLITS:
        raise InputError(f"data.limit: {unknown_name('split', split, SPLITS)}")
    if settings.model.trust_remote_code and settings.model.head == "relu":
        raise InputError("model.head: relu works with the encoders of transformers, not with model.trust_remote_code")
    if column_key(data.label) in map(column_key, data.text):
        raise InputError(f"data.label ({data.label!r}) is also in data.text, so the model would read the answer")
    gpus = settings.resources.gpus
    if gpus and gpus > 1:
        raise InputError(f"resources.gpus is {gpus:g}, but a trial trains on one GPU; more GPUs run more trials")
    if settings.search.max_average_drop is not None and "erm" not in methods:
        raise InputError("search.max_average_drop is measured against ERM, so methods must list erm")
    for metric, constraint in settings.search.constraints.items():
        bounds = constraint.model_dump(exclude_none=True)
        if not bounds:
            raise InputError(f"search.constraints.{metric} needs min, max, max_below_erm or max_above_erm")
        if bounds.keys() - {"min", "max"} and "erm" not in methods:
            raise InputError(f"search.constraints.{metric} is measured against ERM, so methods must list erm")
    percentages = [round(100 * fraction, 6) for fraction in settings.search.prune_at]
    if len(set(percentages)) < len(percentages) or any(percentage % 1 for percentage in percentages):
        raise InputError("search.prune_at takes distinct fractions in whole hundredths, as in [0.25, 0.5, 0.75]")
    if settings.stage1_cache:
        storage_path(settings.stage1_cache)
    check_servers(settings.tracking, settings.name)
    check_pairs(settings.confirm.comparisons or [], methods, "confirm.comparisons")
