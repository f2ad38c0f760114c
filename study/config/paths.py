"""The paths among a study's keys. They are made absolute, because trials run in another directory."""

import os
import re
from collections.abc import Collection, Iterator
from pathlib import Path

from jttm.study.config.defaults import AUTO_MODEL
from jttm.study.config.study_keys import Keys
from jttm.study.data.categories import name_key
from jttm.study.data.split_column import USUAL_VALUES
from jttm.study.io.class_folders import subfolders
from jttm.study.io.in_memory import saved_dataset
from jttm.study.io.paths import named_files
from jttm.trainables.errors import InputError
from jttm.trainables.methods.loading import ClassPath, locate_source
from jttm.trainables.spec import SPLITS
from jttm.trainables.store.files import user_path
from jttm.trainables.store.storage import is_uri

FOLDER_OR_HUB_NAME = ("model.name", "data.dataset")
AUTO_MODEL_KEY = ("model.name", AUTO_MODEL)
CODE_KEYS = ("methods", "metrics")
MAX_NAME_LENGTH = 100


def _path_keys(keys: Keys) -> Iterator[tuple[str, Keys, str]]:
    """Yield the dotted key of each path, the section that holds it, and its name there."""
    data = keys.get("data", {})
    sections = [
        ("", keys, ["stage1_cache"]),
        ("model.", keys.get("model", {}), ["name"]),
        ("data.", data, ["dataset", "corrections", *(() if data.get("dataset") else SPLITS)]),
        *((f"data.extra_tests.{name}.", entry or {}, ["file"]) for name, entry in data.get("extra_tests", {}).items()),
    ]
    for prefix, section, names in sections:
        for name in names:
            if section.get(name) and isinstance(section[name], str):
                yield prefix + name, section, name


def make_paths_absolute(keys: Keys, folder: Path, overridden: Collection[str], in_memory: Collection[str]) -> None:
    """A path is relative to `folder`. One that an override gave is first looked for in the working directory."""

    def bases(key: str) -> list[Path]:
        is_overridden = any(f"{key}.".startswith(f"{each}.") for each in overridden)
        return [Path.cwd(), folder] if is_overridden else [folder]

    for key, section, name in _path_keys(keys):
        written = section[name]
        if "\0" in written:
            raise InputError(f"{key} holds a NUL character; in double quotes, write each \\ of a path twice")
        if written in in_memory or (key == "stage1_cache" and is_uri(written)) or (key, written) == AUTO_MODEL_KEY:
            continue
        paths = [base / user_path(written) for base in bases(key)]
        found = list(filter(os.path.isdir if key in FOLDER_OR_HUB_NAME else named_files, paths))
        if found or key not in FOLDER_OR_HUB_NAME or written.startswith((".", "/", "~")):
            section[name] = str((found or paths)[0].resolve())
    for key in keys.keys() & CODE_KEYS:
        keys[key] = [locate_source(each, bases(key), key) if isinstance(each, str) else each for each in keys[key]]


def moved_path(path: str, old_folder: str, new_folder: str) -> str:
    """Return where an absolute path is now if it moved with the study folder."""
    return os.path.normpath(Path(new_folder, os.path.relpath(path, old_folder)))


def follow_move(keys: Keys, old_folder: str, new_folder: str) -> None:
    """Replace each absolute path that is gone, if it has moved with the study folder."""

    def followed(path: str) -> str:
        if not Path(path).is_absolute() or named_files(Path(path)):
            return path
        moved = moved_path(path, old_folder, new_folder)
        return moved if named_files(Path(moved)) else path

    def followed_source(source: str) -> str:
        code = ClassPath.parse(source) if isinstance(source, str) else None
        return str(code._replace(folder=followed(code.folder))) if code and code.folder else source

    for _, section, name in _path_keys(keys):
        section[name] = followed(section[name])
    for key in keys.keys() & CODE_KEYS:
        keys[key] = list(map(followed_source, keys[key]))


def split_folders(train: str) -> dict[str, str]:
    """Return the path of each split, if `train` is a folder with a subfolder for each. Otherwise it is the only one."""
    folder = user_path(train)
    if not os.path.isdir(folder):  # noqa: PTH112 (Path.is_dir raises for a name that is too long)
        names = []
    elif (folder / "dataset_dict.json").is_file():
        names = list(map(str, saved_dataset(folder)))
    else:
        names = [subfolder.name for subfolder in subfolders(folder) if subfolders(subfolder)]
    name_of_split = {named_split(name): name for name in reversed(names)}
    if "train" not in name_of_split:
        return {"train": train}
    return {split: str(Path(train, name_of_split[split])) for split in SPLITS if split in name_of_split}


def named_split(name: str) -> str | None:
    """Return the split that a name such as `dev` or `validation_matched` starts with, or None."""
    return USUAL_VALUES.get(re.split(r"[^a-z]", name_key(name))[0])


def name_from_path(path: str) -> str | None:
    """Return a file's name without extensions, or its folder's name if that only says "train"."""
    parts = [re.sub(r"[^\w -]", "", part.partition(".")[0]).strip(" -_") for part in Path(path).parts]
    names = [part for part in parts if part and not re.fullmatch(r"(train(ing)?|data|part)[\W_\d]*", part.lower())]
    return names[-1][:MAX_NAME_LENGTH] if names else None
