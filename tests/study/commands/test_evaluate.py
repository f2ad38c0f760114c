import json
import shutil

import numpy as np
import pandas as pd
import pytest
import torch
from transformers import AutoModelForSequenceClassification, pipeline

import jttm
from jttm.analysis.evaluation import ModelOutputs, compare_models
from jttm.study.cli import main
from jttm.study.results.extra_tests import score_extra_tests
from jttm.trainables.data.split import GroupKey, Groups, Split
from tests.support.data import generated_rows, toy_study, write_jsonl
from tests.support.pages import Page
from tests.support.studies import prepare_folder, work_through

ROWS = generated_rows(60, 60)  # the toy study's test split
COLUMNS = {"data.text": ["claim", "evidence"]}


@pytest.fixture(scope="module")
def exported(tiny_bert, tmp_path_factory):
    root = tmp_path_factory.mktemp("evaluate")
    study = toy_study(root / "data", tiny_bert, methods=["erm"], confirm={"seeds": 1})
    work_through(prepare_folder(study, root / "out")[0])
    return root / "model", jttm.export(root / "out", root / "model")


@pytest.fixture(scope="module")
def ordinary(tiny_bert, tmp_path_factory):
    """A half-precision classifier with three labels of its own, which jttm did not write."""
    folder = shutil.copytree(tiny_bert, tmp_path_factory.mktemp("ordinary") / "ordinary")
    torch.manual_seed(3)
    labels = {0: "awful", 1: "poor", 2: "GOOD"}
    AutoModelForSequenceClassification.from_pretrained(tiny_bert, id2label=labels).half().save_pretrained(folder)
    return folder


def test_an_export_scores_its_test_split_as_the_study_did(exported):
    model, description = exported
    result = jttm.evaluate(model, pd.DataFrame(ROWS))
    assert {key: result[key] for key in description["test"]} == description["test"]
    assert set(result["attributes"]["negation"]["values"]) == {"negation", "no negation"}
    count = result["groups"][result["worst_group_name"]]
    assert len(result["mistakes"]) == min(20, count["total"] - count["correct"]) > 0
    assert all(ROWS[row["row"]]["claim"] == row["texts"]["claim"] for row in result["mistakes"])


def test_an_export_is_repaired_with_its_own_columns_and_groups(exported, tmp_path):
    result = jttm.repair(exported[0], ROWS, tmp_path / "new", progress=False)
    assert (result["before"]["groups"], result["confirmed"]) == (exported[1]["test"]["groups"], False)
    old, new = (jttm.predict(each, ROWS, as_dataframe=True, progress=False) for each in (exported[0], tmp_path / "new"))
    pd.testing.assert_frame_equal(old, new)


def test_an_ordinary_model_is_scored_through_a_label_map(ordinary):
    with pytest.raises(jttm.InputError, match=r"labels 'bad', which .* never predicts.*--label-map"):
        jttm.evaluate(ordinary, ROWS, overrides=COLUMNS)
    result = jttm.evaluate(ordinary, ROWS, overrides=COLUMNS, label_map={"awful": "bad", "Poor": "bad"})
    classify = pipeline("text-classification", model=str(ordinary), dtype=torch.float32)
    answers = classify([{"text": row["claim"], "text_pair": row["evidence"]} for row in ROWS])
    right = [(answer["label"] == "GOOD") == (row["label"] == "good") for answer, row in zip(answers, ROWS, strict=True)]
    assert (result["labels"], result["average"]) == (["bad", "good"], pytest.approx(np.mean(right)))
    assert jttm.evaluate(ordinary, ROWS, label_map={"awful": "bad"})["labels"] == ["bad", "good", "poor"]


def test_the_command_compares_two_models_and_writes_a_page(exported, ordinary, tmp_path, capsys):
    rows = [row | {"site": f"<script>{index % 3}"} for index, row in enumerate(ROWS)]
    arguments = [exported[0], write_jsonl(tmp_path / "rows.jsonl", rows), "--against", ordinary]
    arguments += ["--label-map", "awful=bad", "--set", "groups={site: {column: site}, age: {column: age}}"]
    arguments = ["evaluate", *map(str, arguments), "--out", str(tmp_path / "page.html")]
    assert main([*arguments, "--json"]) == 0
    result = json.loads(capsys.readouterr().out)
    average = result["against"]["comparisons"][1]
    assert average["difference"] == pytest.approx(result["average"] - result["against"]["average"])
    assert ["groups.age" in warning for warning in result["warnings"]] == [True]
    assert main(arguments) == 0
    assert "Error rates (%) by site" in capsys.readouterr().out
    page = Page((tmp_path / "page.html").read_text())
    assert "script" not in page.tags
    assert "bad/<script>0" in page.texts


def test_bad_input_is_named_and_no_file_is_lost(exported, tiny_bert, tmp_path):
    (tmp_path / "notes.html").write_text("mine")
    cases = {
        "not a trained classifier": {"model": tiny_bert, "overrides": COLUMNS},
        "unknown table label 'goood'": {"label_map": {"good": "goood"}},
        "not an earlier evaluation": {"out": tmp_path / "notes.html"},
        "data.label": {"overrides": {"data.label": "verdict"}},
        "largest group": {"overrides": {"min_group_size": 99}},
    }
    for message, options in cases.items():
        with pytest.raises(jttm.InputError, match=message):
            jttm.evaluate(**{"model": exported[0], "file": ROWS} | options)
    assert (tmp_path / "notes.html").read_text() == "mine"


def test_an_export_whose_label_map_is_null_is_evaluated(exported, tmp_path):
    """Commit 323cbeb wrote that for the oldest study folders."""
    model, description = exported
    table = description["table"] | {"data": description["table"]["data"] | {"label_map": None}}
    copy = shutil.copytree(model, tmp_path / "model")
    (copy / "jttm.json").write_text(json.dumps(description | {"table": table}))
    assert jttm.evaluate(copy, ROWS)["groups"] == description["test"]["groups"]


@pytest.mark.filterwarnings("error::RuntimeWarning", "error::UserWarning")
def test_very_small_extra_tests_are_scored_with_every_group(toy, tmp_path):
    small = {"one": ROWS[:1], "two": ROWS[:2], "one class": ROWS[:12:2]}
    toy["data"]["extra_tests"] = {name: str(write_jsonl(tmp_path / f"{name}.jsonl", small[name])) for name in small}
    overrides = {"methods": ["erm", "jtt"], "search.trials": 1, "training.epochs": 1, "min_group_size": 10}
    warnings = [warning for warning in jttm.check(toy, overrides=overrides)["warnings"] if "all of them" in warning]
    assert [warning.partition(":")[0] for warning in warnings] == [f"data.extra_tests.{name}" for name in small]

    store, _ = prepare_folder(toy, tmp_path / "out", overrides)
    work_through(store)
    score_extra_tests(store)
    results = jttm.report(store.folder)["extra_tests"]
    assert [results[name]["rows"] for name in small] == [1, 2, 6]
    for result in results.values():
        scores = result["methods"]["jtt"]
        assert result["labels"] == ["bad", "good"]
        assert scores["worst_group"] == min(count["correct"] / count["total"] for count in scores["groups"].values())
        assert scores["against_erm"][0]["verdict"] == "inconclusive"


@pytest.mark.parametrize(
    ("rows", "message"),
    [([], ""), ([ROWS[0] | {"label": None}], "no row has a label"), ([ROWS[0] | {"label": "odd"}], "never predicts")],
)
def test_an_extra_test_that_cannot_be_scored_is_refused_before_training(toy, tmp_path, rows, message):
    toy["data"]["extra_tests"] = {"new": str(write_jsonl(tmp_path / "new.jsonl", rows))}
    with pytest.raises(jttm.InputError, match=rf"data\.extra_tests\.new: .*{message}"):
        prepare_folder(toy, tmp_path / "out")


def test_the_paired_interval_is_that_of_the_mean_difference():
    generator = np.random.default_rng(0)
    first = (generator.random(400) < 0.3).astype(int)
    second = np.where(generator.random(400) < 0.2, 1, first)
    groups = Groups([GroupKey("all", ())], ["all"], np.ones((400, 1), bool), min_size=1)
    split = Split(np.arange(400), np.zeros(400, int), groups)
    comparison = compare_models(split, *(ModelOutputs(each, None) for each in (first, second)))[1]
    differences = second - first
    margin = 1.96 * differences.std(ddof=1) / 20
    assert comparison["interval"] == pytest.approx(differences.mean() + np.array([-margin, margin]), abs=0.002)
    assert comparison["verdict"] == "better"


def test_predict_can_write_every_classs_probability(exported, tmp_path):
    for _ in range(2):  # the second time it replaces its own output
        jttm.predict(exported[0], ROWS, tmp_path / "out.csv", progress=False, probabilities=True)
    table = pd.read_csv(tmp_path / "out.csv")
    by_class = table[["probability_bad", "probability_good"]]
    np.testing.assert_allclose(by_class.sum(axis=1), 1, atol=1e-5)
    factors = np.exp([-exported[1]["calibration"]["offsets"][label] for label in ("bad", "good")])
    decided = (by_class * factors).to_numpy().argmax(axis=1)
    assert list(by_class.columns[decided]) == list("probability_" + table["prediction"])
    assert by_class.to_numpy()[np.arange(len(table)), decided].tolist() == table["prediction_probability"].tolist()
