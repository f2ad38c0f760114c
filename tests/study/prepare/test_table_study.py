"""The folder of `jttm run TABLE`."""

import json
import shutil

import pytest

import jttm
from jttm.study.prepare import folder
from jttm.study.results.next_study import write_next_study
from jttm.trainables.store.records import activity
from jttm.trainables.store.store import NEXT_STUDY_FILE, STUDY_FILE, Store
from tests.support.data import generated_rows
from tests.support.studies import prepare_folder, summary, work_through
from tests.support.table_forms import delimited, saved


def claims(path, count=600, seed=0):
    path.parent.mkdir(parents=True, exist_ok=True)
    return saved(path, delimited(generated_rows(count, seed)))


def contents(path):
    return {file: file.read_bytes() for file in path.rglob("*") if file.is_file() and ".locks" not in file.parts}


@pytest.fixture
def quick(tiny_bert):
    return {"model.name": tiny_bert, "model.max_length": 32, "methods": ["erm"], "confirm.seeds": 0}


@pytest.fixture
def trained(tmp_path, quick):
    store, _ = prepare_folder(claims(tmp_path / "data" / "claims.csv"), tmp_path / "out", quick)
    work_through(store)
    return store


def test_before_anything_has_trained_the_guesses_are_made_again(tmp_path, quick):
    rows = [
        {"text": row["claim"], "toxicity": n % 10 / 10, "shelf": n % 3} for n, row in enumerate(generated_rows(300, 0))
    ]
    table = saved(tmp_path / "rows.csv", delimited(rows))
    store, first = prepare_folder(table, tmp_path / "out", quick)
    assert (first.spec.data.label, first.spec.data.label_threshold) == ("toxicity", 0.5)
    for overrides in (["data.label=shelf"], []):
        _, manifest = prepare_folder(table, store.folder, overrides)
        assert (manifest.labels, manifest.spec.data.label_threshold) == (["0", "1", "2"], None)
        assert set(store.split("train").labels) == {0, 1, 2} and "label_threshold" not in store.study_file()
        assert manifest.spec.model == first.spec.model


def test_after_training_another_label_is_refused_and_nothing_changes(trained, tmp_path):
    before = contents(trained.folder)
    with pytest.raises(jttm.InputError, match="holds another study"):
        prepare_folder(tmp_path / "data" / "claims.csv", trained.folder, ["data.label_map={bad: good, good: bad}"])
    assert contents(trained.folder) == before


def test_a_later_override_is_kept_and_so_are_the_users_comments(trained, tmp_path):
    table = tmp_path / "data" / "claims.csv"
    (trained.root / STUDY_FILE).write(f"# Mine.\n{trained.study_file()}".encode())
    prepare_folder(table, trained.folder, ["methods=[erm, jtt]", "search.trials=2"])
    _, manifest = prepare_folder(table, trained.folder)
    assert {name: plan["trials"] for name, plan in manifest.searches.items()} == {"erm": 1, "jtt": 2}
    assert jttm.check(trained.folder / STUDY_FILE)["trials"] == {"erm": 1, "jtt": 2}
    assert trained.study_file().startswith("# Mine.\n# Guessed: ")


@pytest.mark.parametrize("is_first_run", [True, False])
def test_no_secret_is_stored(trained, tmp_path, quick, is_first_run):
    out = tmp_path / "new" if is_first_run else trained.folder
    servers = {
        "tracking.mlflow": "http://me:hush@127.0.0.1:9?token=hush",
        "tracking.optuna": "sqlite:////a.db?key=hush",
    }
    store, _ = prepare_folder(tmp_path / "data" / "claims.csv", out, quick | servers)
    assert "http://127.0.0.1:9" in store.study_file()
    assert [file for file, content in contents(out).items() if b"hush" in content] == []


def test_a_relative_override_is_found_from_another_directory(tmp_path, quick, monkeypatch):
    claims(tmp_path / "a" / "claims.csv")
    claims(tmp_path / "a" / "test.csv", 100, seed=1)
    monkeypatch.chdir(tmp_path / "a")
    store, first = prepare_folder("claims.csv", "out", quick | {"data.test": "test.csv"})
    work_through(store)
    monkeypatch.chdir(tmp_path)
    assert prepare_folder("a/claims.csv", "a/out")[1] == first


@pytest.mark.parametrize("move", [shutil.move, shutil.copytree])
@pytest.mark.parametrize("is_trained", [True, False])
def test_the_data_and_the_folder_can_move_together(tmp_path, tiny_bert, quick, move, is_trained):
    old, new = tmp_path / "old", tmp_path / "deeper" / "new"
    files = {
        "data.test": claims(old / "data" / "test.csv", 100, seed=1),
        "data.extra_tests.more": claims(old / "more.csv", 100, seed=2),
        "model.name": shutil.copytree(tiny_bert, old / "model"),
    }
    overrides = quick | files | {"data.keep_shared_rows": True}
    store, first = prepare_folder(claims(old / "data" / "claims.csv"), old / "out", overrides)
    if is_trained:
        work_through(store)
    new.parent.mkdir()
    move(old, new)
    for _ in range(2):
        store, manifest = prepare_folder(new / "data" / "claims.csv", new / "out")
        assert manifest.fingerprints == first.fingerprints
        assert (work_through(store, stop_after=int(is_trained)), store.has_training()) == ([], is_trained)
    assert jttm.check(new / "out" / STUDY_FILE)["splits"]["test"]["rows"] == 100


def test_the_folder_can_move_alone(trained, tmp_path):
    (tmp_path / "runs").mkdir()
    store, _ = prepare_folder(tmp_path / "data" / "claims.csv", shutil.move(trained.folder, tmp_path / "runs" / "old"))
    assert work_through(store) == []


def test_a_second_command_changes_nothing_while_the_first_holds_the_lock(tmp_path, quick, monkeypatch):
    monkeypatch.setattr(folder, "LOCK_WAIT_SECONDS", 0)
    table, store = claims(tmp_path / "claims.csv"), Store(tmp_path / "out")
    for _ in ("before the first has written anything", "after that"):
        with store.lock("run"):
            before = contents(store.folder)
            with pytest.raises(jttm.InputError, match="another jttm is running"):
                prepare_folder(table, store.folder, quick | {"search.trials": 9})
            assert contents(store.folder) == before
        prepare_folder(table, store.folder, quick)


@pytest.mark.parametrize("other", ["data", "data/other.csv", "data/*.csv"])
def test_another_table_is_refused_also_if_it_is_the_parent_folder(trained, tmp_path, other):
    claims(tmp_path / "data" / "other.csv", seed=1)
    with pytest.raises(jttm.InputError, match=r"holds a study of .*claims\.csv, not of"):
        prepare_folder(tmp_path / other, trained.folder)


def test_a_study_file_of_the_user_is_not_overwritten(tmp_path, quick):
    saved(tmp_path / STUDY_FILE, "mine")
    with pytest.raises(jttm.InputError, match="give that file, or choose a new folder"):
        prepare_folder(claims(tmp_path / "claims.csv"), tmp_path, quick)
    assert (tmp_path / STUDY_FILE).read_text() == "mine"


@pytest.mark.parametrize(
    ("table", "out", "is_refused"),
    [
        ("texts", "texts/run", True),
        ("texts", "texts", True),
        ("tables/**/*.csv", "tables/run", True),
        ("tables/*/*/*.csv", "tables/run", True),
        ("tables/*/*/*.csv", "run", False),
        ("tables/a/b/*.csv", "tables/a/b/run", False),
    ],
)
def test_a_study_folder_that_would_be_read_as_data_is_refused(tmp_path, quick, table, out, is_refused):
    claims(tmp_path / "tables" / "a" / "b" / "claims.csv")
    for number, row in enumerate(generated_rows(40, 0)):
        (tmp_path / "texts" / row["label"]).mkdir(parents=True, exist_ok=True)
        saved(tmp_path / "texts" / row["label"] / f"{number}.txt", row["claim"])
    if is_refused:
        with pytest.raises(jttm.InputError, match="would be read as part of"):
            prepare_folder(tmp_path / table, tmp_path / out, quick)
    else:
        assert prepare_folder(tmp_path / table, tmp_path / out, quick)[1].labels == ["bad", "good"]
    assert Store(tmp_path / out).exists() != is_refused


def test_next_months_file_gets_the_found_groups_and_the_winning_settings(tmp_path, quick):
    search = {"methods": ["erm", "jtt-m"], "search.trials": 2, "training.learning_rate": 3e-3}
    unchecked = {"data.verbatim": True, "data.find_families": False, "data.keep_shared_rows": True}
    january = claims(tmp_path / "january.csv", 900)
    store, first = prepare_folder(january, tmp_path / "january", quick | search | unchecked)
    work_through(store)
    store.write_activity(activity("finished"))
    report = summary(store)
    report["recommendation"]["method"] = "jtt-m"
    write_next_study(store, report)

    february = {"data.train": claims(tmp_path / "february.csv", 700, seed=1)}
    _, second = prepare_folder(store.folder / NEXT_STUDY_FILE, tmp_path / "february", february)
    data = second.spec.data
    assert (data.verbatim, data.find_families, data.keep_shared_rows) == (False, True, False)
    assert second.spec.groups == first.spec.discovery.found_groups != {}
    assert (second.shortcuts, second.spec.training) == (None, first.spec.training)
    assert second.spec.search.threshold_scale == "error_share"
    plan = second.searches["jtt-m"]
    assert (plan["trials"], plan["first"]) == (1, json.loads(json.dumps(report["methods"]["jtt-m"]["params"])))
