"""`--dashboard`: show a study's Tune trials in Ray's dashboard."""

from importlib.util import find_spec
from pathlib import Path
from typing import Any

from jttm.study.driver.environment import PRIVATE_HOME
from jttm.trainables.errors import InputError

# Modules of `ray[default]` that jttm's other dependencies do not bring.
DASHBOARD_MODULES = ("aiohttp_cors", "grpc", "opencensus", "prometheus_client")


def require_dashboard_packages() -> None:
    if not all(map(find_spec, DASHBOARD_MODULES)):
        raise InputError("Ray's dashboard is not installed; run `pip install 'ray[default]'`, or leave out --dashboard")


def describe_dashboard(url: str | None, scratch: Path, is_cluster: bool) -> str:
    """Return the line that tells the user where the dashboard is. `url` is the one that `ray.init` returned."""
    if not url:
        return "this Ray has no dashboard" + ("; start the cluster's head with ray[default]" if is_cluster else "")
    token = scratch / PRIVATE_HOME / ".ray" / "auth_token"
    login = f" (it asks for the token in {token})" if token.is_file() and not is_cluster else ""
    return f"http://{url}/#/actors{login}"


def named_after_its_trial(function: Any) -> Any:
    """Return a Trainable class whose actor the dashboard lists under the Tune trial's name."""
    from ray.tune.trainable import wrap_function

    class Trial(wrap_function(function)):  # type: ignore[misc]
        def __repr__(self) -> str:
            return str(self.trial_name) if hasattr(self, "_trial_info") else "jttm trial"

    return Trial
