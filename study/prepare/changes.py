"""How a study's settings differ from those it was last run with."""

from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

from jttm.trainables.config.study_config import StudyConfig
from jttm.trainables.errors import InputError
from jttm.trainables.store.records import Manifest
from jttm.trainables.store.store import Store

MODEL_KEYS = ("revision", "max_length", "head", "trust_remote_code")


def require_same_study(store: Store, earlier: Manifest, now: Manifest) -> None:
    """A study can be extended, but not changed in what its finished trainings and proposals depend on."""
    before, after = _identity(earlier), _identity(now)
    changes = {
        f"{key} was {value}, and is now {after.get(key, 'absent')}"
        for key, value in before.items()
        if after.get(key) != value
    }
    changes |= {
        f"search.space.{name} was not searched"
        for method, plan in earlier["searches"].items()
        for name in now["searches"].get(method, plan)["space"]
        if name not in plan["space"]
    }
    if changes:
        raise InputError(
            f"{store} holds another study: {'; '.join(sorted(changes))}. Restore the settings, or choose a new folder"
        )


def _identity(manifest: Manifest) -> dict[str, Any]:
    # A manifest lacks the settings that were added after it was written. Reading it fills in their defaults.
    study_config = asdict(StudyConfig.from_json(manifest["recipe"]))
    settings = manifest["settings"]
    sections: dict[str, Mapping[str, Any]] = {
        "the fingerprint of data.": study_config["fingerprints"],
        "model.": {key: study_config["model"][key] for key in MODEL_KEYS},
        "training.": study_config["training"],
        "stage1.": {key: value for key, value in study_config["stage1"].items() if key != "epochs"},
        "search.": {key: settings["search"][key] for key in ("seeds", "sampler", "threshold_scale")},
        "search.space.": {name: own for plan in manifest["searches"].values() for name, own in plan["space"].items()},
        "method ": dict.fromkeys(manifest["searches"], "listed"),
        "": {"seed": settings["seed"], "min_group_size": study_config["min_group_size"]},
    }
    return {prefix + key: value for prefix, section in sections.items() for key, value in section.items()}


def late_changes(store: Store, earlier: Manifest, now: Manifest) -> list[str]:
    """Choices made after test scores were seen may have been made because of them, so the report lists them."""
    if not any(trial["test"] for trial in store.trials("confirm")):
        return earlier["late_changes"]
    before, after = _choices(earlier), _choices(now)
    return earlier["late_changes"] + [
        f"{key} went from {before.get(key)} to {value}" for key, value in after.items() if value != before.get(key)
    ]


def _choices(manifest: Manifest) -> dict[str, Any]:
    settings = manifest["settings"]
    return {
        **{f"the trials of {method}": plan["trials"] for method, plan in manifest["searches"].items()},
        **{f"confirm.{key}": value for key, value in settings["confirm"].items()},
        "search.max_average_drop": settings["search"]["max_average_drop"],
        "max_hours": settings.get("max_hours"),
    }
