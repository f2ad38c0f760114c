"""The parameters and tags of a study's runs in MLflow. docs/tracking.md lists them."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

from jttm.study.tracking.mlflow_metrics import group_key
from jttm.study.tracking.mlflow_report import LONGEST_TAG
from jttm.trainables.config.study_config import Recipe
from jttm.trainables.store.records import Manifest, Trial, trial_name

STUDY_RUN = "study"


def study_tags(manifest: Manifest, recipe: Recipe) -> dict[str, str]:
    """Parameters cannot change, so what a later start may change is in tags."""
    groups = {name for split in manifest["splits"].values() for name in split["groups"]}
    return _provenance(manifest, recipe) | {
        "jttm.run": STUDY_RUN,
        "phase": "study",
        "methods": ", ".join(manifest["searches"]),
        "trials": json.dumps({method: plan["trials"] for method, plan in manifest["searches"].items()}),
        **{f"group/{group_key(name)}": name[:LONGEST_TAG] for name in groups if group_key(name) != name},
    }


def study_params(manifest: Manifest, recipe: Recipe) -> dict[str, Any]:
    search = manifest["settings"]["search"]
    params = _shared_params(recipe, manifest["seeds"]) | _prefixed("training", asdict(recipe.training))
    params |= {f"search.{key}": search[key] for key in ("sampler", "threshold_scale")}
    for plan in manifest["searches"].values():
        params |= {f"search.space.{name}": json.dumps(dimension) for name, dimension in plan["space"].items()}
    return params


def trial_tags(manifest: Manifest, recipe: Recipe, trial: Trial) -> dict[str, str]:
    return _provenance(manifest, recipe) | {
        "jttm.run": trial_name(trial),
        "phase": trial["phase"],
        "method": trial["method"],
        "trial": str(trial["number"]),
        "winner": "false",
    }


def trial_params(recipe: Recipe, trial: Trial) -> dict[str, Any]:
    training = _prefixed("training", asdict(recipe.training.updated(trial["params"])))
    params = {"method": trial["method"], **trial["params"]} | _shared_params(recipe, trial["seeds"]) | training
    return params | ({"threshold_scale": recipe.threshold_scale} if "mahalanobis_threshold" in params else {})


def _shared_params(recipe: Recipe, seeds: Sequence[int]) -> dict[str, Any]:
    stage1 = {name: value for name, value in asdict(recipe.stage1).items() if name != "epochs"}
    return {
        "seeds": ", ".join(map(str, seeds)),
        "model.max_length": recipe.model.max_length,
        "model.head": recipe.model.head,
        **({"min_group_size": recipe.min_group_size} if recipe.min_group_size > 1 else {}),
    } | _prefixed("stage1", stage1)


def _provenance(manifest: Manifest, recipe: Recipe) -> dict[str, str]:
    return (
        {"jttm.study": manifest["id"], "model.name": recipe.model.name, "model.revision": recipe.model.revision}
        | _prefixed("fingerprint", recipe.fingerprints)
        | _prefixed("version", manifest["versions"])
    )


def _prefixed(prefix: str, values: Mapping[str, Any]) -> dict[str, Any]:
    return {f"{prefix}.{name}": value for name, value in values.items()}
