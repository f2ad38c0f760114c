import os
from types import SimpleNamespace

import pytest

from tests.support.commands import run_jttm
from tests.support.data import BERT_TINY, ODD_LABELS, toy_study, write_study


@pytest.fixture(scope="session")
def finished(tmp_path_factory):
    """One study on BERT-tiny, through the command line and real Ray, Optuna and MLflow. Do not change it."""
    from huggingface_hub import constants

    root = tmp_path_factory.mktemp("finished")
    study = toy_study(root / "data", BERT_TINY, ODD_LABELS, name="odd 100% 'names'", search={"trials": 3, "seeds": 2})
    study["confirm"]["seeds"] = 3
    study["training"]["learning_rate"] = 5e-4
    file = write_study(root / "study.yaml", study)
    folder = root / "out? 50%20 #1"
    home = root / "home"
    cwd = root / "cwd"
    home.mkdir()
    cwd.mkdir()
    env = {**os.environ, "HOME": str(home), "HF_HOME": constants.HF_HOME}
    command = run_jttm("run", file, "--out", folder, cwd=cwd, env=env)
    assert command.status == 0, command.stderr
    return SimpleNamespace(file=file, folder=folder, command=command, left=command.processes(), home=home, cwd=cwd)
