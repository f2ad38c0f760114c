"""`status` and a mistake in the study file answer within a second. A clock is noisy, so this tests the imports."""

import os
import subprocess
import sys

import pytest

from tests.support.commands import ROOT, run_jttm
from tests.support.data import write_study
from tests.support.studies import prepare_folder

pytestmark = pytest.mark.slow

SLOW = {"datasets", "matplotlib", "mlflow", "pandas", "ray", "sklearn", "torch", "transformers"}
SLOW |= {f"scipy.{name}" for name in ("linalg", "optimize", "spatial", "special", "stats")}


def run_and_list_imports(*arguments):
    command = run_jttm(*arguments, env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"})
    names = [line.rpartition("|")[2].strip().split(".") for line in command.stderr.splitlines()]
    assert ["argparse"] in names
    return command, {".".join(parts[:depth]) for parts in names for depth in (1, 2)}


def test_status_imports_nothing_slow(toy, tmp_path):
    prepare_folder(toy, tmp_path / "out")
    command, imported = run_and_list_imports("status", tmp_path / "out")
    assert command.status == 0 and not imported & {*SLOW, "optuna", "pydantic"}


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["run", "--out", "out", "--set", "seeds=3"], "'seed'?"),
        (["check", "--set", "search.space.upweight=-1"], "at least"),
    ],
)
def test_a_mistake_in_the_study_file_imports_nothing_slow(toy, tmp_path, monkeypatch, arguments, cause):
    monkeypatch.chdir(tmp_path)
    command, imported = run_and_list_imports(*arguments, write_study(tmp_path / "study.yaml", toy))
    assert command.status == 2 and cause in command.stderr and not imported & SLOW


def test_the_driver_reaches_its_first_run_without_torch_or_mlflow():
    code = "import sys, jttm.study.driver.main, jttm.study.driver.run_study; print(*sys.modules)"
    imported = subprocess.check_output([sys.executable, "-c", code], cwd=ROOT, text=True).split()
    assert "ray.tune" in imported and not {"matplotlib", "mlflow", "sklearn", "torch", "transformers"} & set(imported)
