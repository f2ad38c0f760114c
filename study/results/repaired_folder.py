"""Write a repaired model, with its jttm.json and its card."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

from jttm.analysis.calibration import Calibration
from jttm.analysis.repair import Repaired
from jttm.analysis.report.repaired import repair_card
from jttm.study.data.corpus import fingerprint
from jttm.study.data.rule_offsets import ValueOffsets
from jttm.study.results.export import Save, write_model_folder
from jttm.study.results.export_description import EXPORT_FORMAT, NEWEST_FORMAT, table_keys
from jttm.study.results.model_table import ModelTable
from jttm.study.results.table_models import LinearModel, ProbabilityColumns, TextModel
from jttm.trainables.methods.last_layer import LastLayer
from jttm.trainables.spec import Attribute, to_keys


@dataclass(frozen=True)
class NewHead:
    """What a model decides with after a repair."""

    layer: LastLayer
    rule_attributes: Mapping[str, Attribute]
    rule_offsets: Sequence[ValueOffsets]
    calibration: Calibration | None


def write_repaired(target: Path, model: LinearModel, read: ModelTable, head: NewHead, result: Repaired) -> None:
    description: dict[str, Any] = {
        "format": NEWEST_FORMAT if head.rule_offsets or isinstance(model, ProbabilityColumns) else EXPORT_FORMAT,
        "text": read.text,
        "clean": None,
        "table": table_keys(read.spec),
        "max_length": read.spec.model.max_length,
        "trust_remote_code": False,
        "calibration": head.calibration,
        "repair": {key: value for key, value in result.items() if key != "warnings"},
    }
    if head.rule_offsets:
        description["rules"] = {"groups": to_keys(dict(head.rule_attributes)), "offsets": head.rule_offsets}
    location = model.source.location
    facts: dict[str, object] = {
        "prefix": model.source.prefix,
        "hub_name": location if isinstance(location, str) else None,
        "has_one_output": model.kind == "score",
        "rows": len(read.table.split),
        "version": version("jttm"),
        "fingerprint": fingerprint(read.table.rows, read.table.grouping),
    }
    save: Save = Path.mkdir
    if isinstance(model, ProbabilityColumns):
        weights = {"weight": head.layer.weight.tolist(), "bias": head.layer.bias.tolist()}
        description["columns"] = {"prefix": model.source.prefix, "labels": model.column_labels} | weights
    elif isinstance(model, TextModel):
        classifier = model.classifier
        description |= {
            "text": model.inputs,
            "clean": model.clean,
            "max_length": classifier.max_length,
            "trust_remote_code": classifier.has_own_code,
        }
        facts["needs_trust"] = classifier.has_own_code or classifier.has_relu_head
        save = partial(classifier.save, layer=head.layer if result["repair"] else None)
    facts |= {key: description[key] for key in ("text", "max_length")}
    write_model_folder(target, [save], description, repair_card(result, facts, model.labels, head.calibration))
