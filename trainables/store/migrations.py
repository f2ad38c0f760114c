"""Read what earlier releases stored as if it had today's format. No other module knows of older formats.

The values here are what those releases did. They are not today's defaults, and they never change.
"""

import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any, cast

from jttm.trainables.errors import Damaged, InputError
from jttm.trainables.store.files import digest
from jttm.trainables.store.records import Run, Trial
from jttm.trainables.store.storage.artifact import Artifact
from jttm.trainables.store.storage.path import StoragePath

FORMAT = 4
Json = dict[str, Any]

RENAMED_METHODS = {"jtt-m-plus": "group-refit"}
RENAMED_PARAMETERS = {"plus_length": "epoch_multiplier", "plus_penalty": "refit_penalty"}  # those of group-refit
RENAMED = RENAMED_METHODS | RENAMED_PARAMETERS

# What a release did before it had each of these keys.
_BEFORE_THE_KEY: Json = {
    "data": {
        **dict.fromkeys(("encoding", "columns", "extra_fields", "label_threshold", "corrections")),
        "verbatim": True,
        "decimal": "either",
        "label_map": {},
        "extra_tests": {},
        "find_families": False,
        "keep_shared_rows": True,
        "limit": {},
        "seed": 0,
        "split": {"column": None, "values": {}, "validation": None, "test": None, "keep_together": []},
    },
    "discovery": {"ignore": []},
    "min_group_size": 1,
    "count_missing_groups": True,
    "model": {"trust_remote_code": False, "freeze": False},
    "training": {"evaluations_per_epoch": 1, "patience": 0},
    "stage1": {"evaluations_per_epoch": 1, "patience": 0},
    "metrics": [],
    "search": {"strategy": "single", "constraints": {}, "pruner": "none", "prune_at": [0.25, 0.5, 0.75]},
    "resources": {"slots": None, "tuned": False},
    "tracking": {"mlflow": None, "optuna": None},
    "max_hours": None,
    "checkpoint_minutes": 10,
    "stage1_cache": None,
}

# Formats 1 and 2 stored nothing about their methods, which were all built in.
_NO_TRAITS: Json = {
    "version": 1,
    **dict.fromkeys(("needs_stage1", "needs_training_groups", "has_refit", "refits_best_epoch"), False),
    "refit_parameters": [],
    "validation_folds": 0,
}
_STAGE1: Json = {"needs_stage1": True}
_GROUPS: Json = {"needs_training_groups": True}
_BUILT_IN: dict[str, tuple[str, Json]] = {
    "erm": ("Empirical risk minimisation: ordinary training, in which every row counts the same.", {}),
    "jtt": ("Just Train Twice: train once, then train a new model with the first one's errors upweighted.", _STAGE1),
    "jtt-m": (
        "Train twice, upweighting the first model's errors unless they are outliers by Mahalanobis distance.",
        _STAGE1,
    ),
    "jtt-random": (
        "A control for JTT-m: it leaves out as many errors of each class, but picks them at random.",
        _STAGE1,
    ),
    "rwg": (
        "Reweighting by group: sample the training rows so that every group has an equal share of an epoch.",
        _GROUPS,
    ),
    "group-dro": (
        "Group distributionally robust optimisation: train with more weight on the groups whose loss is high.",
        _GROUPS,
    ),
    "group-refit": (
        "Train as usual, then refit the last layer on validation rows until the groups score about equally.",
        {"has_refit": True, "refit_parameters": ["refit_penalty"], "validation_folds": 5},
    ),
    "dfr": (
        "Deep feature reweighting: train as usual, then refit the last layer on group-balanced validation rows.",
        {"has_refit": True, "refit_parameters": ["dfr_c"], "validation_folds": 2, "refits_best_epoch": True},
    ),
    "afr": (
        "Automatic feature reweighting: refit the last layer on held-out rows, "
        "upweighting those that the model doubts.",
        {"has_refit": True, "refit_parameters": ["afr_gamma", "afr_penalty"]},
    ),
}


def migrate_manifest(stored: Json, folder: str) -> Json:
    """Return the content of the study.json in `folder`. Raise InputError if its format is newer than this jttm's."""
    if stored["format"] > FORMAT:
        raise InputError(
            f"{folder} has format version {stored['format']}, and this jttm reads up to {FORMAT}; upgrade jttm"
        )
    if ("spec" if stored["format"] == FORMAT else "recipe") not in stored:
        raise InputError(f"{folder} is not a study folder: its study.json was not written by jttm")
    if stored["format"] == FORMAT:
        return stored
    searches = {
        _method(name): {"race": False} | plan | {key: _parameters(name, plan[key]) for key in ("space", "first")}
        for name, plan in stored["searches"].items()
    }
    return {
        "id": stored.get("id") or digest(stored["recipe"]),
        "folder": folder,
        "spec": _spec(stored),
        "guesses": {},
        "model_choice": None,
        "head": None,
        "labels": stored["recipe"]["labels"],
        "methods": {name: _traits(name, stored.get("methods", {})) for name in searches},
        "searches": searches,
        "race_seeds": stored.get("race_seeds", []),
        "shortcuts": stored.get("shortcuts"),
        **{key: stored[key] for key in ("splits", "late_changes", "warnings", "versions")},
    }


def _spec(stored: Json) -> Json:
    """Join `settings`, which held the study file's keys, and `recipe`, which held what was resolved."""
    recipe = stored["recipe"]
    resolved = {"name": stored["name"], "training": recipe["training"], "stage1": recipe["stage1"]}
    spec = _filled(stored["settings"] | resolved, _BEFORE_THE_KEY)
    spec["model"]["commit"] = recipe["model"]["revision"]
    spec["methods"] = list(dict.fromkeys(map(_method, spec["methods"])))
    if pairs := spec["confirm"]["comparisons"]:
        spec["confirm"] = spec["confirm"] | {"comparisons": [list(map(_method, pair)) for pair in pairs]}

    split = spec["data"]["split"]
    split["min_group_rows"] = split.get("min_group_rows") or 0
    search = spec["search"]
    search["objective"], search["direction"] = recipe.get("objective") or ("worst_group", "maximize")
    search["space"] = _parameters("group-refit", search["space"])
    if search["trials"] is None and search["sampler"] != "grid":
        search["trials"] = 12

    groups = {name: _attribute(keys) for name, keys in spec["groups"].items()}
    used = {shortcut["key"] for shortcut in stored.get("shortcuts") or () if shortcut["used"]}
    found_names = used | {"found shortcut"} if used else set()
    found = {name: groups.pop(name) for name in list(groups) if name in found_names}
    spec["discovery"] |= {"finds_groups": stored.get("shortcuts") is not None, "found_groups": found}
    return spec | {"groups": groups}


def _filled(stored: Json, earlier: Json) -> Json:
    """Return a copy of `stored` with the keys that it lacks taken from `earlier`, at every depth."""
    return stored | {
        key: _filled(stored.get(key, {}), value) if isinstance(value, dict) else stored.get(key, value)
        for key, value in earlier.items()
    }


def _attribute(keys: Json) -> Json:
    return {"rule": "paper"} | keys if keys["words"] is not None else keys


def _traits(name: str, stored: Mapping[str, Json]) -> Json:
    if name not in _BUILT_IN:
        return stored[name] | {"is_built_in": False}
    description, traits = _BUILT_IN[name]
    description = stored.get(name, {}).get("description", description)
    return {"source": name, "is_built_in": True, "description": description} | _NO_TRAITS | traits


def _method(name: str) -> str:
    return RENAMED_METHODS.get(name, name)


def _parameters(method: str, values: Json) -> Json:
    renamed = RENAMED_PARAMETERS if _method(method) == "group-refit" else {}
    return {renamed.get(name, name): value for name, value in values.items()}


def migrate_trial(stored: Json) -> Trial:
    left_queue = stored.pop("began", stored["started"])
    renamed = {"method": _method(stored["method"]), "params": _parameters(stored["method"], stored["params"])}
    return cast(Trial, {"checks": [], "metrics": {}, "left_queue": left_queue} | stored | renamed)


def migrate_run(stored: Json) -> Run:
    return cast(Run, {"checks": [], "borrowed": False, "path": "plain"} | stored)


def migrate_extra_tests(stored: Json) -> Json:
    return {
        name: result | {"methods": {_method(method): scores for method, scores in result["methods"].items()}}
        for name, result in stored.items()
    }


def group_keys(notes: Json, labels: Sequence[str]) -> list[Any]:
    """Return each group's label and attribute values, from the metadata of a split's rows.parquet.

    Before format 4 it held only the names. They are ordered by label, and alike within each label.
    """
    if "group_keys" in notes:
        return list(notes["group_keys"])
    names = notes["groups"]
    if names == list(labels):
        return [(label, ()) for label in labels]
    values = [name.removeprefix(f"{labels[0]}/") for name in names[: len(names) // len(labels)]]
    return [(label, (value,)) for label in labels for value in values]


def migrate_study_file(manifest: Json, text: str) -> str:
    """Return the text of the study file that the folder keeps."""
    if manifest["format"] == FORMAT:
        return text
    return re.sub(rf"(?<![\w/-])({'|'.join(RENAMED)})(?![\w./-])", lambda match: RENAMED[match[0]], text)


def migrate_files(manifest: Json, trial_folders: Iterable[StoragePath], artifacts: Iterable[Artifact]) -> None:
    """Change the files that a running study could not use as they are. It is safe to repeat."""
    if manifest["format"] == 1:
        for artifact in artifacts:
            if artifact.location.exists():
                artifact.list_contents()
    for folder in trial_folders:
        for old, new in RENAMED_METHODS.items():
            for name in (folder / old).names():
                with suppress(Damaged):  # its trial is planned again, and finds its runs
                    (folder / new / name).write_json(migrate_trial((folder / old / name).read_json()))
            (folder / old).remove()
