import os
from importlib.util import find_spec
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch

from tests.support.commands import run_jttm
from tests.support.data import BERT_TINY, toy_study, write_study
from tests.support.models import save_tiny_model

# This file is also loaded on a bare GPU machine, which has pytest and the numerical core and nothing else.
if find_spec("hypothesis"):
    from hypothesis import settings

    settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
    settings.load_profile("seeded")

# pytest's readline hands its workers a width of 80, and a wrapped line can break the very phrase that a test looks for.
os.environ["COLUMNS"] = ""

# Pages, spreadsheets and LaTeX would run these. MLflow refuses the very characters in which they differ.
ODD_LABELS = ("=1+1 <script>50%_&", "=1+1 <script>50&_%")


def pytest_addoption(parser, pluginmanager):
    """Without pytest-xdist, accept the options that pyproject.toml gives it, and run in one process."""
    if not pluginmanager.has_plugin("xdist"):
        parser.addoption("--numprocesses")
        parser.addoption("--dist")


def pytest_ignore_collect(collection_path, config):
    """For `-m gpu`, import no other test module: those need packages that a bare GPU machine lacks."""
    gpu_tests = Path(__file__).with_name("gpu")
    if config.option.markexpr == "gpu" and collection_path.is_file() and collection_path.parent != gpu_tests:
        return True
    return None


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not torch.cuda.is_available():
        pytest.skip("no CUDA GPU")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """The tests of the shared study stay in one process, so that it is run once."""
    for item in items:
        if "finished" in item.fixturenames:
            item.add_marker(pytest.mark.xdist_group("finished"))


@pytest.fixture(scope="session")
def tiny_bert(tmp_path_factory):
    return save_tiny_model(tmp_path_factory.mktemp("bert"))


@pytest.fixture
def toy(tmp_path, tiny_bert):
    return toy_study(tmp_path / "data", tiny_bert)


@pytest.fixture(scope="session")
def shared_data():
    if not os.environ.get("JTTM_DATA"):
        pytest.skip("JTTM_DATA does not name a folder with the FEVER and MultiNLI files")
    return Path(os.environ["JTTM_DATA"])


@pytest.fixture(scope="session")
def finished(tmp_path_factory):
    """One study on BERT-tiny, through the command line and real Ray, Optuna and MLflow. Do not change it."""
    from huggingface_hub import constants

    root = tmp_path_factory.mktemp("finished")
    study = toy_study(root / "data", BERT_TINY, ODD_LABELS, name="odd 100% 'names'", search={"trials": 3, "seeds": 2})
    study["confirm"]["seeds"] = 3
    study["training"]["learning_rate"] = 5e-4
    file = write_study(root / "study.yaml", study)
    folder, home, cwd = root / "out? 50%20 #1", root / "home", root / "cwd"
    home.mkdir()
    cwd.mkdir()
    env = {**os.environ, "HOME": str(home), "HF_HOME": constants.HF_HOME}
    command = run_jttm("run", file, "--out", folder, cwd=cwd, env=env)
    assert command.status == 0, command.stderr
    return SimpleNamespace(file=file, folder=folder, command=command, left=command.processes(), home=home, cwd=cwd)
