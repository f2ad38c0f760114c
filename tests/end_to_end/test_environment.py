"""One study under `uv run` and `taskset`, with the oldest packages that are allowed if `.ci/run` has installed them."""

import json
import os
import sys
from pathlib import Path

import pytest

import jttm
from tests.support.commands import run_jttm
from tests.support.data import write_study

pytestmark = pytest.mark.system

METRIC = """
import json, os, pathlib, ray

def probe(labels, predicted):
    if ray.is_initialized():
        with pathlib.Path(__file__).with_name("seen").open("a") as file:
            print(json.dumps([os.environ["HOME"], ray.cluster_resources()["CPU"]]), file=file)
    return (labels == predicted).mean()
"""


def test_a_study_under_uv_run_keeps_to_its_cpus_and_to_the_users_home(toy, tmp_path):
    (tmp_path / "mine.py").write_text(METRIC)
    (tmp_path / "pyproject.toml").write_text("[project]\nname = 'mine'\nversion = '1'\n")
    toy |= {"methods": ["erm", "jtt-m", "group-refit"], "metrics": "mine:probe", "confirm": {"seeds": 1}}
    toy["search"] = {"trials": 1, "objective": "probe", "max_average_drop": 0.9}
    toy["data"]["extra_tests"] = {"again": toy["data"]["test"]}
    uv = [Path(sys.executable).with_name("uv"), "run", "--offline", "--no-project", "--python", sys.executable]
    one_cpu = ["taskset", "--cpu-list", str(min(os.sched_getaffinity(0)))]
    file = write_study(tmp_path / "study.yaml", toy)
    command = run_jttm("run", file, "--out", "out", cwd=tmp_path, prefix=[*one_cpu, *uv])
    assert command.status == 0 and "incomplete" not in command.stdout, command.stderr
    assert {tuple(json.loads(line)) for line in (tmp_path / "seen").read_text().splitlines()} == {(str(Path.home()), 1)}
    assert len(jttm.report(tmp_path / "out")["extra_tests"]["again"]["methods"]) == 3
