"""Find out whether files can be sent to an MLflow server's artifact store, which the client may write to directly."""

from contextlib import suppress
from importlib.util import find_spec
from urllib.parse import urlsplit

# For each kind of store, the module that MLflow imports, and how to install it.
PACKAGES = {
    "s3": ("boto3", "install jttm's `aws` extra"),
    "gs": ("google.cloud.storage", "install google-cloud-storage"),
    "wasbs": ("azure.storage.blob", "install azure-storage-blob"),
}


def missing_package(location: str) -> str | None:
    """Return what to install before files can be sent to this artifact location, or None."""
    scheme = urlsplit(location).scheme
    if scheme not in PACKAGES:
        return None
    module, advice = PACKAGES[scheme]
    with suppress(ModuleNotFoundError):
        if find_spec(module):
            return None
    return f"MLflow keeps files on {scheme}://, which needs {module}; {advice}"


def artifact_warnings(uri: str | None, experiment_name: str) -> list[str]:
    """Ask the server where the study's files would go. The logger reports a server that does not answer."""
    with suppress(Exception):
        if uri:
            from mlflow import MlflowClient

            client = MlflowClient(uri)
            experiment = client.get_experiment_by_name(experiment_name) or client.get_experiment("0")
            if missing := missing_package(experiment.artifact_location):
                return [f"{missing}. Until then it gets the scores but not the report"]
    return []
