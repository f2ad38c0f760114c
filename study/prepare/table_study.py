"""A study that is given as a table. Its folder keeps a study file with the guesses and every override so far."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from jttm.study.config.draft import Draft
from jttm.study.config.loading import Overrides, Written, read_study, read_table_study
from jttm.study.config.paths import follow_move, make_paths_absolute, moved_path
from jttm.study.config.study_keys import FOUND_GROUPS, Keys, dotted, long_form, nested
from jttm.study.config.yaml_text import parse_yaml
from jttm.study.config.yaml_writing import with_keys
from jttm.study.io.paths import named_files
from jttm.trainables.errors import InputError
from jttm.trainables.secrets import public_address
from jttm.trainables.store.records import Manifest
from jttm.trainables.store.store import STUDY_FILE, Store


def table_keys(table: Any, overrides: Overrides, store: Store, stored: Manifest | None, is_fresh: bool) -> Written:
    """Return the keys of the study of `table`. If it `is_fresh`, the earlier guesses are left out, to be made again."""
    if stored is None:
        if (store.root / STUDY_FILE).exists():
            raise InputError(f"{store} has a {STUDY_FILE} and no study; give that file, or choose a new folder")
        return read_table_study(table, overrides)

    given = read_table_study(table)
    _require_same_table(given.keys["data"]["train"], store, stored)
    kept = _kept_keys(store, stored) or ({"groups": FOUND_GROUPS} if is_fresh else {})
    if is_fresh:
        kept = nested({key: value for key, value in dotted(kept) if (key, value) not in stored.guesses.items()})
    sources = {split: given.tables.get(source, source) for split, source in given.keys["data"].items()}
    data = sources | kept.get("data", {}) | {"train": sources["train"]}
    return replace(read_study(kept | {"data": data}, overrides), is_table=True)


def _require_same_table(table: str, store: Store, stored: Manifest) -> None:
    """Accept another path only if the table has moved. The fingerprints then show whether its rows are the same."""
    earlier = stored.spec.data.train
    if table not in (earlier, moved_path(earlier, stored.folder, str(store))) and named_files(Path(earlier)):
        raise InputError(f"{store} holds a study of {earlier}, not of {table}; choose a new folder")


def _kept_keys(store: Store, stored: Manifest) -> Keys:
    keys = parse_yaml(store.study_file() or "{}", str(store.root / STUDY_FILE))
    if not isinstance(keys, dict):
        raise InputError(f"{store.root / STUDY_FILE} should hold keys such as `data:`; correct it, or remove it")
    keys = long_form(keys)
    make_paths_absolute(keys, store.folder, (), ())
    follow_move(keys, stored.folder, str(store))
    return dict(keys)


def kept_study_file(store: Store, written: Written, draft: Draft, is_fresh: bool) -> str | None:
    """Return the text to keep, without the secrets in its URIs. Only a table that has a path gets one."""
    if not written.is_table or written.tables:
        return None
    keys = dict(written.keys)
    if "tracking" in keys:
        keys["tracking"] = {name: uri and public_address(uri) for name, uri in keys["tracking"].items()}
    kept = None if is_fresh else store.study_file()
    return with_keys(kept, keys) if kept and parse_yaml(kept, STUDY_FILE) else draft.text(keys)
