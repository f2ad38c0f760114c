"""A study file's keys as nested dicts: their short forms, how one set overlays another, and the spec that they make."""

from collections.abc import Iterator, Mapping
from dataclasses import is_dataclass
from typing import Any, get_args, get_origin

from pydantic import TypeAdapter, ValidationError

from jttm.trainables.errors import InputError, unknown_name
from jttm.trainables.spec import SPLITS, ExtraTest, StudySpec, keys_of, plain_type

Keys = dict[str, Any]

AUTO = "auto"  # as an entry of `groups`, it asks for the groups to be found
FOUND_GROUPS = {"found": AUTO}

_VALIDATOR = TypeAdapter(StudySpec)


def lookup(keys: Mapping[str, Any], key: str) -> Any:
    """Return the value of a dotted key, or None."""
    value: Any = keys
    for name in key.split("."):
        value = value.get(name) if isinstance(value, Mapping) else None
    return value


def assign(keys: Keys, key: str, value: object) -> None:
    """Set a dotted key, and create the sections on the way to it."""
    *parents, last = key.split(".")
    for depth, parent in enumerate(parents, start=1):
        if keys.get(parent) is None:
            keys[parent] = {}
        keys = keys[parent]
        if not isinstance(keys, dict):
            raise InputError(f"--set {key}: {'.'.join(parents[:depth])} is {keys!r}, which has no keys")
    keys[last] = value


def nested(values: Mapping[str, Any]) -> Keys:
    """Return the sections that these dotted keys make."""
    keys: Keys = {}
    for key, value in values.items():
        assign(keys, key, value)
    return keys


def dotted(keys: Keys, section: Any = StudySpec, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Yield each setting with its dotted key. A mapping of the user's names, such as `groups`, is one setting."""
    for key, value in keys.items():
        hint = keys_of(section)[key][1]
        if is_dataclass(hint):
            yield from dotted(value, hint, f"{prefix}{key}.")
        else:
            yield prefix + key, value


def is_auto(value: object) -> bool:
    return isinstance(value, str) and value.strip().lower() == AUTO


def long_form(value: Any, hint: Any = StudySpec, key: str = "") -> Any:
    """Return the value of `key` with every short form written out. Raise InputError for an unknown key in it."""
    hint = plain_type(hint)
    if value is None:
        return None
    value = _spelled_out(value, hint, key)
    if hint is str and isinstance(value, int | float):  # YAML reads a name such as 2024 as a number.
        return str(value)
    if get_origin(hint) is list:
        return [long_form(item, get_args(hint)[0], key) for item in (value if isinstance(value, list) else [value])]
    if get_origin(hint) is not dict and not is_dataclass(hint):
        return value
    if key.startswith("groups.") and is_auto(value):
        return AUTO
    if not isinstance(value, dict):
        raise InputError(f"{key} should hold keys and values{', or be auto' * (key == 'groups')}, not {value!r}")
    if get_origin(hint) is dict:
        return {name: long_form(item, get_args(hint)[1], f"{key}.{name}") for name, item in value.items()}
    return _long_section(value, hint, key)


def _spelled_out(value: Any, hint: Any, key: str) -> Any:
    if key == "groups" and is_auto(value):
        return FOUND_GROUPS
    if key == "data.label_map" and isinstance(value, list):
        return {str(number): name for number, name in enumerate(value)}
    if key == "data.limit" and not isinstance(value, dict):
        return dict.fromkeys(SPLITS, value)
    if hint is ExtraTest and not isinstance(value, dict):
        return {"file": value}
    return value


def _long_section(written: Keys, section: Any, key: str) -> Keys:
    hints = {name: hint for name, (field, hint) in keys_of(section).items() if not field.metadata.get("derived")}
    for name in written.keys() - hints.keys():
        raise InputError(f"{key or 'study file'}: {unknown_name('key', name, hints)}")
    # A key has no value when the lines below it are commented out. It counts as left out, unless it may be null.
    return {
        name: long_form(value, hints[name], f"{key}.{name}".lstrip("."))
        for name, value in written.items()
        if value is not None or type(None) in get_args(hints[name])
    }


def overlay(base: Any, top: Any, hint: Any = StudySpec) -> Any:
    """Return `top`, with the keys that it leaves out taken from `base`.

    A mapping whose names the user chose has only the names in `top`. The exception is `search.space`.
    """
    hint = plain_type(hint)
    if not isinstance(base, dict) or not isinstance(top, dict):
        return top
    if get_origin(hint) is dict:
        entries = {name: overlay(base.get(name), value, get_args(hint)[1]) for name, value in top.items()}
        return base | entries if get_args(hint)[1] is Any else entries
    if hint is Any or _is_other_kind(base, top, hint):
        return top
    return base | {key: overlay(base.get(key), value, keys_of(hint)[key][1]) for key, value in top.items()}


def _is_other_kind(base: Keys, top: Keys, section: Any) -> bool:
    """Return whether an entry, such as an attribute, is now defined by other keys. Only entries have defaults."""
    is_entry = any(field.default is None for field, _ in keys_of(section).values())
    return is_entry and not top.keys() <= base.keys()


def validated(keys: Keys) -> StudySpec:
    """Return the spec with these keys, which are complete and in their long form. Raise InputError if invalid."""
    try:
        return _VALIDATOR.validate_python(keys)
    except ValidationError as error:
        problem = error.errors()[0]
    # This is outside the handler, because pydantic's own text could show a password.
    key = ".".join(str(part) for part in problem["loc"] if part != "[key]")
    if problem["type"] == "missing":
        raise InputError(f"{key} is required", key)
    cause = problem["msg"].removeprefix("Input ").removeprefix("Value error, ")
    if cause.startswith(("must", "should")):
        raise InputError(f"{key} {cause}, not {problem['input']!r}", key)
    raise InputError(f"{key}: {cause[0].lower()}{cause[1:]} (it is {problem['input']!r})", key)
