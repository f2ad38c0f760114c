"""The README.md of an exported model."""

import json
from collections.abc import Mapping
from typing import Any

from jttm.analysis.report.formats import Table, as_markdown, markdown_text
from jttm.analysis.report.provenance import model_name
from jttm.analysis.report.wording import MISSING, params_text, percent
from jttm.trainables.methods.traits import method_traits
from jttm.trainables.metrics.scores import accuracy, best_epoch
from jttm.trainables.store.records import Manifest, Run, Scores, Trial

FITTED_ON_VALIDATION = (
    "Its last layer is fitted on all validation rows; their scores come from layers that were fitted on other folds. "
)


def model_card(manifest: Manifest, trial: Trial, run: Run) -> str:
    model, data, epoch = manifest["recipe"]["model"], manifest["settings"]["data"], best_epoch(run["evaluations"])
    scores = {"validation": epoch["validation"]} | ({"test": run["test"]} if run["test"] else {})
    front_matter = ["library_name: transformers", "pipeline_tag: text-classification", "tags: [jttm]"]
    if not model["is_folder"]:
        front_matter.append(f"base_model: {json.dumps(model['name'])}")
    params = f" with {params_text(trial['params'])}" if trial["params"] else ""
    summary = (
        f"{model_name(manifest)} (revision {model['revision']}), trained by {trial['method']}{params}; "
        f"seed {run['seed']}, epoch {epoch['epoch']}. It reads {' and '.join(data['text'])}, cut to "
        f"{model['max_length']} tokens. Its labels are {', '.join(manifest['recipe']['labels'])}."
    )
    fingerprints = ", ".join(f"{name} {split['fingerprint']}" for name, split in manifest["splits"].items())
    sections = [
        "\n".join(["---", *front_matter, "---"]),
        f"# {markdown_text(manifest['name'])}",
        f"Model: {markdown_text(summary)}",
        "## Use",
        *_usage(len(data["text"]), model, data["clean"]),
        "## Scores",
        as_markdown(_scores_table(scores)).rstrip(),
        "This run was chosen on validation, so its validation scores read high. "
        + (FITTED_ON_VALIDATION if method_traits(manifest, trial["method"])["validation_folds"] else "")
        + ("The test rows had no part in the choice." if run["test"] else "It has not met a test split.")
        + f" Guessing scores {percent(1 / len(manifest['recipe']['labels']))}% on every group.",
        f"Trained with jttm {manifest['versions']['jttm']}. Data fingerprints: {fingerprints}.",
    ]
    return "\n\n".join(sections) + "\n"


def _usage(text_columns: int, model: Mapping[str, Any], clean: str | None) -> list[str]:
    example = '{"text": "the first text", "text_pair": "the second text"}' if text_columns == 2 else '"a text"'
    trust = ", trust_remote_code=True" if model["head"] == "relu" or model.get("trust_remote_code") else ""
    code = [
        "```python",
        "from transformers import pipeline",
        "",
        f'classify = pipeline("text-classification", model="path/to/this/folder", truncation=True{trust})',
        f"print(classify({example}))",
        "```",
    ]
    notes = ["`truncation=True` cuts long texts as they were cut in training."]
    if model.get("trust_remote_code"):
        notes.append("The base model brings its own code, which `trust_remote_code=True` runs.")
    if model["head"] == "relu":
        notes.append(
            "No stock class holds the ReLU head of Chen, Kruengkrai and Yamagishi, so this folder carries "
            "`modeling_relu_head.py`, and transformers needs `trust_remote_code=True` to run it."
        )
    if clean:
        notes.append("Training texts had tokens such as `-LRB-` turned into punctuation; `jttm predict` does the same.")
    return ["\n".join(code), " ".join(notes)]


def _scores_table(scores: dict[str, Scores]) -> Table:
    def cell(own: Scores, group: str) -> str:
        count = own["groups"].get(group)
        note = ", too small to count" if group in own.get("too_small", ()) else ""
        return f"{percent(accuracy(count))} ({count['correct']:,} of {count['total']:,}{note})" if count else MISSING

    groups = dict.fromkeys(name for own in scores.values() for name in own["groups"])
    rows = [[group, *(cell(own, group) for own in scores.values())] for group in groups]
    rows.append(["worst group", *(percent(own["worst_group"]) for own in scores.values())])
    rows.append(["average", *(percent(own["average"]) for own in scores.values())])
    return Table("Accuracy (%) of these weights:", ["group", *scores], rows)
