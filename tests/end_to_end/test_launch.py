"""The driver starts before the study is known to be valid. Until then it must leave no trace."""

from contextlib import closing, suppress
from pathlib import Path

import psutil
import pytest

import jttm
from jttm.study.config.defaults import DEFAULTS
from jttm.study.driver.launch import Driver
from jttm.trainables.store.store import Store
from tests.support.commands import Command, wait_until
from tests.support.data import write_study


def with_argument(text, processes):
    for process in processes:
        with suppress(psutil.Error):
            if text in " ".join(process.cmdline()):
                return process
    return None


def is_alive(process):
    with suppress(psutil.Error):
        return process.status() != psutil.STATUS_ZOMBIE
    return False


def has_loaded(process, library):
    with suppress(psutil.Error):
        return any(library in mapped.path for mapped in process.memory_maps())
    return False


def test_ray_and_a_worker_start_before_the_folder_exists_and_end_if_the_study_is_refused(tmp_path, monkeypatch):
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "hush-hush")
    with closing(Driver(Store(tmp_path / "out"), None)) as driver:
        driver.start(DEFAULTS)
        process = wait_until(lambda: with_argument("jttm.study.driver.main", psutil.Process().children()))
        worker = wait_until(lambda: with_argument("ray::Implicit", process.children(recursive=True)))
        wait_until(lambda: has_loaded(worker, "libtorch"))
        wait_until(lambda: worker.cpu_percent(0.5) < 10)
        wait_until(lambda: process.cpu_percent(1) < 25)  # The command needs the cores while it embeds the rows.
        started = [process, *process.children(recursive=True)]
        scratch = Path(process.cwd())
        assert scratch.stat().st_mode & 0o777 == 0o700 and (scratch / "ray" / "session_latest").exists()
        logs = [path for path in (scratch / "ray" / "session_latest" / "logs").iterdir() if path.is_file()]
        assert logs and not any(b"hush-hush" in path.read_bytes() for path in logs)
    assert not any(map(is_alive, started))
    assert not scratch.exists() and not (tmp_path / "out").exists()


def test_a_command_killed_before_its_study_begins_leaves_nothing(toy, tmp_path):
    command = Command("run", write_study(tmp_path / "study.yaml", toy), "--out", tmp_path / "out", quiet=True)
    scratch = Path(wait_until(lambda: with_argument("jttm.study.driver.main", command.processes())).cwd())
    command.process.kill()
    wait_until(lambda: not command.wait().processes(), seconds=60)
    assert not scratch.exists() and not (tmp_path / "out").exists()


def test_a_driver_that_cannot_start_leaves_the_cause_in_the_log(toy, tmp_path, monkeypatch):
    (tmp_path / "psutil.py").write_text("raise ImportError('a broken installation')")
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(jttm.StudyFailed, match="the driver ended with status 1; see"):
        jttm.run(toy, tmp_path / "out", progress=False)
    assert "a broken installation" in (tmp_path / "out" / "logs" / "driver.log").read_text()
