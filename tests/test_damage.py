"""Cut-off and lost files, a full disk, and folders of an earlier format."""

import errno
import json
import os
import shutil
import tarfile

import pytest

import jttm
from jttm.study.scheduler.repair import remove_damaged
from jttm.trainables.pipeline import pipeline
from jttm.trainables.store.store import FORMAT, Store
from tests.support.commands import ROOT, run_jttm
from tests.support.data import toy_study, write_study
from tests.support.studies import prepare_folder, summary, work_through


@pytest.fixture(scope="module")
def whole(tmp_path_factory, tiny_bert):
    root = tmp_path_factory.mktemp("whole")
    study = toy_study(root, tiny_bert, methods=["erm", "jtt-m"], search={"trials": 3}, confirm={"seeds": 2})
    store, _ = prepare_folder(study, root / "out")
    work_through(store)
    return study, store


def cut_off(path):
    os.truncate(path, path.stat().st_size // 2)


def zeroed(path):
    path.write_bytes(bytes(path.stat().st_size))


@pytest.mark.parametrize(
    ("pattern", "harm", "trainings"),
    [
        ("study.json", cut_off, 0),
        ("study.json", os.remove, 0),
        ("corpus/train/tokens.safetensors", cut_off, 0),
        ("corpus/test/rows.parquet", zeroed, 0),
        ("tokenizer/tokenizer.json", cut_off, 0),
        ("stage1/*/epoch-2.parquet", cut_off, 1),
        ("stage1/*/run.json", os.remove, 1),
        ("stage2/*/run.json", cut_off, 1),
        ("stage2/*/test.parquet", zeroed, 1),
        ("stage2/*/contents.json", cut_off, 1),
        ("weights/*/model.safetensors", cut_off, 1),
        ("trials/jtt-m/1.json", cut_off, 0),
        ("trials/erm/0.json", os.remove, 0),
        ("confirmations/erm/0-1000.json", zeroed, 0),
    ],
)
def test_a_damaged_piece_leaves_the_rest_readable_and_is_rebuilt(whole, tmp_path, pattern, harm, trainings):
    study, original = whole
    folder = shutil.copytree(original.folder, tmp_path / "out")
    harm(min(folder.glob(pattern)))
    assert len(summary(Store(folder))["trials"]) >= 3 and jttm.status(folder)["state"] == "interrupted"

    store, _ = prepare_folder(study, folder)
    warnings = remove_damaged(store)
    assert len(work_through(store)) == trainings
    assert summary(store) == summary(original)
    assert store.root.stamps().keys() == original.root.stamps().keys()
    if trainings:
        assert pattern.rpartition("/")[2] in warnings[0]
    jttm.export(folder, tmp_path / "model")


def test_the_report_and_export_name_the_damage_and_the_cure(whole, tmp_path):
    folder = shutil.copytree(whole[1].folder, tmp_path / "out")
    for pattern in ("stage1/*/epoch-?.parquet", "stage2/*/test.parquet", "weights/*/model.safetensors"):
        for path in folder.glob(pattern):
            cut_off(path)
    (folder / "activity.json").write_text("{")
    report = jttm.report(folder)
    assert report["methods"] == summary(whole[1])["methods"]
    assert "test.parquet is damaged (it is cut off); `jttm run` rebuilds it" in report["untested"]
    assert any(".parquet is damaged" in warning for warning in report["warnings"])
    with pytest.raises(jttm.InputError, match=r"model\.safetensors is cut off"):
        jttm.export(folder, tmp_path / "model")
    assert not (tmp_path / "model").exists()
    for name in ("study.json", "study.spare.json"):
        cut_off(folder / name)
    with pytest.raises(jttm.InputError, match=r"study\.json is damaged"):
        jttm.status(folder)


def test_a_full_disk_stops_the_study_and_blames_no_trial(whole, tmp_path, monkeypatch):
    study, original = whole
    store, _ = prepare_folder(study, tmp_path / "out")
    first = work_through(store, stop_after=3)

    def fill(model, folder):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as patch, pytest.raises(jttm.StudyFailed, match=r"the disk is full .* run the study"):
        patch.setattr(pipeline, "save_classifier", fill)
        work_through(store)
    assert [trial["state"] for trial in summary(store)["trials"]] == ["complete"] * 2
    assert not {job.key for job in first} & {job.key for job in work_through(store)}
    assert summary(store) == summary(original)


@pytest.mark.system
def test_a_disk_that_really_fills_gives_a_clear_message_and_loses_nothing(whole, tmp_path):
    study, original = whole
    file, disk = write_study(tmp_path / "study.yaml", study), tmp_path / "disk"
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


@pytest.mark.parametrize("version", range(1, FORMAT + 1))
def test_a_folder_of_each_released_format_opens_whole_and_is_migrated_when_it_runs(tmp_path, version):
    """The archive holds generated data, a model with random weights, and a study and its report in that format."""
    with tarfile.open(ROOT / "tests" / "formats" / f"study-{version}.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    store, expected = Store(tmp_path / "out"), json.loads((tmp_path / "report.json").read_text())
    assert store.manifest()["format"] == version
    if version == 1:
        expected["trials"] = [trial | {"checks": []} for trial in expected["trials"]]
        for method in expected["methods"].values():
            method |= {"group_labels": {"validation": "select"}, "validation_folds": 0}
    report = jttm.report(store.folder)
    assert all(report[key] == expected[key] for key in ("state", "work", "trials", "methods"))
    assert [own["verdict"] for own in report["comparisons"]] == [own["verdict"] for own in expected["comparisons"]]
    jttm.export(store.folder, tmp_path / "exported")
    assert jttm.predict(tmp_path / "exported", tmp_path / "data" / "test.jsonl", tmp_path / "labelled.jsonl") == 60

    prepare_folder(tmp_path / "study.yaml", store.folder)
    assert (store.manifest()["format"], remove_damaged(store), work_through(store)) == (FORMAT, [], [])
    assert summary(store) == report
    prepare_folder(tmp_path / "study.yaml", store.folder, {"search.trials": 3, "confirm.seeds": 0})
    assert [job.title for job in work_through(store) if job.method != "dfr"] == ["jtt-m trial 2"]
