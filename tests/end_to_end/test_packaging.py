"""The wheel, installed away from the checkout."""

import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

import jttm
from tests.support.commands import ROOT, run_jttm
from tests.support.data import toy_study, write_study
from tests.support.methods import copy_example
from tests.support.tracking import assert_stores_agree

FOLDERS = ("study", "trainables", "search_spaces", "analysis")


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    ignored = shutil.ignore_patterns(".*", "build", "dist", "runs", "jttm-demo", "*.egg-info", "__pycache__")
    source = shutil.copytree(ROOT, folder / "source", symlinks=True, ignore=ignored)
    subprocess.run([sys.executable, "-m", "build", "--no-isolation", "-o", folder, source], check=True, cwd=folder)
    with zipfile.ZipFile(next(folder.glob("*.whl"))) as wheel:
        wheel.extractall(folder / "site")
    return folder / "site"


def test_the_wheel_holds_every_module_and_preset_under_one_name(installed):
    wanted = {
        path.relative_to(ROOT)
        for folder in FOLDERS
        for path in (ROOT / folder).rglob("*")
        if path.is_file() and "__pycache__" not in path.parts
    }
    assert [path for path in wanted if not (installed / "jttm" / path).is_file()] == []
    assert (installed / "jttm" / "py.typed").is_file()
    assert [path.name for path in installed.iterdir() if path.suffix != ".dist-info"] == ["jttm"]


def test_the_demo_runs_from_the_wheel_beside_a_users_own_analysis(installed, tmp_path):
    for name in FOLDERS:
        (tmp_path / f"{name}.py").write_text("raise SystemExit('a file of the user was imported')")
    env = {**os.environ, "PYTHONPATH": str(installed)}
    found = subprocess.check_output([sys.executable, "-c", "import jttm; print(jttm.__file__)"], env=env, cwd=tmp_path)
    assert found.decode().startswith(str(installed))

    command = run_jttm("demo", cwd=tmp_path, env=env)
    assert command.status == 0, command.stderr
    assert "generated" in command.stdout
    scores = {name: method["validation"] for name, method in jttm.report(tmp_path / "jttm-demo")["methods"].items()}
    assert scores["jtt-m"]["worst_group"] > scores["erm"]["worst_group"] + 0.1
    assert_stores_agree(tmp_path / "jttm-demo")


def test_the_example_method_runs_from_the_wheel_and_its_report_opens_without_it(installed, tmp_path, tiny_bert):
    module = Path(copy_example(tmp_path))
    study = toy_study(tmp_path / "data", tiny_bert, methods=["erm", "my_module:MyMethod"], search={"trials": 1})
    write_study(tmp_path / "study.yaml", study)
    env = {**os.environ, "PYTHONPATH": str(installed)}
    command = run_jttm("run", "study.yaml", "--out", "out", cwd=tmp_path, env=env)
    assert command.status == 0, command.stderr
    module.unlink()
    assert jttm.report(tmp_path / "out")["methods"]["my-method"]["params"] == {"erm_epochs": 2, "boost": 4}
