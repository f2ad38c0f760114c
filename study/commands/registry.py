"""Log an exported model to MLflow, and register it. The registered model needs published packages alone."""

import os
import re
import tempfile
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any
from unittest.mock import patch

from jttm.study.data.prediction_columns import CLASS_PREFIX, PREDICTION, PROBABILITY
from jttm.study.data.texts import FEVER_TOKENS
from jttm.study.offline import switch_off_mlflow_telemetry
from jttm.study.results.export_description import Registered, read_description
from jttm.study.tracking.mlflow_artifacts import missing_package
from jttm.study.tracking.mlflow_database import DATABASE, follow_move
from jttm.study.tracking.sqlite import sqlite_url
from jttm.trainables.errors import InputError, summarise_error
from jttm.trainables.store.files import read_json
from jttm.trainables.store.store import Store

if TYPE_CHECKING:
    from mlflow import MlflowClient

SERVED_MODEL = Path(__file__).with_name("served_model.py")
REQUIREMENTS = ("mlflow", "numpy", "pandas", "sentencepiece", "torch", "transformers")
MAX_NAME_LENGTH = 256
# The registry refuses a slash or a colon, and the others would not survive in the address `models:/NAME/1`.
INVALID_IN_NAME = re.compile(r"[/:?\x00-\x1f\ud800-\udfff]")


def check_registration(store: Store, name: str) -> None:
    """Raise InputError if a model of this study could not be registered under this name. This changes no model."""
    _check_name(name)
    switch_off_mlflow_telemetry()
    # MLflow's own retries would take four minutes to tell that the server is down.
    with (
        _explaining("--register cannot use the study's MLflow"),
        patch.dict(os.environ, MLFLOW_HTTP_REQUEST_MAX_RETRIES="0"),
    ):
        _open_experiment(store)


def register_model(store: Store, folder: Path, name: str) -> Registered:
    """Add the exported model to the study's MLflow experiment and to the registry. Return its name and version."""
    check_registration(store, name)
    from mlflow import MlflowException

    with _explaining(f"the model is in {folder}, but MLflow did not register it"):
        client, experiment = _open_experiment(store)
        model = client.create_logged_model(experiment, "model", tags={"jttm.study": store.manifest().id})
        with tempfile.TemporaryDirectory(prefix="jttm-") as scratch:
            save_served_model(folder, Path(scratch, "model"), model.model_id)
            client.log_model_artifacts(model.model_id, str(Path(scratch, "model")))
        client.finalize_logged_model(model.model_id, "READY")
        try:
            client.create_registered_model(name)
        except MlflowException as error:
            if error.error_code != "RESOURCE_ALREADY_EXISTS":
                raise
        # A server accepts a location in its artifact store only with the id of the model that is there. Without a
        # server, MLflow would look for that id in the default database, and create one in the working directory.
        model_id = model.model_id if store.manifest().spec.tracking.mlflow else None
        registered = client.create_model_version(name, model.artifact_location, model_id=model_id)
    return {"name": name, "version": int(registered.version), "uri": f"models:/{name}/{registered.version}"}


def save_served_model(folder: Path, target: Path, model_id: str | None = None) -> None:
    """Write an MLflow model that holds the exported folder, and the code that runs it."""
    from mlflow.models import Model, ModelSignature
    from mlflow.pyfunc import save_model
    from mlflow.types import ColSpec, Schema

    config = _served_config(folder)
    inputs = Schema([ColSpec("string", name) for name in dict.fromkeys(config["text"])])
    outputs = Schema([ColSpec("string" if name == PREDICTION else "double", name) for name in config["outputs"]])
    # MLflow would copy a uv project from the working directory, and then install that, with jttm, to serve the model.
    settings = {"MLFLOW_UV_AUTO_DETECT": "false", "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false"}
    with (
        patch.dict(os.environ, settings),
        warnings.catch_warnings(action="ignore"),  # It asks for an example, which would quote a user's text.
    ):
        save_model(
            str(target),
            mlflow_model=Model(model_id=model_id),
            python_model=str(SERVED_MODEL),
            artifacts={"export": str(folder)},
            model_config=config,
            signature=ModelSignature(inputs, outputs),
            pip_requirements=[f"{package}=={version(package).partition('+')[0]}" for package in REQUIREMENTS],
        )


def _load_pyfunc(path: str) -> Any:
    """Load a model that the first release registered. It holds the exported folder alone, and names this function."""
    from mlflow.pyfunc import load_model

    with tempfile.TemporaryDirectory(prefix="jttm-") as scratch:
        save_served_model(Path(path), Path(scratch, "model"))
        return load_model(str(Path(scratch, "model")))


def _served_config(folder: Path) -> dict[str, Any]:
    description = read_description(folder, trust_remote_code=True)  # This runs no code.
    network = read_json(folder / "config.json")
    labels = [label for _, label in sorted(network["id2label"].items(), key=lambda item: int(item[0]))]
    calibration = description.calibration
    return {
        "text": description.text,
        "replacements": [list(pair) for pair in FEVER_TOKENS.items()] if description.clean else [],
        "max_length": description.max_length,
        "tokenizer_has_code": description.trust_remote_code,
        "network_has_code": description.trust_remote_code or network.get("architectures") == ["ReluHeadClassifier"],
        "labels": labels,
        "temperature": calibration.temperature if calibration else 1.0,
        "offsets": [calibration.offsets[label] if calibration else 0.0 for label in labels],
        "outputs": [*(CLASS_PREFIX + label for label in labels), PREDICTION, PROBABILITY],
    }


def _check_name(name: str) -> None:
    if not name.strip() or name == "." or name.startswith(".."):
        raise InputError(f"--register: MLflow does not take {name!r} as a model's name; choose one such as reviews")
    if found := INVALID_IN_NAME.search(name):
        raise InputError(f"--register: a model's name in MLflow cannot hold {found[0]!r}, as {name!r} does")
    if len(name) > MAX_NAME_LENGTH:
        raise InputError(f"--register: a model's name in MLflow has at most {MAX_NAME_LENGTH} characters")


def _open_experiment(store: Store) -> tuple["MlflowClient", str]:
    """Return a client of the study's MLflow store and of the registry in it, and the id of the study's experiment."""
    spec = store.manifest().spec
    uri = spec.tracking.mlflow
    if not uri:
        if not store.is_local:
            raise InputError("--register needs tracking.mlflow for a study on S3, whose own MLflow store is a copy")
        if not (store.folder / DATABASE).exists():
            raise InputError(f"--register: {store} has no {DATABASE}; `jttm run` on this folder writes it")
        follow_move(store.folder)
        uri = sqlite_url(store.folder / DATABASE)
    from mlflow import MlflowClient

    client = MlflowClient(uri, registry_uri=uri)
    experiment = client.get_experiment_by_name(spec.name)
    if experiment is None or experiment.lifecycle_stage != "active":
        raise InputError(f"--register: MLflow has no experiment {spec.name!r}; `jttm run` creates or restores it")
    if missing := missing_package(experiment.artifact_location):
        raise InputError(f"--register: {missing}")
    return client, experiment.experiment_id


@contextmanager
def _explaining(context: str) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except Exception as error:  # MLflow, its database and its artifact stores have no common exception class.
        raise InputError(f"{context}: {summarise_error(error)}") from error
