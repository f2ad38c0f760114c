"""The study file that trains a finished study's winner, with its groups and settings, on another table."""

from dataclasses import replace
from typing import Any

from jttm.analysis.results import Report
from jttm.study.config.defaults import STAGE1_FIXED
from jttm.study.config.yaml_writing import format_setting
from jttm.trainables.spec import to_keys
from jttm.trainables.store.store import NEXT_STUDY_FILE, Store

OPENING = f"""\
# The groups and the winning settings of a finished study. To train them on another table, without a search:
#   jttm run FOLDER/{NEXT_STUDY_FILE} --set data.train=TABLE --out NEW_FOLDER
"""


def write_next_study(store: Store, report: Report) -> None:
    if report["state"] != "finished" or not report["recommendation"]:
        return
    manifest = store.manifest()
    spec = manifest.spec
    winner = report["recommendation"]["method"]
    names = [name for name in manifest.methods if name in ("erm", winner)]
    decimal = spec.data.decimal if spec.data.decimal in (".", ",") else None
    # Corrections name the rows of one table, and a check that was turned off for that table applies to the next.
    data = replace(spec.data, corrections=None, verbatim=False, find_families=True, keep_shared_rows=False)
    keys = to_keys(
        replace(
            spec,
            data=replace(data, decimal=decimal),
            groups=spec.attributes,
            model=replace(spec.model, revision=spec.model.hub_revision),
            methods=[manifest.methods[name]["source"] for name in names],
            search=replace(spec.search, trials=1, space=dict(report["methods"][winner]["params"] or {})),
            confirm=replace(spec.confirm, comparisons=None),
        )
    )
    del keys["name"], keys["discovery"], keys["model"]["commit"]
    keys["stage1"] = {name: value for name, value in keys["stage1"].items() if name not in (*STAGE1_FIXED, "epochs")}
    lines = [OPENING]
    for key, value in keys.items():
        if key == "groups" and not value:  # Left out, they would be looked for.
            lines.append(format_setting(key, {}))
        elif isinstance(value, dict) and (section := _without_unset(value)):
            lines += [format_setting(key, None), *(format_setting(*item, depth=1) for item in section.items())]
        elif not isinstance(value, dict) and value not in (None, []):
            lines.append(format_setting(key, value))
    (store.root / NEXT_STUDY_FILE).write(("\n".join(lines) + "\n").encode())


def _without_unset(section: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in section.items() if value not in (None, {})}
