"""Convert a study's report into the metrics and tags of its parent run in MLflow."""

from collections.abc import Iterator, Mapping
from typing import Any

from jttm.analysis.report.formats import markdown_text
from jttm.analysis.report.wording import no_verdict, verdict_sentences
from jttm.analysis.significance.results import HEADLINE_METRICS
from jttm.study.tracking.mlflow_metrics import group_key

MAX_TAG_LENGTH = 5000


def outcome_values(report: Mapping[str, Any]) -> Iterator[tuple[str, float]]:
    """Yield the name and value of each method's scores and of each comparison's figures."""
    for method, result in report["methods"].items():
        for metric in HEADLINE_METRICS:
            if result["validation"]:
                yield f"best/{method}/{metric}", result["validation"][metric]
            if method in report["scores"]:
                yield f"test/{method}/{metric}", report["scores"][method][metric]["mean"]
    for comparison in report["comparisons"]:
        ends = dict(zip(("low", "high"), comparison["interval"] or (), strict=False))
        values = ends | {key: comparison[key] for key in ("difference", "p_adjusted", "paired_t_p")}
        yield from ((f"{_key_of(comparison)}/{key}", value) for key, value in values.items() if value is not None)


def outcome_tags(report: Mapping[str, Any]) -> dict[str, str]:
    """Return the run's description, with the recommendation, verdicts and warnings, and a tag for each verdict."""
    sentences = verdict_sentences(report) or [no_verdict(report["untested"])]
    answer = [report["recommendation"]["summary"]] if report["recommendation"] else []
    lines = [*answer, *sentences, *(f"Warning: {warning}" for warning in report["warnings"])]
    description = "\n".join(f"- {markdown_text(line)}" for line in lines)[:MAX_TAG_LENGTH]
    verdicts = {_key_of(comparison): comparison["verdict"] for comparison in report["comparisons"]}
    return {"mlflow.note.content": description} | verdicts


def _key_of(comparison: Mapping[str, Any]) -> str:
    return f"compare/{comparison['a']} vs {comparison['b']}/{group_key(comparison['metric'])}"
