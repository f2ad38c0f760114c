"""A study's outcome on its parent run: the winners' scores, the comparisons, and the report itself."""

from collections.abc import Iterator, Mapping
from typing import Any

from jttm.analysis.report.formats import markdown_text
from jttm.analysis.report.wording import no_verdict, verdict_sentence
from jttm.analysis.significance.results import HEADLINE_METRICS
from jttm.study.tracking.mlflow_metrics import group_key

LONGEST_TAG = 5000


def outcome_values(report: Mapping[str, Any]) -> Iterator[tuple[str, float]]:
    for method, own in report["methods"].items():
        for metric in HEADLINE_METRICS:
            if own["validation"]:
                yield f"best/{method}/{metric}", own["validation"][metric]
            if method in report["scores"]:
                yield f"test/{method}/{metric}", report["scores"][method][metric]["mean"]
    for comparison in report["comparisons"]:
        ends = dict(zip(("low", "high"), comparison["interval"] or (), strict=False))
        values = ends | {key: comparison[key] for key in ("difference", "p_adjusted", "paired_t_p")}
        yield from ((f"{_name(comparison)}/{key}", value) for key, value in values.items() if value is not None)


def outcome_tags(report: Mapping[str, Any]) -> dict[str, str]:
    sentences = list(map(verdict_sentence, report["comparisons"])) or [no_verdict(report["untested"])]
    lines = [*sentences, *(f"Warning: {warning}" for warning in report["warnings"])]
    description = "\n".join(f"- {markdown_text(line)}" for line in lines)[:LONGEST_TAG]
    return {"mlflow.note.content": description} | {_name(own): own["verdict"] for own in report["comparisons"]}


def _name(comparison: Mapping[str, Any]) -> str:
    return f"compare/{comparison['a']} vs {comparison['b']}/{group_key(comparison['metric'])}"
