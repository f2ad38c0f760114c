"""Compare a study's settings with those that it was last run with."""

from collections.abc import Mapping
from typing import Any

from jttm.analysis.confirmed import why_untested
from jttm.analysis.selection import Selection
from jttm.trainables.errors import InputError
from jttm.trainables.spec import to_keys
from jttm.trainables.store.records import Manifest
from jttm.trainables.store.store import Store

FIXED_MODEL_KEYS = ("freeze", "max_length", "head", "trust_remote_code")
FIXED_SEARCH_KEYS = ("strategy", "seeds", "sampler", "threshold_scale", "objective", "direction")
TRAITS_THAT_MAY_CHANGE = ("source", "description")


def require_same_study(store: Store, earlier: Manifest, now: Manifest) -> None:
    """Raise InputError if a setting changed that finished runs or suggested trials depend on. Extending is allowed."""
    before = _fixed_settings(earlier)
    after = _fixed_settings(now)
    removed = [method for method in earlier.searches if method not in now.searches]
    changes = {f"method {method} was listed, and is now absent" for method in removed}
    changes |= {
        f"{key} was {value}, and is now {after.get(key, 'absent')}"
        for key, value in before.items()
        if after.get(key) != value and (key in after or not removed)
    }
    changes |= {
        f"search.space.{name} was not searched"
        for method, plan in earlier.searches.items()
        for name in now.searches.get(method, plan)["space"]
        if name not in plan["space"]
    }
    if changes:
        raise InputError(
            f"{store} holds another study: {'; '.join(sorted(changes))}. Restore the settings, or choose a new folder"
        )


def _fixed_settings(manifest: Manifest) -> dict[str, Any]:
    """Return the settings that cannot change, by the names that messages use."""
    spec = manifest.spec
    sections: dict[str, Mapping[str, Any]] = {
        "the fingerprint of data.": manifest.fingerprints,
        "model.": {"revision": spec.model.commit} | {key: getattr(spec.model, key) for key in FIXED_MODEL_KEYS},
        "training.": vars(spec.training),
        "stage1.": {key: value for key, value in vars(spec.stage1).items() if key != "epochs"},
        "search.": {key: getattr(spec.search, key) for key in FIXED_SEARCH_KEYS},
        "search.space.": manifest.searched_dimensions(),
        "discovery.": {"ignore": spec.discovery.ignore} if spec.discovery.finds_groups else {},
        "": {
            "seed": spec.seed,
            "data.find_families": spec.data.find_families,
            "min_group_size": spec.min_group_size,
            "count_missing_groups": spec.count_missing_groups,
        },
    }
    for method, traits in manifest.methods.items():
        fixed = {key: value for key, value in traits.items() if key not in TRAITS_THAT_MAY_CHANGE}
        sections[f"the method {method}'s "] = fixed
    return {prefix + key: value for prefix, section in sections.items() for key, value in section.items()}


def late_changes(store: Store, earlier: Manifest, now: Manifest) -> list[str]:
    """Return one entry for each time that the study changed after test scores existed. The verdicts count them."""
    if not any(trial["test"] for trial in store.trials("confirm")):
        return earlier.late_changes
    before = _changeable_settings(earlier)
    after = _changeable_settings(now)
    if why_untested(earlier, Selection.read(store)):  # More time only lets it reach the verdict that was planned.
        del after["max_hours"]
    changes = [
        f"{key} went from {before.get(key)} to {value}" for key, value in after.items() if value != before.get(key)
    ]
    return [*earlier.late_changes, "; ".join(changes)] if changes else earlier.late_changes


def _changeable_settings(manifest: Manifest) -> dict[str, Any]:
    spec = manifest.spec
    return {
        **{f"the trials of {method}": plan["trials"] for method, plan in manifest.searches.items()},
        **{f"confirm.{key}": value for key, value in vars(spec.confirm).items()},
        "search.max_average_drop": spec.search.max_average_drop,
        "search.constraints": to_keys(spec.search.constraints),
        "max_hours": spec.max_hours,
    }
