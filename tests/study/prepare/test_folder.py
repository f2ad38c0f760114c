import json
import re
from pathlib import Path

import pytest

import jttm
from tests.support.data import generated_rows, write_jsonl
from tests.support.studies import prepare_folder


@pytest.mark.parametrize(
    ("override", "difference"),
    [
        ("training.epochs=3", "training.epochs was 2, and is now 3"),
        ("stage1.optimizer=sgd", "stage1.optimizer was adamw, and is now sgd"),
        ("model.max_length=16", "model.max_length was 32, and is now 16"),
        ("count_missing_groups=false", "count_missing_groups was True, and is now False"),
        ("seed=1", "seed was 0, and is now 1"),
        ("search.space.upweight=2", "search.space.upweight was"),
        ("search.space.epochs=[1, 2]", "search.space.epochs was not searched"),
        ("methods=[erm, jtt]", "method jtt-m was listed, and is now absent"),
        ("groups={}", "the fingerprint of data.validation was"),
    ],
)
def test_a_changed_study_is_refused_with_the_difference(toy, tmp_path, override, difference):
    store, _ = prepare_folder(toy, tmp_path / "out")
    before = store.manifest()
    with pytest.raises(jttm.InputError, match=re.escape(difference)):
        jttm.run(toy, store.folder, overrides=[override])
    assert store.manifest() == before


def test_changed_data_is_refused(toy, tmp_path):
    prepare_folder(toy, tmp_path / "out")
    write_jsonl(Path(toy["data"]["train"]), generated_rows(160, seed=1))
    with pytest.raises(jttm.InputError, match=r"fingerprint of data\.train"):
        jttm.run(toy, tmp_path / "out")


@pytest.mark.parametrize("name", ["study.json", "mlflow.db", "corpus"])
def test_a_users_own_files_are_not_overwritten(toy, tmp_path, name):
    (tmp_path / name).write_text("{}")
    with pytest.raises(jttm.InputError, match="is not a study folder"):
        jttm.run(toy, tmp_path)
    assert (tmp_path / name).read_text() == "{}"


def test_a_newer_format_is_refused_by_name(toy, tmp_path):
    store, _ = prepare_folder(toy, tmp_path / "out")
    (store.folder / "study.json").write_text(json.dumps({"format": 99, "recipe": None}))
    with pytest.raises(jttm.InputError, match="format version 99"):
        jttm.report(store.folder)
