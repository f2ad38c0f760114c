import os

import pytest

from tests.support.commands import run_jttm
from tests.support.data import toy_study, write_study

pytestmark = pytest.mark.slow


def test_help_imports_nothing_heavy():
    command = run_jttm("--help", env={**os.environ, "PYTHONPROFILEIMPORTTIME": "1"})
    imported = {line.rpartition("|")[2].strip() for line in command.stderr.splitlines()}
    assert "demo" in command.stdout and "argparse" in imported
    assert not {"torch", "ray", "mlflow", "optuna", "numpy", "pydantic"} & imported


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["check", "absent.yaml"], "The presets are fever, multinli"),
        (["check", "fever"], "fever/train.jsonl: No such file"),
        (["run", "fever", "--out", "out", "--set", "seeds=3"], "did you mean 'seed'?"),
        (["report", ".", "--json"], "is not a study folder"),
        (["status", "absent"], "is not a study folder"),
        (["ui", "absent"], "is not a study folder"),
    ],
)
def test_bad_input_exits_2_with_one_message(tmp_path, arguments, cause):
    command = run_jttm(*arguments, cwd=tmp_path)
    assert (command.status, command.stdout, command.stderr.count("\n")) == (2, "", 1)
    assert cause in command.stderr
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("arguments", "flag"), [(["init"], "--text COLUMN"), (["run", "--out", "out"], "--set data.text=COLUMN")]
)
def test_an_error_names_the_flag_of_the_command_that_was_given(tmp_path, arguments, flag):
    (tmp_path / "rows.csv").write_text("size,label\n1,a\n2,b\n")
    command = run_jttm(*arguments, "rows.csv", cwd=tmp_path)
    assert command.status == 2 and command.stderr.endswith(f"To set data.text, add {flag}\n")


def test_labels_cannot_steer_or_break_the_terminal(tmp_path, tiny_bert):
    file = write_study(tmp_path / "study.yaml", toy_study(tmp_path, tiny_bert, labels=("\x1b[2Jé", "007")))
    text = run_jttm("check", file, env={**os.environ, "PYTHONIOENCODING": "ascii"}).stdout
    assert "\x1b" not in text and "\\x1b[2J\\xe9/negation" in text and "007/negation" in text
