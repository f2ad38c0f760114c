import json
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import transformers

import jttm
from jttm.analysis.report.provenance import method_seconds
from jttm.trainables.methods.builtin import METHODS
from jttm.trainables.methods.study_methods import study_method
from jttm.trainables.metrics.scores import best_epoch
from jttm.trainables.pipeline.pipeline import Pipeline
from jttm.trainables.pipeline.planning import plan_stage2
from jttm.trainables.store.store import Store
from tests.support.data import generated_rows, toy_study, write_jsonl, write_study
from tests.support.methods import copy_example
from tests.support.studies import prepare_folder
from tests.support.tracking import assert_stores_agree, mlflow_runs

TRIALS = 3
FRESH_SEEDS = [1000, 1001]
shares_the_study = pytest.mark.xdist_group("every method")


@pytest.fixture(scope="module")
def study(tmp_path_factory, tiny_bert):
    root = tmp_path_factory.mktemp("methods")
    copy_example(root)
    sections = {"methods": [*METHODS, "my_module:MyMethod"], "search": {"strategy": "race", "trials": TRIALS}}
    settings = toy_study(root / "data", tiny_bert, **sections, confirm={"seeds": 2, "comparisons": [["dfr", "erm"]]})
    file = write_study(root / "study.yaml", settings)
    report = jttm.run(file, root / "out", progress=False)
    return SimpleNamespace(settings=settings, file=file, report=report, store=Store(root / "out"))


@shares_the_study
@pytest.mark.parametrize("name", [*METHODS, "my-method"])
def test_a_method_conforms(study, tmp_path, name):
    store = study.store
    method = study_method(store, name)
    result = study.report["methods"][name]
    trials = [trial for trial in study.report["trials"] if trial["method"] == name]
    assert [trial["state"] for trial in trials] == ["complete"] * (TRIALS if method.parameters else 1)
    assert set(result["params"]) == set(method.parameters)
    assert [run["seed"] for run in result["test"]] == FRESH_SEEDS

    # It repeats in another folder, whatever the test rows are.
    other_test = write_jsonl(tmp_path / "test.jsonl", generated_rows(40, seed=7))
    elsewhere = Pipeline(prepare_folder(study.file, tmp_path / "out", {"data.test": other_test})[0])
    again = elsewhere.run(name, result["params"], 0)
    assert again["test"] is None and best_epoch(again["evaluations"])["validation"] == result["validation"]

    # It reads the training groups if and only if the report says so.
    train = store.split("train")
    keys = {
        plan_stage2(store, store.manifest(), split, name, result["params"], 0).key
        for split in (train, replace(train, groups=replace(train.groups, mask=np.roll(train.groups.mask, 2, axis=0))))
    }
    assert (len(keys) == 2) == ("train" in result["group_labels"]) == (name in ("rwg", "group-dro"))

    # Plain transformers gives the exported model's test score.
    exported = jttm.export(store.folder, tmp_path / "model", method=name)
    rows = [json.loads(line) for line in Path(study.settings["data"]["test"]).read_text().splitlines()]
    classify = transformers.pipeline("text-classification", model=str(tmp_path / "model"), truncation=True)
    labels = classify([{"text": row["claim"], "text_pair": row["evidence"]} for row in rows])
    average = np.mean([answer["label"] == row["label"] for answer, row in zip(labels, rows, strict=True)])
    assert average == pytest.approx(exported["test"]["average"])
    is_fitted_on_validation = result["group_labels"]["validation"] == "fit"
    assert ("other folds" in (tmp_path / "model" / "README.md").read_text()) == is_fitted_on_validation
    assert is_fitted_on_validation == (name in ("class-offsets", "dfr", "group-refit"))


@shares_the_study
def test_the_report_and_mlflow_and_optuna_hold_every_method(study):
    store = study.store
    assert_stores_agree(store.folder)
    assert "encoder/loss" in mlflow_runs(store.folder)["group-refit trial 0"].data.metrics
    page = (store.folder / "report.html").read_text()
    assert (
        "cross-fitted for class-offsets, group-refit and dfr" in page
        and "train: fitted on, validation: to select" in page
    )
    assert "Outliers of jtt-m<" in page and "Outliers of jtt-random" not in page
    assert len(list((store.folder / "weights").iterdir())) == len(METHODS) + 1
    assert not (store.folder / "embeddings").exists()

    erm, dfr = ([trial for trial in store.trials() if trial["method"] == name] for name in ("erm", "dfr"))
    layers = [store.stage2(trial["runs"][0]).run() for trial in dfr]
    assert {run["encoder"] for run in layers} == set(erm[0]["runs"])
    assert method_seconds(store, dfr) == pytest.approx(
        method_seconds(store, erm) + sum(run["seconds"] for run in layers)
    )
