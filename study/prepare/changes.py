"""Compare a study's settings with those that it was last run with."""

from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

from jttm.trainables.errors import InputError
from jttm.trainables.methods.traits import method_traits, searched_dimensions
from jttm.trainables.spec import StudyConfig
from jttm.trainables.store.records import Manifest, search_strategy
from jttm.trainables.store.store import Store

MODEL_KEYS = ("revision", "max_length", "head", "trust_remote_code")
TRAITS_THAT_MAY_CHANGE = ("source", "description")


def require_same_study(store: Store, earlier: Manifest, now: Manifest) -> None:
    """Raise InputError if a setting changed that finished runs or suggested trials depend on. Extending is allowed."""
    before = _fixed_settings(earlier)
    after = _fixed_settings(now)
    removed = [method for method in earlier["searches"] if method not in now["searches"]]
    changes = {f"method {method} was listed, and is now absent" for method in removed}
    changes |= {
        f"{key} was {value}, and is now {after.get(key, 'absent')}"
        for key, value in before.items()
        if after.get(key) != value and (key in after or not removed)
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


def _fixed_settings(manifest: Manifest) -> dict[str, Any]:
    """Return the settings that cannot change, by the names that messages use."""
    # A manifest lacks the settings that were added after it was written. Reading it fills in their defaults.
    study_config = asdict(StudyConfig.from_json(manifest["recipe"]))
    settings = manifest["settings"]
    search = settings["search"] | {"strategy": search_strategy(manifest)}
    sections: dict[str, Mapping[str, Any]] = {
        "the fingerprint of data.": study_config["fingerprints"],
        "model.": {key: study_config["model"][key] for key in MODEL_KEYS},
        "training.": study_config["training"],
        "stage1.": {key: value for key, value in study_config["stage1"].items() if key != "epochs"},
        "search.": {key: search[key] for key in ("strategy", "seeds", "sampler", "threshold_scale")},
        "search.space.": searched_dimensions(manifest),
        "": {"seed": settings["seed"], "min_group_size": study_config["min_group_size"]},
        "search.objective": {"": " to ".join(study_config["objective"] or ["worst_group", "maximize"])},
    }
    for method in manifest["searches"]:
        traits = method_traits(manifest, method).items()
        sections[f"the method {method}'s "] = {key: value for key, value in traits if key not in TRAITS_THAT_MAY_CHANGE}
    return {prefix + key: value for prefix, section in sections.items() for key, value in section.items()}


def late_changes(store: Store, earlier: Manifest, now: Manifest) -> list[str]:
    """Return the changes made after test scores existed. The report lists them, as they can bias its results."""
    if not any(trial["test"] for trial in store.trials("confirm")):
        return earlier["late_changes"]
    before = _changeable_settings(earlier)
    after = _changeable_settings(now)
    return earlier["late_changes"] + [
        f"{key} went from {before.get(key)} to {value}" for key, value in after.items() if value != before.get(key)
    ]


def _changeable_settings(manifest: Manifest) -> dict[str, Any]:
    settings = manifest["settings"]
    return {
        **{f"the trials of {method}": plan["trials"] for method, plan in manifest["searches"].items()},
        **{f"confirm.{key}": value for key, value in settings["confirm"].items()},
        "search.max_average_drop": settings["search"]["max_average_drop"],
        "search.constraints": settings["search"].get("constraints", {}),
        "max_hours": settings.get("max_hours"),
    }
