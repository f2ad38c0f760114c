"""Build the parameters and tags of a study's runs in MLflow. docs/tracking.md lists them."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from jttm.analysis.report.formats import markdown_text
from jttm.analysis.report.outlier_filter import filter_sentences
from jttm.analysis.report.wording import no_verdict, verdict_sentences
from jttm.analysis.results import Report
from jttm.study.tracking.mlflow_metrics import comparison_key, group_key
from jttm.trainables.spec import StudySpec, to_keys
from jttm.trainables.store.files import digest
from jttm.trainables.store.records import Manifest, Trial, trial_name

STUDY_RUN = "study"  # The parent run has this in the tag jttm.run.
MAX_TAG_LENGTH = 5000
DESCRIPTION_TAG = "mlflow.note.content"
OUTCOME_TAG_PREFIXES = (DESCRIPTION_TAG, "compare/", "recommendation/")
BASIS_TAG = "jttm.basis"


def outcome_basis(manifest: Manifest) -> str:
    """Return a digest of the settings that can change a study's best trials or verdicts when it is run again."""
    spec = manifest.spec
    settings = [manifest.searches, to_keys(spec.search), to_keys(spec.confirm), spec.max_hours]
    return digest([*settings, manifest.fingerprints])


def study_tags(manifest: Manifest) -> dict[str, str]:
    """Return the parent run's tags. They hold what extending a study can change, as MLflow's parameters cannot."""
    groups = {name for split in manifest.splits.values() for name in split["groups"]}
    return _provenance(manifest) | {
        "jttm.run": STUDY_RUN,
        "phase": "study",
        "methods": ", ".join(manifest.searches),
        "trials": json.dumps({method: plan["trials"] for method, plan in manifest.searches.items()}),
        **{f"group/{group_key(name)}": name[:MAX_TAG_LENGTH] for name in groups if group_key(name) != name},
    }


def study_params(manifest: Manifest) -> dict[str, Any]:
    spec = manifest.spec
    search = {key: getattr(spec.search, key) for key in ("sampler", "threshold_scale", "strategy")}
    search |= {f"space.{name}": json.dumps(dimension) for name, dimension in manifest.searched_dimensions().items()}
    return _shared_params(spec, spec.seeds) | _prefixed("training", vars(spec.training)) | _prefixed("search", search)


def outcome_tags(report: Report) -> dict[str, str]:
    """Return the run's description, with the recommendation, verdicts and warnings, and a tag for each verdict."""
    sentences = verdict_sentences(report) or [no_verdict(report["untested"])]
    answer = [report["recommendation"]["summary"]] if report["recommendation"] else []
    lines = [*answer, *filter_sentences(report), *sentences, *(f"Warning: {warning}" for warning in report["warnings"])]
    description = "\n".join(f"- {markdown_text(line)}" for line in lines)[:MAX_TAG_LENGTH]
    tags = {DESCRIPTION_TAG: description}
    if recommendation := report["recommendation"]:
        tags["recommendation/method"] = recommendation["method"]
        tags["recommendation/confirmed"] = str(recommendation["confirmed"]).lower()
    return tags | {comparison_key(comparison): comparison["verdict"] for comparison in report["comparisons"]}


def trial_tags(manifest: Manifest, trial: Trial) -> dict[str, str]:
    return _provenance(manifest) | {
        "jttm.run": trial_name(trial),
        "phase": trial["phase"],
        "method": trial["method"],
        "trial": str(trial["number"]),
        "winner": "false",
    }


def trial_params(spec: StudySpec, trial: Trial) -> dict[str, Any]:
    training = _prefixed("training", vars(spec.training.updated(trial["params"])))
    params = {"method": trial["method"], **trial["params"]} | _shared_params(spec, trial["seeds"]) | training
    if "mahalanobis_threshold" in params:
        params["threshold_scale"] = spec.search.threshold_scale
    return params


def _shared_params(spec: StudySpec, seeds: Sequence[int]) -> dict[str, Any]:
    stage1 = {name: value for name, value in vars(spec.stage1).items() if name != "epochs"}
    return {
        "seeds": ", ".join(map(str, seeds)),
        "model.max_length": spec.model.max_length,
        "model.head": spec.model.head,
        **({"min_group_size": spec.min_group_size} if spec.min_group_size > 1 else {}),
    } | _prefixed("stage1", stage1)


def _provenance(manifest: Manifest) -> dict[str, str]:
    model = manifest.spec.model
    tags = {"jttm.study": manifest.id, "model.name": model.name, "model.revision": model.commit}
    return tags | _prefixed("fingerprint", manifest.fingerprints) | _prefixed("version", manifest.versions)


def _prefixed(prefix: str, values: Mapping[str, Any]) -> dict[str, Any]:
    return {f"{prefix}.{name}": value for name, value in values.items()}
