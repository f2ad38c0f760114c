"""Log an exported model to MLflow, and register it. MLflow calls `_load_pyfunc` when the model is loaded."""

import json
import tempfile
import warnings
from collections.abc import Mapping
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from mlflow import MlflowClient, MlflowException

from jttm.study.commands.predict import CLASS_PREFIX, PREDICTION, PROBABILITY
from jttm.study.data.texts import cleaned
from jttm.study.results.export_description import Registered, read_description
from jttm.study.results.table_classifier import TableClassifier
from jttm.study.tracking.mlflow_database import DATABASE, follow_move
from jttm.study.tracking.sqlite import sqlite_url
from jttm.trainables.errors import InputError, summarise_error
from jttm.trainables.secrets import redacted, secrets_in
from jttm.trainables.store.store import Store

REQUIREMENTS = ("jttm", "torch", "transformers")


class ExportedModel:
    """Predicts as `jttm predict` does, on a DataFrame with the study's text columns."""

    def __init__(self, folder: Path) -> None:
        self._description = read_description(folder, trust_remote_code=True)  # MLflow runs a model's code anyway
        self._classifier = TableClassifier(folder, self._description, self._description.trust_remote_code)

    def predict(self, model_input: Any, params: Mapping[str, Any] | None = None) -> Any:
        names = self._description.text
        texts = [cleaned(model_input[name].fillna("").astype(str).tolist(), self._description.clean) for name in names]
        predicted, probabilities = self._classifier.classify(texts)
        labels = self._classifier.labels
        columns = {CLASS_PREFIX + label: values for label, values in zip(labels, probabilities.T, strict=True)}
        decisions = {
            PREDICTION: [labels[index] for index in predicted],
            PROBABILITY: probabilities[np.arange(len(predicted)), predicted],
        }
        return pd.DataFrame(columns | decisions, model_input.index)


def _load_pyfunc(path: str) -> ExportedModel:
    return ExportedModel(Path(path))


def register_model(store: Store, folder: Path, name: str) -> Registered:
    """Add the exported model to the study's MLflow experiment and to the registry. Return its name and version."""
    manifest = store.manifest()
    server = manifest.spec.tracking.mlflow
    if not server and not store.is_local:
        raise InputError("--register needs tracking.mlflow for a study on S3, whose own MLflow store is only a copy")
    try:
        if not server:
            follow_move(store.folder)
        client = MlflowClient(server or sqlite_url(store.folder / DATABASE))
        experiment = client.get_experiment_by_name(manifest.spec.name)
        if experiment is None:
            raise InputError(f"MLflow has no experiment {manifest.spec.name!r}; `jttm run` creates it")
        if not client.search_registered_models(f"name = {json.dumps(name, ensure_ascii=False)}"):
            client.create_registered_model(name)
        model = client.create_logged_model(experiment.experiment_id, "model", tags={"jttm.study": manifest.id})
        with tempfile.TemporaryDirectory(prefix="jttm-") as scratch:
            _save_pyfunc(folder, Path(scratch, "model"))
            client.log_model_artifacts(model.model_id, str(Path(scratch, "model")))
        client.finalize_logged_model(model.model_id, "READY")
        registered = client.create_model_version(name, model.artifact_location)
    except MlflowException as error:
        cause = redacted(summarise_error(error), secrets_in(server))
        raise InputError(f"the model is in {folder}, but MLflow did not register it: {cause}") from error
    return {"name": name, "version": int(registered.version), "uri": f"models:/{name}/{registered.version}"}


def _save_pyfunc(folder: Path, target: Path) -> None:
    from mlflow.models import ModelSignature
    from mlflow.pyfunc import save_model
    from mlflow.types import ColSpec, Schema

    text_columns = read_description(folder, trust_remote_code=True).text
    inputs = Schema([ColSpec("string", name) for name in dict.fromkeys(text_columns)])
    requirements = [f"{package}=={version(package).partition('+')[0]}" for package in REQUIREMENTS]
    with warnings.catch_warnings(action="ignore"):  # it asks for an example, which would quote a user's text
        save_model(
            str(target),
            loader_module=__name__,
            data_path=str(folder),
            signature=ModelSignature(inputs),
            pip_requirements=requirements,
        )
