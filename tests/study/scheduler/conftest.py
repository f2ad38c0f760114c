import pytest

from benchmarks.stand_in import stand_in_job


@pytest.fixture
def stand_in(monkeypatch):
    monkeypatch.setenv("STAND_IN_SECONDS", "0")
    return stand_in_job.do_job
