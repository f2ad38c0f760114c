"""Truncated and lost files, and a full disk."""

import errno
import os
import shutil

import pytest

import jttm
from jttm.study.scheduler.repair import remove_damaged
from jttm.trainables.pipeline import pipeline
from jttm.trainables.store.store import Store
from tests.support.data import toy_study
from tests.support.studies import prepare_folder, summary, work_through

pytestmark = pytest.mark.slow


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
    ("pattern", "damage", "runs"),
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
def test_a_damaged_piece_leaves_the_rest_readable_and_is_rebuilt(whole, tmp_path, pattern, damage, runs):
    study, original = whole
    folder = shutil.copytree(original.folder, tmp_path / "out")
    damage(min(folder.glob(pattern)))
    assert len(summary(Store(folder))["trials"]) >= 3 and jttm.status(folder)["state"] == "interrupted"

    store, _ = prepare_folder(study, folder)
    warnings = remove_damaged(store)
    assert len(work_through(store)) == runs
    assert summary(store) == summary(original)
    assert store.root.stamps().keys() == original.root.stamps().keys()
    if runs:
        assert pattern.rpartition("/")[2] in warnings[0]
    jttm.export(folder, tmp_path / "model")


def test_the_report_and_export_name_the_damage_and_the_fix(whole, tmp_path):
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

    def fill(models, model, folder):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as patch, pytest.raises(jttm.StudyFailed, match=r"the disk is full .* run the study"):
        patch.setattr(pipeline.StudyModels, "save", fill)
        work_through(store)
    assert [trial["state"] for trial in summary(store)["trials"]] == ["complete"] * 2
    assert not {job.key for job in first} & {job.key for job in work_through(store)}
    assert summary(store) == summary(original)
