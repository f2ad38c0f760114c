"""Ready tables in the MLflow UI, which by itself opens on pages for generative models and shows no metric."""

import json
from collections.abc import Iterable

VIEWS = {"search": "validation", "confirm": "test"}  # by phase, the split that it is sorted on


def view_tags(params: Iterable[str]) -> dict[str, str]:
    """The experiment's tags in which the UI keeps shared views."""
    columns = [f"params.`{name}`" for name in params]
    tags = {}
    for phase, split in VIEWS.items():
        scores = [f"metrics.`{own}/{metric}`" for own in {"validation", split} for metric in ("worst_group", "average")]
        view = {
            "searchFilter": f"tags.phase = '{phase}'",
            "orderByKey": f"metrics.`{split}/worst_group`",
            "orderByAsc": False,
            "selectedColumns": sorted(scores) + columns,
        }
        tags[f"mlflow.sharedViewState.{phase}"] = json.dumps(view)
    return tags


def view_address(server: str, experiment: str, phase: str) -> str:
    return f"{server}/#/experiments/{experiment}/runs?workflowType=machine_learning&viewStateShareKey={phase}"
