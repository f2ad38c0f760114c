"""What a Tune trial does on its worker: run a job, or only import what jobs need."""

from collections.abc import Mapping
from importlib import import_module
from typing import Any

from ray import tune

from jttm.study.driver.environment import restore_home
from jttm.study.driver.processes import imports_without_gc

IMPORTED_BY_OPTIMISERS = ["torch._dynamo"]
IMPORTED_BY_NETWORKS = ["jttm.trainables.models.saving"]


def run_trial(address: str, cache_name: str | None, config: Mapping[str, Any]) -> None:
    restore_home()
    with imports_without_gc():
        from jttm.trainables.tune_adapter import run_job  # The driver itself needs no torch.

        if "run" not in config:
            for module in IMPORTED_BY_OPTIMISERS + (IMPORTED_BY_NETWORKS if config["needs_transformers"] else []):
                import_module(module)
    if "run" in config:
        run_job(address, cache_name, config)
    else:
        tune.report({"event": ("ready", None, 0.0, 0.0)})
