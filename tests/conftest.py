import os
from importlib.util import find_spec
from pathlib import Path

import pytest
import torch

from tests.support.data import toy_study
from tests.support.models import save_tiny_model

# This file is also loaded on a bare GPU machine, which has pytest and the numerical core and nothing else.
if find_spec("hypothesis"):
    from hypothesis import settings

    settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
    settings.load_profile("seeded")

# pytest's readline hands its workers a width of 80, and a wrapped line can break the very phrase that a test looks for.
os.environ["COLUMNS"] = ""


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
    """Mark the end-to-end tests as slow. Keep those of the shared study in one process, so that it is run once."""
    for item in items:
        if item.path.parent.name == "end_to_end":
            item.add_marker(pytest.mark.slow)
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
