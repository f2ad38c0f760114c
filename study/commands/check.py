"""`jttm check`: validate a study and describe its data, without running it."""

from typing import Any

from jttm.analysis.significance.inference import wilson_interval
from jttm.analysis.significance.primary import detectable_gain
from jttm.study.config.schema import Settings
from jttm.study.data.findings import associations, conflicts, shared_rows
from jttm.study.prepare.validation import prepare
from jttm.trainables.store.records import Manifest


def check_study(settings: Settings, estimate: bool) -> dict[str, Any]:
    """Return what `jttm check --json` prints. docs/reference.md lists the keys."""
    prepared = prepare(settings)
    manifest = prepared.manifest
    corpus = prepared.corpus
    checked = {
        "labels": corpus.labels,
        "warnings": manifest["warnings"],
        "splits": {
            name: {
                **split.summary,
                "margins": {group: _margin_of_error(size) for group, size in split.summary["groups"].items()},
                "cut": prepared.shares_cut[name],
                "conflicts": conflicts(split.rows)["rows"],
            }
            for name, split in corpus.splits.items()
        },
        "min_group_size": corpus.min_group_size,
        "attributes": associations(corpus),
        "shortcuts": manifest["shortcuts"],
        "shared": shared_rows(corpus),
        "model": {key: manifest["recipe"]["model"][key] for key in ("name", "revision", "max_length")},
        "trials": {method: plan["trials"] for method, plan in manifest["searches"].items()},
        "detectable": _detectable(manifest, corpus.min_group_size),
        "estimate": None,
    }
    if estimate:
        from jttm.study.commands.estimate.study_cost import estimate_study

        checked["estimate"] = estimate_study(prepared)
    return checked


def _detectable(manifest: Manifest, min_group_size: int) -> dict[str, Any] | None:
    """Return the gain that can be confirmed in the smallest and the largest test group, if any gain can be."""
    seeds = len(manifest["confirm_seeds"])
    candidates = len(manifest["searches"]) - 1
    if "test" not in manifest["splits"] or seeds < 2 or not candidates or "erm" not in manifest["searches"]:
        return None
    sizes = [size for size in manifest["splits"]["test"]["groups"].values() if size >= min_group_size]
    groups = {"smallest_group": min(sizes), "largest_group": max(sizes)}
    return {name: {"rows": rows, "gain": detectable_gain(rows, seeds, candidates)} for name, rows in groups.items()}


def _margin_of_error(rows: int) -> float | None:
    """Return half the width of the 95% interval at 50% accuracy, where it is widest, or None without rows."""
    if not rows:
        return None
    _, upper = wilson_interval(0.5, rows)
    return upper - 0.5
