"""Run the `jttm` command in a process of its own."""

import os
import subprocess
import sys
import time
import uuid
from pathlib import Path

import psutil

ROOT = Path(__file__).parents[2]


class Command:
    """`jttm` in a process of its own, marked so that whatever it starts can be found afterwards."""

    def __init__(self, *arguments, cwd=None, env=None, prefix=(), quiet=False):
        self.mark = uuid.uuid4().hex
        self.process = subprocess.Popen(
            [*prefix, sys.executable, "-m", "jttm", *map(str, arguments)],
            cwd=cwd,
            env={**(env or os.environ), "JTTM_TEST_MARK": self.mark, "SPT_NOENV": "1"},
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL if quiet else subprocess.PIPE,  # a pipe that nobody reads fills up
            text=True,
        )

    def wait(self, timeout=600):
        try:
            self.stdout, self.stderr = self.process.communicate(timeout=timeout)
        finally:
            self.process.kill()
        self.status = self.process.returncode
        return self

    def processes(self):
        everything = psutil.process_iter(["environ"])
        return [p for p in everything if (p.info["environ"] or {}).get("JTTM_TEST_MARK") == self.mark]


def stand_in_environment(seconds):
    """In which a study's trainings only sleep."""
    return {**os.environ, "PYTHONPATH": str(ROOT / "benchmarks" / "stand_in"), "STAND_IN_SECONDS": str(seconds)}


def run_jttm(*arguments, **options):
    return Command(*arguments, **options).wait()


def wait_until(condition, seconds=240):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.1)
    return result
