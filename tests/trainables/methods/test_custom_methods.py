"""Users' own methods, through whole studies without Ray."""

import sys

import numpy as np
import pytest
import safetensors.numpy

import jttm
from jttm.trainables.methods.loading import forget_loaded_methods
from jttm.trainables.methods.study_methods import copy_method_files, study_method
from jttm.trainables.store.store import Store
from tests.support.data import write_study
from tests.support.methods import copy_example, register, write_method
from tests.support.studies import prepare_folder, work_through


@pytest.fixture(autouse=True)
def forget_methods(monkeypatch):
    monkeypatch.setattr(sys, "dont_write_bytecode", True)  # a file is rewritten within one second
    yield
    forget_loaded_methods()
    sys.modules.pop("my_module", None)


def prepare(toy, tmp_path, *methods, **sections):
    file = write_study(tmp_path / "study.yaml", toy | {"methods": list(methods), "search": {"trials": 1}} | sections)
    return prepare_folder(file, tmp_path / "out")[0]


def trials_by_method(store):
    return {trial["method"]: trial for trial in store.trials()}


def test_the_example_trains_the_run_that_jtt_does_and_its_report_needs_no_code(toy, tmp_path):
    copy_example(tmp_path)
    store = prepare(toy, tmp_path, "jtt", "my_module:MyMethod", confirm={"seeds": 1})
    work_through(store)
    trials = trials_by_method(store)
    assert trials["my-method"]["params"] == {"erm_epochs": 2, "boost": 4}
    assert trials["my-method"]["runs"] == trials["jtt"]["runs"]

    (tmp_path / "my_module.py").unlink()
    forget_loaded_methods()
    result = jttm.report(store.folder)["methods"]["my-method"]
    assert result["description"] == "Upweight the rows that stage 1 gets wrong."
    assert "search.space.my-method.boost" in (store.folder / "report.html").read_text()
    assert jttm.export(store.folder, tmp_path / "model", method="my-method")["seed"] == 1000
    assert "my_module" not in sys.modules


def test_an_installed_package_registers_a_short_name(toy, tmp_path, monkeypatch):
    copy_example(tmp_path / "site")
    register(tmp_path / "site", "short", "my_module:MyMethod")
    monkeypatch.syspath_prepend(tmp_path / "site")
    store = prepare(toy, tmp_path, "short", search={"space": {"boost": [2, 3]}, "sampler": "grid"})
    assert store.manifest().searches["my-method"]["trials"] == 4
    assert type(study_method(store, "my-method")).__name__ == "MyMethod"

    register(tmp_path / "site", "short", "other:Method", package="other")
    with pytest.raises(jttm.InputError, match="write my_module:MyMethod or other:Method"):
        prepare(toy, tmp_path, "short")


def test_a_cluster_node_imports_the_study_folders_copy_with_its_neighbours(toy, tmp_path):
    (tmp_path / "helpers").mkdir()
    (tmp_path / "helpers" / "sizes.py").write_text("SIZE = 7")
    (tmp_path / "unrelated.py").write_text("PASSWORD = 'x'")
    store = prepare(toy, tmp_path, write_method(tmp_path, "from helpers.sizes import SIZE"))
    copy_method_files(store, store.manifest())
    for file in ("mine.py", "helpers/sizes.py"):
        (tmp_path / file).unlink()
    forget_loaded_methods()
    assert study_method(Store(store.folder, tmp_path / "node"), "mine").SIZE == 7
    assert b"PASSWORD" not in store.method_code().read("methods.zip")


def test_a_loss_and_a_refit_are_used_and_have_their_own_runs(toy, tmp_path):
    body = """
        needs_stage1 = True
        validation_folds = 2
        refit_parameters = ("bias",)
        parameters = {"erm_epochs": jttm.Int(1, 1, default=1), "bias": jttm.Choice(["first", "last"], default="last")}

        def loss(self, params, batch):
            return 0 * batch.losses.mean()

        def refit_last_layer(self, params, rows, layer, rng):
            return 0 * layer.weight, [1, 0] if params["bias"] == "first" else [0, 1]
    """
    store = prepare(toy, tmp_path, "erm", write_method(tmp_path, body), search={"sampler": "grid"})
    jobs = work_through(store)
    assert sum(job.spec.kind == "encoder" for job in jobs) == 1
    runs = [store.stage2(trial["runs"][0]) for trial in store.trials() if trial["method"] == "mine"]
    assert [set(run.predicted("validation")) for run in runs] == [{1}, {0}]
    assert [run.run()["evaluations"][0]["loss"] for run in runs] == [0, 0]
    jttm.export(store.folder, tmp_path / "model", method="mine")
    assert not np.any(safetensors.numpy.load_file(tmp_path / "model" / "model.safetensors")["classifier.weight"])


def test_a_new_version_of_a_method_is_not_mixed_with_the_old_one(toy, tmp_path):
    prepare(toy, tmp_path, write_method(tmp_path, "version = 1"))
    with pytest.raises(jttm.InputError, match="the method mine's version was 1, and is now 2"):
        prepare(toy, tmp_path, write_method(tmp_path, "version = 2"))


def test_check_data_gets_the_documented_attributes(toy, tmp_path):
    body = """
        def check_data(self, data):
            for split in (data.train, data.validation):
                sizes = f"{split.group_mask.shape} {len(split.labels)}"
                yield f"{data.label_names} {data.embedding_width} {split.groups[0]} {sizes}"
    """
    warnings = prepare(toy, tmp_path, write_method(tmp_path, body)).manifest().warnings
    assert warnings[-2:] == [f"['bad', 'good'] 16 bad/no negation ({rows}, 4) {rows}" for rows in (160, 80)]


WEIGHTS = "def sample_weights(self, params, context):\n    return "


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("import absent_package", r"cannot import the method mine:Mine: .*'absent_package' \(mine.py, line 7\)"),
        ("def broken(:", "cannot import the method mine:Mine: SyntaxError"),
        ("name = 'ERM'", "mine:Mine: its name 'ERM' belongs to a built-in method"),
        ("name = 'jtt-m-plus'", "belongs to a built-in method"),
        ("name = '../up'", "mine:Mine: `name` must be"),
        ("def sample_weight(self): pass", "did you mean `sample_weights`"),
        ("needs_stage1 = True", "`parameters` must have 'erm_epochs'"),
        ("parameters = {'x': (1, 2)}", "must be a jttm.Int, jttm.Float or jttm.Choice"),
        ("parameters = {'x': jttm.Float(2, 1, default=1)}", r"the method mine: parameters\['x'\]: low \(2\) is above"),
        (WEIGHTS + "np.ones((160, 1))", r"mine: Mine.sample_weights returned weights of shape \(160, 1\).*\(160,\)"),
        (WEIGHTS + "np.full(160, np.nan)", "mine: Mine.sample_weights returned weights with NaN .* 160 of 160"),
        (WEIGHTS + "-np.ones(160)", "negative weight"),
        (WEIGHTS + "np.ones(160) / 160", "an epoch of 1 rows from 160"),
        (WEIGHTS + "None", "is a `return` missing"),
        (WEIGHTS + "params['absent']", r"Mine.sample_weights raised KeyError: 'absent' \(mine.py, line 8\)"),
        (WEIGHTS + "context.stage1(1)", "the method mine: it calls context.stage1, so it must set needs_stage1"),
        ("def check_data(self, data): raise jttm.InputError('too few rows')", "the method mine: too few rows"),
        ("def check_data(self, data): raise jttm.InputError('examine it')", "the method mine: examine it"),
    ],
)
def test_a_faulty_method_is_refused_before_training_with_its_name_and_the_cause(toy, tmp_path, body, message):
    with pytest.raises(jttm.InputError, match=message):
        prepare(toy, tmp_path, write_method(tmp_path, body))
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ("absent:Mine", "put absent.py beside the study file, or install it"),
        ("mine:Other", "mine has no class 'Other'; it defines Mine"),
        ("mine:np", "must be a subclass of jttm.Method"),
        ("mine", "For your own method, write module:Class"),
        ("jtt-m-plus", "is now called group-refit"),
        ("mine:Mine()", "is not of the form module:Class"),
    ],
)
def test_an_entry_that_names_no_method_is_explained(toy, tmp_path, entry, message):
    write_method(tmp_path, "pass")
    with pytest.raises(jttm.InputError, match=message):
        prepare(toy, tmp_path, entry)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("def loss(self, params, batch): return batch.losses", r"Mine.loss returned a tensor of shape \(16,\)"),
        (WEIGHTS + "np.random.default_rng().uniform(1, 2, 160)", "different sample weights for the same trial"),
        (
            "validation_folds = 2\ndef refit_last_layer(self, *given): return given[2].weight.T, given[2].bias",
            "Mine.refit_last_layer returned a weight matrix of shape",
        ),
    ],
)
def test_a_fault_that_shows_only_in_training_stops_the_study(toy, tmp_path, body, message):
    store = prepare(toy, tmp_path, write_method(tmp_path, body))
    with pytest.raises(jttm.StudyFailed, match=message):
        work_through(store)
