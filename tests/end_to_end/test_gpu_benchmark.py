"""`python -m benchmarks.gpu` on a machine that has only the numerical core, accelerate and pytest."""

import os
import subprocess
import sys

import pytest

from benchmarks.gpu.__main__ import Step, run_step
from tests.support.commands import ROOT

ABSENT = ["datasets", "hypothesis", "matplotlib", "mlflow", "optuna", "pydantic", "ray", "ruamel", "tabulate"]


def run_bare(folder, *arguments):
    """Run Python with an empty model cache, no pytest plugins, and the packages in ABSENT made impossible to import."""
    (folder / "sitecustomize.py").write_text(f"import sys\nsys.modules.update(dict.fromkeys({ABSENT}))\n")
    env = {**os.environ, "PYTHONPATH": str(folder), "HF_HOME": str(folder), "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    env = {name: value for name, value in env.items() if name != "HF_HUB_CACHE" and "XDIST" not in name}
    return subprocess.run([sys.executable, "-m", *arguments], cwd=ROOT, env=env, capture_output=True, text=True)


def test_every_step_passes_on_the_cpu(shared_data, tmp_path):
    pytest.importorskip("accelerate")
    result = run_bare(tmp_path, "benchmarks.gpu", "--device", "cpu", "--data", shared_data)
    assert result.returncode == 0, result.stdout + result.stderr
    expected = ["A stand-in", "fp32: largest difference", "stage 2, epoch 2", "2 trials at once", "dfr, 3 classes"]
    assert [text for text in expected if text not in result.stdout] == []


def test_the_gpu_tests_are_collected(tmp_path):
    result = run_bare(tmp_path, "pytest", "-m", "gpu", "--collect-only", "-q", "-p", "no:cacheprovider")
    assert result.returncode == 0, result.stdout + result.stderr
    assert "test_a_step_does_not_wait_for_the_gpu[bf16]" in result.stdout


def test_a_step_that_hangs_or_fails_is_reported():
    assert run_step(Step("hangs", ["timeit", "-n1", "import time; time.sleep(600)"], 1), 1) == "stopped after 1 s"
    assert run_step(Step("fails", ["timeit", "1/0"], 60), 60) == "failed with status 1"
