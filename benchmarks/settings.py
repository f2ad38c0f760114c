"""The settings that the documented figures were measured with. They are written out, so no default changes them."""

from typing import Any

from benchmarks.data import BERT_TINY

DRAWN_SPLITS = {"validation": 0.15, "test": 0.15, "min_group_rows": 0}  # `data.split`, for a single file


def as_measured(study: dict[str, Any]) -> dict[str, Any]:
    """Return a study's keys, with the measured settings in place of those that it leaves out."""
    is_race = study.get("search", {}).get("strategy") == "race"
    sections: dict[str, dict[str, Any]] = {
        "data": {"text": ["text"], "label": "label", "find_families": False, "keep_shared_rows": True},
        "model": {"name": BERT_TINY, "max_length": 128},
        "training": {"epochs": 2, "evaluations_per_epoch": 4 if is_race else 1},
        "search": {
            "objective": "worst_group",
            "strategy": "single",
            "trials": 12,
            "threshold_scale": "error_share" if is_race else "quantile",
        },
    }
    merged = {name: keys | study.get(name, {}) for name, keys in sections.items()}
    general = {"groups": {}, "min_group_size": 1, "count_missing_groups": True, "methods": ["erm", "jtt", "jtt-m"]}
    return general | study | merged
