"""`--dashboard`. It needs ray[default], which slows the start of every Ray, so it is among the system tests."""

import json
import re
import urllib.request
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

import jttm
from tests.support.commands import Command, stand_in_environment, wait_until
from tests.support.data import write_study

pytestmark = pytest.mark.system


def dashboard_line(folder):
    with suppress(jttm.InputError):  # the folder is not there yet
        return jttm.status(folder)["dashboard"]


def test_the_dashboard_lists_each_trial_by_method_and_parameters_on_loopback(toy, tmp_path):
    file = write_study(tmp_path / "study.yaml", toy | {"methods": ["jtt"], "search": {"trials": 1}})
    command = Command("run", file, "--out", tmp_path / "out", "--dashboard", env=stand_in_environment(6))
    try:
        line = wait_until(lambda: dashboard_line(tmp_path / "out"))
        port, token_file = re.fullmatch(r"http://127.0.0.1:(\d+)/#/actors \(.* token in (.*)\)", line).groups()
        headers = {"Authorization": f"Bearer {Path(token_file).read_text().strip()}"}
        request = urllib.request.Request(f"http://127.0.0.1:{port}/logical/actors", headers=headers)

        def actor_names():
            with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as response:
                return {actor["reprName"] for actor in json.load(response)["data"]["actors"].values()}

        wait_until(lambda: {"stage-1-seed-0", "jtt-trial-0_erm_epochs=2,upweight=4"} <= actor_names(), seconds=90)
        listening = {
            connection.laddr.ip
            for connection in psutil.net_connections()
            if connection.status == "LISTEN" and connection.pid in {process.pid for process in command.processes()}
        }
        assert listening and listening <= {"127.0.0.1", "::ffff:127.0.0.1", "::1"}
    finally:
        command.wait()
    assert command.status == 0 and line in command.stderr
