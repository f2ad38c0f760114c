"""What earlier releases wrote must stay usable: run keys, study folders and exported models."""

import json
import tarfile
from dataclasses import dataclass, replace

import pytest

import jttm
from jttm.study.scheduler.repair import remove_damaged
from jttm.trainables import keys
from jttm.trainables.pipeline.planning import plan_stage2
from jttm.trainables.spec import TrainingConfig
from jttm.trainables.store.migrations import FORMAT, RENAMED
from jttm.trainables.store.store import Store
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
    ("group-refit", {"epoch_multiplier": 2, "refit_penalty": 0.1}, "8df76599f92d397810ac", "673c9711b4cb9ca0389b"),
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
    return plan_stage2(store, store.manifest(), store.split("train"), method, params, seed, confirm).spec.key


@pytest.mark.parametrize(("method", "params", "search_key", "confirm_key"), RELEASED_KEYS)
def test_a_methods_run_keys_are_the_released_ones(released, method, params, search_key, confirm_key):
    assert run_key(released, method, params) == search_key
    assert run_key(released, method, params, seed=1000, confirm=True) == confirm_key


def test_the_keys_of_stage_1_and_of_searched_settings_are_the_released_ones(released):
    assert keys.stage1_key(released.manifest(), 0) == "6e25d3d9bfee6666f68f"
    searched = {"learning_rate": 1e-4, "epochs": 3, "precision": "bf16"}
    assert run_key(released, "erm", searched) == "6eb43e7ff07274546429"


def test_a_training_setting_added_later_changes_keys_only_when_it_is_used(released, monkeypatch):
    @dataclass(frozen=True)
    class Later(TrainingConfig):
        label_smoothing: float

    def key_with(label_smoothing):
        stage1 = Later(**vars(manifest.spec.stage1), label_smoothing=label_smoothing)
        return keys.stage1_key(replace(manifest, spec=replace(manifest.spec, stage1=stage1)), 0)

    manifest = released.manifest()
    monkeypatch.setitem(keys.OMITTED, "label_smoothing", 0.0)
    assert key_with(0.0) == keys.stage1_key(manifest, 0) != key_with(0.1)


def test_the_old_name_of_group_refit_is_known_only_to_the_migrations():
    sources = [
        path for name in ("study", "trainables", "search_spaces", "analysis") for path in (ROOT / name).rglob("*.*")
    ]
    texts = {path.name: path.read_text() for path in sources if path.suffix in (".py", ".yaml", ".jinja")}
    assert [name for name, text in texts.items() if "jtt-m-plus" in text or "plus_length" in text] == ["migrations.py"]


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


def stored_format(store):
    return json.loads((store.folder / "study.json").read_text())["format"]


def rounded(report):
    """A race's estimates are computed again, and their last digits depend on the processor."""
    return json.loads(json.dumps(report), parse_float=lambda number: round(float(number), 9))


@pytest.mark.parametrize("version", range(1, FORMAT + 1))
def test_a_folder_of_each_released_format_opens_whole_and_is_migrated_when_it_runs(tmp_path, version):
    """The archive holds generated data, a model with random weights, and a study and its report in that format."""
    with tarfile.open(ROOT / "tests" / "formats" / f"study-{version}.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    store, expected = Store(tmp_path / "out"), json.loads((tmp_path / "report.json").read_text())
    assert stored_format(store) == version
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
    assert (stored_format(store), remove_damaged(store), work_through(store)) == (FORMAT, [], [])
    renewed = dict.fromkeys(("warnings", "metrics", "reliance"))  # warnings are worded anew, and the others added
    migrated = summary(store)
    if report["reliance"] is None:  # The rules and slices are added, and the summary may name one of them.
        for each in (report, migrated):
            each["recommendation"] |= dict.fromkeys(("below_worst_group", "summary"))
    assert rounded(migrated | renewed) == rounded(report | renewed)
    assert summary(store)["metrics"]["methods"].keys() == report["methods"].keys()
    trials = store.manifest().searches["jtt-m"]["trials"]
    stored = {run.name for run in store.runs("stage2")}
    prepare_folder(tmp_path / "study.yaml", store.folder, {"search.trials": trials + 1, "confirm.seeds": 0})
    jobs = [job for job in work_through(store) if job.spec.method not in ("dfr", "class-offsets")]
    assert not stored & {job.key for job in jobs}
    expected_titles = [f"{name} trial {trials}" for name in ("jtt-m", "my-method") if name in expected["methods"]]
    assert [job.title for job in jobs if "race" not in job.title] == expected_titles


def scores_of(report):
    """Return each trial's and each method's scores, with the method that was renamed under today's name."""
    text = json.dumps([report["trials"], report["methods"]])
    for old, new in RENAMED.items():
        text = text.replace(old, new)
    trials, methods = json.loads(text)
    by_trial = {(each["method"], each["number"]): (each["params"], each["validation"]) for each in trials}
    return by_trial, {name: (each["trial"], each["test"]) for name, each in methods.items()}


def assert_extends_without_retraining(study, store, overrides):
    stored = {run.name for stage in ("stage1", "stage2") for run in store.runs(stage)}
    before = len(store.trials())
    prepare_folder(study, store.folder, overrides)
    # A finished study has no weights of the search's encoders, so a new refit has to make those again.
    assert not stored & {job.key for job in work_through(store) if job.spec.kind != "encoder" and not job.for_weights}
    assert len(store.trials()) > before


def test_a_folder_with_the_old_method_name_resumes_from_a_file_that_says_group_refit(tmp_path):
    """Commit 77d2e8e wrote the folder and its report, with the method under its first name."""
    unpack("study-2-renamed-method", tmp_path)
    store, file = Store(tmp_path / "out"), tmp_path / "study.yaml"
    expected = scores_of(json.loads((tmp_path / "report.json").read_text()))
    assert scores_of(summary(store)) == expected
    with pytest.raises(jttm.InputError, match="is now called group-refit"):
        prepare_folder(file, store.folder)

    file.write_text(file.read_text().replace("jtt-m-plus", "group-refit").replace("plus_penalty", "refit_penalty"))
    prepare_folder(file, store.folder)
    assert work_through(store) == []
    assert scores_of(summary(store)) == expected
    assert store.manifest().spec.search.threshold_scale == "quantile"
    assert_extends_without_retraining(file, store, {"search.trials": 3, "confirm.seeds": 0})


def test_a_released_folder_of_a_table_resumes_with_its_found_groups_and_its_kept_file(tmp_path):
    """Commit 323cbeb wrote the folder in /study, with `jttm run TABLE`: group-refit, a race and found groups."""
    unpack("study-3-from-table", tmp_path)
    store, table = Store(tmp_path / "out"), tmp_path / "data" / "claims.csv"
    expected = json.loads((tmp_path / "report.json").read_text())
    report = summary(store)
    assert scores_of(report) == scores_of(expected)
    assert all(report[key] == expected[key] for key in ("groups", "shortcuts", "extra_tests"))

    moved = {"model.name": tmp_path / "model", "data.extra_tests.other": tmp_path / "data" / "test.csv"}
    _, manifest = prepare_folder(table, store.folder, moved)
    assert work_through(store) == []
    assert scores_of(summary(store)) == scores_of(expected)
    assert manifest.spec.discovery.found_groups and manifest.late_changes == []
    assert "epoch_multiplier: 1" in store.study_file()
    assert_extends_without_retraining(table, store, {"search.trials": 5, "confirm.seeds": 0})
