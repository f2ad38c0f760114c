"""What earlier releases wrote must stay usable: run keys, study folders and exported models."""

import json
import tarfile
from dataclasses import dataclass

import pytest

import jttm
from jttm.study.config import training as training_settings
from jttm.study.scheduler.repair import remove_damaged
from jttm.trainables.config import study_config
from jttm.trainables.parameters import Number
from jttm.trainables.pipeline.planning import plan_stage2
from jttm.trainables.store.store import FORMAT, Store
from tests.support.commands import ROOT
from tests.support.studies import prepare_folder, summary, work_through

JTT = {"erm_epochs": 2, "upweight": 2.5}
JTT_M = JTT | {"mahalanobis_threshold": 0.9}
# Computed by commit 77d2e8e on study-2.tar.xz: the key of a search run on seed 0, and of a confirmation on seed 1000.
RELEASED_KEYS = [
    ("erm", {}, "186b35c9a740d181fc0f", "7d1ad1608a4ff37bd684"),
    ("jtt", JTT, "225ee39160323ac11df3", "fac59413ab298dc642cd"),
    ("jtt-m", JTT_M, "2c9185bd7db97c3b851e", "c3bbc12feb3f6ae7a652"),
    ("jtt-random", JTT_M, "30dab8057a85b47358a1", "9c0e9c850465d6671e8c"),
    ("jtt-m-plus", {"plus_length": 2, "plus_penalty": 0.1}, "8df76599f92d397810ac", "673c9711b4cb9ca0389b"),
    ("group-refit", {"plus_length": 2, "plus_penalty": 0.1}, "8df76599f92d397810ac", "673c9711b4cb9ca0389b"),
    ("rwg", {}, "ff917889b868fbc031a1", "9584713808a4b6dc5560"),
    ("group-dro", {"dro_step": 0.01}, "ceaac0caf9ef520df9ec", "11d4fcf42b1b304a3ddd"),
    ("dfr", {"dfr_c": 3.0}, "7f8e69fc3e7d6b2628f3", "c917cd7a94170c10b937"),
    ("afr", {"afr_gamma": 1.0, "afr_penalty": 0.01}, "854f67901bbaa5d7ec7d", "a9aab92669d0fbb98f70"),
]


def unpack(name, folder):
    with tarfile.open(ROOT / "tests" / "formats" / f"{name}.tar.xz") as archive:
        archive.extractall(folder, filter="data")


@pytest.fixture
def released(tmp_path):
    unpack("study-2", tmp_path)
    return Store(tmp_path / "out")


def run_key(store, method, params, seed=0, confirm=False):
    return plan_stage2(store, store.study_config(), store.split("train"), method, params, seed, confirm).key


@pytest.mark.parametrize(("method", "params", "search_key", "confirm_key"), RELEASED_KEYS)
def test_a_methods_run_keys_are_the_released_ones(released, method, params, search_key, confirm_key):
    assert run_key(released, method, params) == search_key
    assert run_key(released, method, params, seed=1000, confirm=True) == confirm_key


def test_the_keys_of_stage_1_and_of_searched_settings_are_the_released_ones(released):
    assert released.study_config().stage1_key(0) == "6e25d3d9bfee6666f68f"
    searched = {"learning_rate": 1e-4, "epochs": 3, "precision": "bf16"}
    assert run_key(released, "erm", searched) == "6eb43e7ff07274546429"


def test_a_training_setting_added_later_changes_keys_only_when_it_is_used(released, tmp_path, monkeypatch):
    @dataclass(frozen=True)
    class Later(study_config.TrainingConfig):
        label_smoothing: float = 0.0

    monkeypatch.setattr(study_config, "TrainingConfig", Later)
    monkeypatch.setattr(training_settings, "TrainingConfig", Later)
    monkeypatch.setitem(study_config.TRAINING_RULES, "label_smoothing", Number(0, 1))
    with pytest.raises(jttm.InputError, match=r"training\.label_smoothing was 0\.0, and is now 0\.1"):
        prepare_folder(tmp_path / "study.yaml", released.folder, {"training.label_smoothing": 0.1})

    prepare_folder(tmp_path / "study.yaml", released.folder)
    assert released.manifest()["recipe"]["training"]["label_smoothing"] == 0
    assert work_through(released) == []
    assert run_key(released, "erm", {"label_smoothing": 0.1}) != run_key(released, "erm", {})


def test_an_exported_model_of_format_1_predicts_as_it_did(tmp_path):
    """The archive holds generated rows, a tiny model exported by commit 77d2e8e, and that commit's predictions."""
    unpack("model-1", tmp_path)
    jttm.predict(tmp_path / "model", tmp_path / "test.jsonl", tmp_path / "now.jsonl", progress=False)
    now, then = (
        [json.loads(line) for line in (tmp_path / name).read_text().splitlines()]
        for name in ("now.jsonl", "predictions.jsonl")
    )
    assert len(now) == 60
    assert now == [pytest.approx(row, abs=2e-4) for row in then]


def rounded(report):
    """A race's estimates are computed again, and their last digits depend on the processor."""
    return json.loads(json.dumps(report), parse_float=lambda number: round(float(number), 9))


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
    assert all(report[key] == expected[key] for key in ("state", "work", "trials"))
    assert report["methods"].keys() == expected["methods"].keys()
    assert all(report["methods"][name].items() >= method.items() for name, method in expected["methods"].items())
    assert [row["verdict"] for row in report["comparisons"]] == [row["verdict"] for row in expected["comparisons"]]
    jttm.export(store.folder, tmp_path / "exported")
    assert jttm.predict(tmp_path / "exported", tmp_path / "data" / "test.jsonl", tmp_path / "labelled.jsonl") == 60

    prepare_folder(tmp_path / "study.yaml", store.folder)
    assert (store.manifest()["format"], remove_damaged(store), work_through(store)) == (FORMAT, [], [])
    renewed = dict.fromkeys(("warnings", "metrics", "reliance"))  # warnings are worded anew, and the others added
    assert rounded(summary(store) | renewed) == rounded(report | renewed)
    assert summary(store)["metrics"]["methods"].keys() == report["methods"].keys()
    trials = store.manifest()["searches"]["jtt-m"]["trials"]
    stored = {run.name for run in store.runs("stage2")}
    prepare_folder(tmp_path / "study.yaml", store.folder, {"search.trials": trials + 1, "confirm.seeds": 0})
    jobs = [job for job in work_through(store) if job.method != "dfr"]
    assert not stored & {job.key for job in jobs}
    expected_titles = [f"{name} trial {trials}" for name in ("jtt-m", "my-method") if name in expected["methods"]]
    assert [job.title for job in jobs if "race" not in job.title] == expected_titles
