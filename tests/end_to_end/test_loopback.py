"""A study in a network namespace without a route out, with a trace of every address that it tries."""

import os
import re

import pytest

import jttm
from tests.support.commands import run_jttm
from tests.support.data import BERT_TINY, toy_study, write_study

pytestmark = pytest.mark.system

ADDRESS = re.compile(r'inet_addr\("([^"]+)"\)|inet_pton\(AF_INET6, "([^"]+)"')
LOOPBACK = {"127.0.0.1", "::1", "::ffff:127.0.0.1"}


@pytest.mark.parametrize("options", [[], ["--dashboard"]])
def test_an_offline_study_talks_to_loopback_alone(tmp_path, options):
    # With the dashboard every run starts a new worker, which is slow under strace.
    sections = {"methods": ["erm"]} if options else {"search": {"trials": 1}, "confirm": {"seeds": 1}}
    file = write_study(tmp_path / "study.yaml", toy_study(tmp_path, BERT_TINY, **sections))
    jttm.check(file)  # puts the model in the cache
    # Only what a user would have: our switches must be set by the product, and MLflow must not see pytest.
    env = {name: os.environ[name] for name in ("PATH", "HOME", "HF_HOME") if name in os.environ}
    trace = tmp_path / "trace"
    isolate = ["unshare", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "-"]
    watch = ["strace", "-f", "--seccomp-bpf", "-o", trace, "-e", "trace=connect,sendto,sendmmsg", "-s", "0"]
    command = run_jttm(
        "run", file, "--out", tmp_path / "out", *options, env=env | {"HF_HUB_OFFLINE": "1"}, prefix=isolate + watch
    )
    assert command.status == 0, command.stderr

    calls = trace.read_text()
    assert set() < {v4 or v6 for v4, v6 in ADDRESS.findall(calls)} <= LOOPBACK
    assert "htons(53)" not in calls
