"""Define views of a study's runs for the MLflow UI, whose default page is for generative models and has no metrics."""

import json
from collections.abc import Iterable

METRICS = ("worst_group", "average")
VIEWS = {"search": "validation", "confirm": "test"}  # for each phase, the split that its runs are sorted by


def view_tags(params: Iterable[str]) -> dict[str, str]:
    """Return the experiment tags in which the UI stores shared views. `params` are shown as columns."""
    columns = [f"params.`{name}`" for name in params]
    tags = {}
    for phase, split in VIEWS.items():
        scores = [f"metrics.`{shown}/{metric}`" for shown in {"validation", split} for metric in METRICS]
        view = {
            "searchFilter": f"tags.phase = '{phase}'",
            "orderByKey": f"metrics.`{split}/worst_group`",
            "orderByAsc": False,
            "selectedColumns": sorted(scores) + columns,
        }
        tags[f"mlflow.sharedViewState.{phase}"] = json.dumps(view)
    return tags


def view_address(server: str, experiment: str, phase: str) -> str:
    """Return the URL that opens the view of one phase."""
    return f"{server}/#/experiments/{experiment}/runs?workflowType=machine_learning&viewStateShareKey={phase}"
