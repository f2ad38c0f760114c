import pytest

from jttm.study.scheduler.repair import remove_damaged
from tests.support.commands import run_jttm
from tests.support.data import toy_study, write_study
from tests.support.studies import prepare_folder, summary, work_through


@pytest.fixture(scope="module")
def whole(tmp_path_factory, tiny_bert):
    root = tmp_path_factory.mktemp("whole")
    study = toy_study(root, tiny_bert, methods=["erm", "jtt-m"], search={"trials": 3}, confirm={"seeds": 2})
    store, _ = prepare_folder(study, root / "out")
    work_through(store)
    return study, store


@pytest.mark.system
def test_a_disk_that_really_fills_gives_a_clear_message_and_loses_nothing(whole, tmp_path):
    study, original = whole
    file = write_study(tmp_path / "study.yaml", study)
    disk = tmp_path / "disk"
    disk.mkdir()
    fill_and_copy = f"""
        mount -t tmpfs -o size=20m none {disk} || exit
        (until [ -e {disk}/out/trials/jtt-m/1.json ]; do sleep 0.05; done
         while :; do cat /dev/zero >> {disk}/filler; sleep 0.02; done) >/dev/null 2>&1 &
        "$@"; status=$?; kill $!; cp -a {disk}/out {tmp_path}/out; exit $status
    """
    command = run_jttm(
        "run", file, "--out", disk / "out", prefix=["unshare", "--mount", "sh", "-c", fill_and_copy, "-"]
    )
    assert command.status == 1 and "Traceback" not in command.stderr
    assert command.stderr.splitlines()[-1].startswith("jttm: the disk is full")
    store, _ = prepare_folder(study, tmp_path / "out")
    assert summary(store)["work"]["stage1_runs"] >= 1 and remove_damaged(store) == []
    work_through(store)
    assert summary(store)["trials"] == summary(original)["trials"]
