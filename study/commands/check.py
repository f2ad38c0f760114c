"""`jttm check`: the JSON of docs/reference.md."""

from typing import Any

from jttm.analysis.significance.inference import wilson_interval
from jttm.study.config.schema import Settings
from jttm.study.data.findings import associations, conflicts, shared_rows
from jttm.study.prepare.validation import prepare


def check_study(settings: Settings, estimate: bool) -> dict[str, Any]:
    prepared = prepare(settings)
    manifest, corpus = prepared.manifest, prepared.corpus
    checked = {
        "labels": corpus.labels,
        "warnings": manifest["warnings"],
        "splits": {
            name: {
                **part.summary,
                "margins": {group: _margin(size) for group, size in part.summary["groups"].items()},
                "cut": prepared.shares_cut[name],
                "conflicts": conflicts(part.rows)["rows"],
            }
            for name, part in corpus.splits.items()
        },
        "min_group_size": corpus.min_group_size,
        "attributes": associations(corpus),
        "shared": shared_rows(corpus),
        "model": {key: manifest["recipe"]["model"][key] for key in ("name", "revision", "max_length")},
        "trials": {method: plan["trials"] for method, plan in manifest["searches"].items()},
        "estimate": None,
    }
    if estimate:
        from jttm.study.commands.estimate.study_cost import estimate_study

        checked["estimate"] = estimate_study(prepared)
    return checked


def _margin(rows: int) -> float | None:
    """Half of the 95% interval of an accuracy near one half, where it is widest."""
    return wilson_interval(0.5, rows)[1] - 0.5 if rows else None
