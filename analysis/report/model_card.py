"""Write the README.md of an exported model."""

import json
from collections.abc import Mapping
from typing import Any

from jttm.analysis.report.answer import changes_table, outcome_sentences
from jttm.analysis.report.formats import Table, as_markdown, markdown_text
from jttm.analysis.report.provenance import model_name
from jttm.analysis.report.wording import MISSING, count_text, method_description, params_text, percent
from jttm.trainables.methods.traits import method_traits
from jttm.trainables.metrics.scores import accuracy, best_epoch
from jttm.trainables.store.records import Manifest, Run, Scores, Trial


def model_card(manifest: Manifest, trial: Trial, run: Run, figures: Mapping[str, Any] | None, share: float) -> str:
    """Return the model card of one run of `trial`, as Markdown. `figures` compares its method with ERM."""
    model = manifest["recipe"]["model"]
    data = manifest["settings"]["data"]
    epoch = best_epoch(run["evaluations"])
    scores_by_split = {"validation": epoch["validation"]}
    if run["test"]:
        scores_by_split["test"] = run["test"]

    front_matter = ["library_name: transformers", "pipeline_tag: text-classification", "tags: [jttm]"]
    if not model["is_folder"]:
        front_matter.append(f"base_model: {json.dumps(model['name'])}")
    params = f" ({params_text(trial['params'])})" if trial["params"] else ""
    summary = (
        f"{model_name(manifest)} (revision {model['revision']}), fine-tuned with {trial['method']}{params}; "
        f"seed {run['seed']}, epoch {epoch['epoch']}. Its input is {' and '.join(data['text'])}, truncated to "
        f"{count_text(model['max_length'], 'token')}. Its labels are {', '.join(manifest['recipe']['labels'])}."
    )
    method = f"{trial['method']}: {method_description(method_traits(manifest, trial['method']))}"
    if share != 1:
        method += (
            f" To limit the loss in average accuracy, the last layer is {share:.0%} the refitted one and "
            f"{1 - share:.0%} the one before the refit."
        )
    fingerprints = ", ".join(f"{name} {split['fingerprint']}" for name, split in manifest["splits"].items())
    sections = [
        "\n".join(["---", *front_matter, "---"]),
        f"# {markdown_text(manifest['name'])}",
        f"Model: {markdown_text(summary)}",
        f"Method {markdown_text(method)}",
        "## Use",
        *_usage(len(data["text"]), model, data["clean"]),
        "## Scores",
        as_markdown(_scores_table(scores_by_split)).rstrip(),
        _scores_note(manifest, trial, run),
        *_comparison_with_erm(figures),
        f"Trained with jttm {manifest['versions']['jttm']}. Data fingerprints: {fingerprints}.",
    ]
    return "\n\n".join(sections) + "\n"


def _comparison_with_erm(figures: Mapping[str, Any] | None) -> list[str]:
    table = changes_table(figures)
    if figures is None or not table.rows:
        return []
    sentences = [f"These figures are means over the runs of {figures['method']}.", *outcome_sentences(figures)]
    return ["## Against ordinary training (erm)", markdown_text(" ".join(sentences)), as_markdown(table).rstrip()]


def _usage(text_columns: int, model: Mapping[str, Any], clean: str | None) -> list[str]:
    """Return two paragraphs: code that loads the model, and notes on that code."""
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
    notes = ["`truncation=True` truncates long texts as in training."]
    if model.get("trust_remote_code"):
        notes.append("The base model has custom code, which `trust_remote_code=True` runs.")
    if model["head"] == "relu":
        notes.append(
            "transformers has no class with the ReLU head of Chen, Kruengkrai and Yamagishi, so this folder includes "
            "`modeling_relu_head.py`. Loading it needs `trust_remote_code=True`."
        )
    if clean:
        notes.append(
            "Tokens such as `-LRB-` were replaced with punctuation in the training texts. `jttm predict` does the same."
        )
    return ["\n".join(code), " ".join(notes)]


def _scores_table(by_split: dict[str, Scores]) -> Table:
    def cell(scores: Scores, group: str) -> str:
        count = scores["groups"].get(group)
        note = ", too small to count" if group in scores.get("too_small", ()) else ""
        return f"{percent(accuracy(count))} ({count['correct']:,} of {count['total']:,}{note})" if count else MISSING

    groups = dict.fromkeys(name for scores in by_split.values() for name in scores["groups"])
    rows = [[group, *(cell(scores, group) for scores in by_split.values())] for group in groups]
    rows.append(["worst group", *(percent(scores["worst_group"]) for scores in by_split.values())])
    rows.append(["average", *(percent(scores["average"]) for scores in by_split.values())])
    return Table("Accuracy (%) of this model:", ["group", *by_split], rows)


def _scores_note(manifest: Manifest, trial: Trial, run: Run) -> str:
    sentences = ["This model was selected on the validation split, so its validation scores are optimistic."]
    if method_traits(manifest, trial["method"])["validation_folds"]:
        sentences.append(
            "Its last layer is fitted on all validation rows, so each of those rows was scored by a separate last "
            "layer that was fitted on the other folds."
        )
    if run["test"]:
        sentences.append("The test split was not used to select it.")
    else:
        sentences.append("It has not been evaluated on a test split.")
    sentences.append(f"Random guessing scores {percent(1 / len(manifest['recipe']['labels']))}% in every group.")
    return " ".join(sentences)
