"""`export --register`, against a stock `mlflow server`."""

import json
import os
import socket
import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pandas as pd
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from mlflow import MlflowClient, pyfunc
from mlflow.artifacts import download_artifacts
from mlflow.store.artifact.utils.models import _parse_model_uri
from mlflow.utils.validation import _validate_model_name

import jttm
from jttm.study.commands import registry
from jttm.study.driver.processes import python_child
from jttm.study.tracking.mlflow_logger import MlflowLogger
from jttm.trainables.spec import Tracking
from jttm.trainables.store.store import Store
from tests.support.commands import wait_until
from tests.support.data import generated_rows, toy_study
from tests.support.studies import prepare_folder, work_through

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("registry")]

NAME = 'it\'s 100% "mine" #1'
ROWS = [
    *({name: row[name] for name in ("claim", "evidence")} for row in generated_rows(40, 7)),
    {"claim": "the -LRB- old -RRB- film", "evidence": "good" + " very long" * 50},
    {"claim": None, "evidence": "bad"},
    {"claim": "not new", "evidence": ""},
]
WITHOUT_JTTM = """
import json, sys
sys.modules["jttm"] = None
import mlflow, pandas

model = mlflow.pyfunc.load_model(sys.argv[1])
print(model.predict(pandas.DataFrame(json.load(sys.stdin))).to_json(orient="records"))
"""


def answers(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    root = tmp_path_factory.mktemp("server")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    arguments = ["-m", "mlflow", "server", "--host", "127.0.0.1", "--port", str(port), "--workers", "1"]
    environment = os.environ | {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    with (root / "log").open("wb") as log, python_child(arguments, environment, root, log) as process:
        wait_until(lambda: answers(port) or process.poll() is not None)
        yield f"http://127.0.0.1:{port}"


@pytest.fixture(scope="module")
def registered(server, tiny_bert, tmp_path_factory):
    root = tmp_path_factory.mktemp("registry")
    study = toy_study(root / "data", tiny_bert, methods=["erm"], tracking={"mlflow": server})
    study["model"]["head"] = "relu"
    study["data"]["clean"] = "fever"
    store, _ = prepare_folder(study, root / "out")
    work_through(store)
    MlflowLogger(store, server).reconcile([])
    for name in ("uv.lock", "pyproject.toml"):
        (root / name).write_text("# a project that needs jttm\n")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(root)
        patch.setenv("MLFLOW_REGISTRY_URI", f"sqlite:///{root}/another.db")
        version = jttm.export(store.folder, root / "model", register=NAME)["registered"]
    return SimpleNamespace(store=store, folder=root / "model", version=version)


def test_the_registered_model_predicts_as_jttm_does_where_jttm_cannot_be_imported(server, registered, tmp_path):
    env = os.environ | {"MLFLOW_TRACKING_URI": server, "HF_HUB_OFFLINE": "1", "HF_MODULES_CACHE": str(tmp_path)}
    command = [sys.executable, "-c", WITHOUT_JTTM, registered.version["uri"]]
    output = subprocess.check_output(command, input=json.dumps(ROWS), text=True, env=env, cwd=tmp_path)
    theirs = pd.DataFrame(json.loads(output.splitlines()[-1]))
    ours = jttm.predict(registered.folder, ROWS, probabilities=True, as_dataframe=True, progress=False)
    assert ours["probability_good"].std() > 1e-3
    pd.testing.assert_frame_equal(theirs, ours.drop(columns=["claim", "evidence"]), check_dtype=False, atol=1e-5)


def test_the_model_asks_for_published_packages_alone(server, registered, tmp_path):
    client = MlflowClient(server, server)
    version = client.get_model_version(NAME, "1")
    files = Path(download_artifacts(version.source, dst_path=str(tmp_path), tracking_uri=server))
    requirements = (files / "requirements.txt").read_text().split()
    assert {line.partition("==")[0] for line in requirements} == set(registry.REQUIREMENTS)
    assert "jttm" not in registry.REQUIREMENTS and "+" not in "".join(requirements)
    assert not list(files.rglob("uv.lock")) and not list(files.rglob("*.pkl"))


def test_a_model_that_the_first_release_registered_still_loads(registered, tmp_path, monkeypatch):
    monkeypatch.setattr("transformers.dynamic_module_utils.HF_MODULES_CACHE", str(tmp_path / "modules"))
    monkeypatch.syspath_prepend(tmp_path / "modules")
    old = str(tmp_path / "old")
    pyfunc.save_model(old, loader_module=registry.__name__, data_path=str(registered.folder), pip_requirements=[])
    theirs = pyfunc.load_model(old).predict(pd.DataFrame(ROWS))
    ours = jttm.predict(registered.folder, ROWS, as_dataframe=True, progress=False)
    assert theirs["prediction_probability"].tolist() == pytest.approx(ours["prediction_probability"].tolist(), abs=1e-5)


def test_registering_again_adds_a_version(registered):
    assert registry.register_model(registered.store, registered.folder, NAME)["version"] == 2


@pytest.mark.parametrize("name", ["", " ", "team/reviews", "reviews:v2", "..", "which?", "a\nb", "x" * 257])
def test_a_bad_name_is_refused_before_the_export(registered, tmp_path, name):
    with pytest.raises(jttm.InputError, match="name"):
        jttm.export(registered.store.folder, tmp_path / "model", register=name)
    assert not (tmp_path / "model").exists()


@given(st.text(st.sampled_from("a./:?#@%;2 \\\t\n'\"é"), max_size=4))
@example("a%2f")
def test_mlflow_takes_every_name_that_is_accepted(name):
    with suppress(jttm.InputError):
        registry._check_name(name)
        _validate_model_name(name)
        assert _parse_model_uri(f"models:/{name}/1").name == name


def test_a_server_that_is_down_is_named_at_once(registered, tmp_path):
    manifest = registered.store.manifest()
    store = Store(tmp_path)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        tracking = Tracking(f"http://127.0.0.1:{closed.getsockname()[1]}", None)
        store.write_manifest(replace(manifest, spec=replace(manifest.spec, tracking=tracking)))
        started = time.monotonic()
        with pytest.raises(jttm.InputError, match=r"cannot use the study's MLflow.*127\.0\.0\.1"):
            registry.check_registration(store, "reviews")
    assert time.monotonic() - started < 30


def test_a_folder_without_its_database_is_named_and_gets_no_empty_one(registered, tmp_path):
    manifest = registered.store.manifest()
    store = Store(tmp_path)
    store.write_manifest(replace(manifest, spec=replace(manifest.spec, tracking=Tracking(None, None))))
    with pytest.raises(jttm.InputError, match=r"has no mlflow\.db"):
        registry.check_registration(store, "reviews")
    assert not (tmp_path / "mlflow.db").exists()
