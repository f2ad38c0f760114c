"""Build the parameters and tags of a study's runs in MLflow. docs/tracking.md lists them."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

from jttm.study.tracking.mlflow_metrics import group_key
from jttm.study.tracking.mlflow_report import MAX_TAG_LENGTH
from jttm.trainables.methods.traits import searched_dimensions
from jttm.trainables.spec import StudyConfig
from jttm.trainables.store.records import Manifest, Trial, search_strategy, trial_name

STUDY_RUN = "study"  # the parent run's value of the tag jttm.run


def study_tags(manifest: Manifest, study_config: StudyConfig) -> dict[str, str]:
    """Return the parent run's tags. They hold what extending a study can change, as MLflow's parameters cannot."""
    groups = {name for split in manifest["splits"].values() for name in split["groups"]}
    return _provenance(manifest, study_config) | {
        "jttm.run": STUDY_RUN,
        "phase": "study",
        "methods": ", ".join(manifest["searches"]),
        "trials": json.dumps({method: plan["trials"] for method, plan in manifest["searches"].items()}),
        **{f"group/{group_key(name)}": name[:MAX_TAG_LENGTH] for name in groups if group_key(name) != name},
    }


def study_params(manifest: Manifest, study_config: StudyConfig) -> dict[str, Any]:
    search = manifest["settings"]["search"]
    params = _shared_params(study_config, manifest["seeds"]) | _prefixed("training", asdict(study_config.training))
    params |= {f"search.{key}": search[key] for key in ("sampler", "threshold_scale")}
    params["search.strategy"] = search_strategy(manifest)
    params |= {f"search.space.{name}": json.dumps(space) for name, space in searched_dimensions(manifest).items()}
    return params


def trial_tags(manifest: Manifest, study_config: StudyConfig, trial: Trial) -> dict[str, str]:
    return _provenance(manifest, study_config) | {
        "jttm.run": trial_name(trial),
        "phase": trial["phase"],
        "method": trial["method"],
        "trial": str(trial["number"]),
        "winner": "false",
    }


def trial_params(study_config: StudyConfig, trial: Trial) -> dict[str, Any]:
    training = _prefixed("training", asdict(study_config.training.updated(trial["params"])))
    params = {"method": trial["method"], **trial["params"]} | _shared_params(study_config, trial["seeds"]) | training
    if "mahalanobis_threshold" in params:
        params["threshold_scale"] = study_config.threshold_scale
    return params


def _shared_params(study_config: StudyConfig, seeds: Sequence[int]) -> dict[str, Any]:
    stage1 = {name: value for name, value in asdict(study_config.stage1).items() if name != "epochs"}
    return {
        "seeds": ", ".join(map(str, seeds)),
        "model.max_length": study_config.model.max_length,
        "model.head": study_config.model.head,
        **({"min_group_size": study_config.min_group_size} if study_config.min_group_size > 1 else {}),
    } | _prefixed("stage1", stage1)


def _provenance(manifest: Manifest, study_config: StudyConfig) -> dict[str, str]:
    return (
        {
            "jttm.study": manifest["id"],
            "model.name": study_config.model.name,
            "model.revision": study_config.model.revision,
        }
        | _prefixed("fingerprint", study_config.fingerprints)
        | _prefixed("version", manifest["versions"])
    )


def _prefixed(prefix: str, values: Mapping[str, Any]) -> dict[str, Any]:
    return {f"{prefix}.{name}": value for name, value in values.items()}
