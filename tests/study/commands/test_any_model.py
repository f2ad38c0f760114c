"""`evaluate` and `predict` with models that jttm did not train, and with predictions in columns."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest
from safetensors.numpy import load_file, save_file
from scipy.special import expit, softmax
from sklearn.metrics import f1_score, roc_auc_score
from transformers import AutoTokenizer

import jttm
from jttm.study.cli import main
from jttm.study.data.label_matching import table_label_of_each
from jttm.study.results import table_classifier
from tests.support.classifiers import edit_json, plain_logits, probability_rows, save_classifier, texts_of
from tests.support.data import write_jsonl

FIRST, SECOND = texts_of(60, 1), texts_of(60, 2)
SITE = {"groups.site.column": "site"}


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return save_classifier(tmp_path_factory.mktemp("any") / "model", balanced_on=[FIRST, SECOND])


@pytest.fixture(scope="module")
def pairs(model):
    """The model is right on every row, if it reads both texts in this order."""
    logits = plain_logits(model, FIRST, SECOND)
    return pd.DataFrame({"text": FIRST, "text_pair": SECOND, "label": np.array(["bad", "good"])[logits.argmax(axis=1)]})


def as_export(model, folder, text):
    description = {"format": 1, "text": text, "max_length": 64}
    (shutil.copytree(model, folder) / "jttm.json").write_text(json.dumps(description))
    return folder


def test_the_second_text_is_guessed_and_the_columns_are_shown(model, pairs):
    result = jttm.evaluate(model, pairs)
    assert (result["average"], result["columns"], result["warnings"]) == (1, ["text", "text_pair"], [])
    assert jttm.evaluate(model, pairs, overrides={"data.text": "text"})["average"] < 0.9


def test_class_numbers_are_not_matched_with_names(model, pairs, tmp_path, capsys):
    file = write_jsonl(tmp_path / "a.jsonl", pairs.assign(label=(pairs.label == "bad") * 1).to_dict("records"))
    assert main(["evaluate", str(model), str(file)]) == 2
    assert "--label-map" in capsys.readouterr().err
    assert main(["evaluate", str(model), str(file), "--label-map", "bad=1", "--label-map", "good=0"]) == 0
    shown = capsys.readouterr().out
    assert "accuracy is 100.0%" in shown
    assert "bad as 1, good as 0" in shown
    [warning] = jttm.evaluate(model, file, label_map={"bad": 0, "good": 1})["warnings"]
    assert "matched wrongly" in warning


@pytest.mark.parametrize(
    ("model_labels", "table_labels", "kind", "expected"),
    [
        (["LABEL_0", "LABEL_1"], ["0", "1"], "classes", ["0", "1"]),
        (["1", "0"], ["0", "1"], "classes", ["1", "0"]),
        (["B", "A", "C"], ["a", "b"], "classes", ["b", "a", "C"]),
        (["LABEL_0", "LABEL_1"], ["1", "2"], "classes", None),
        (["LABEL_0", "LABEL_1"], ["neg", "pos"], "classes", None),
        (["neg", "pos"], ["0", "1"], "classes", None),
        (["0", "1"], ["false", "true"], "score", ["false", "true"]),
        (["not spam", "spam"], ["ham", "Spam"], "score", ["ham", "Spam"]),
        (["0", "1"], ["ham", "spam"], "score", None),
        (["0", "1"], ["1", "2"], "score", None),
        (["a"], ["a", "b"], "answers", ["a"]),
        (["a", "b", "who knows"], ["a", "b"], "answers", ["a", "b", "(another answer)"]),
        (["a", "bee"], ["a", "b"], "answers", None),
        (["(no answer)"], ["a", "b"], "answers", None),
    ],
)
def test_labels_match_only_where_that_is_certain(model_labels, table_labels, kind, expected):
    if expected:
        assert table_label_of_each("m", model_labels, table_labels, {}, kind=kind) == expected
    else:
        with pytest.raises(jttm.InputError, match="--label-map"):
            table_label_of_each("m", model_labels, table_labels, {}, kind=kind)


def test_each_model_reads_its_own_columns(model, pairs, tmp_path):
    backwards = as_export(model, tmp_path / "backwards", ["text_pair", "text"])
    alone = jttm.evaluate(backwards, pairs)["average"]
    assert alone < 0.9
    result = jttm.evaluate(model, pairs, against=backwards)
    assert (result["average"], result["against"]["average"]) == (1, alone)
    result = jttm.evaluate(backwards, pairs, against=model)
    assert (result["average"], result["against"]["average"]) == (alone, 1)
    with pytest.raises(jttm.InputError, match="no column 'body'"):
        jttm.evaluate(model, pairs, against=as_export(model, tmp_path / "other", ["body"]))


def test_a_head_with_one_output_is_read_by_its_sign(tmp_path):
    folder = save_classifier(tmp_path / "one", labels=["LABEL_0"])
    logits = plain_logits(folder, FIRST)[:, 0]
    table = pd.DataFrame({"text": FIRST, "label": (logits > 0) * 1})
    result = jttm.evaluate(folder, table)
    assert (result["average"], result["labels"]) == (1, ["0", "1"])
    labelled = jttm.predict(folder, table, probabilities=True, as_dataframe=True, progress=False)
    np.testing.assert_allclose(labelled["probability_1"], expit(logits), atol=1e-4)


def test_truncated_rows_are_counted_in_every_block(model, monkeypatch):
    monkeypatch.setattr(table_classifier, "ROWS_AT_A_TIME", 7)
    rows = [{"text": text, "label": "bad"} for text in FIRST]
    lengths = np.array(list(map(len, AutoTokenizer.from_pretrained(model)(FIRST)["input_ids"])))
    assert (lengths == 9).any()
    result = jttm.evaluate(model, rows, overrides={"model.max_length": 9})
    assert result["truncated_rows"] == (lengths > 9).sum()
    assert f"{(lengths > 9).sum()} of the 60 rows" in result["warnings"][0]
    assert jttm.evaluate(model, [*rows, {"text": "a " * 99, "label": "bad"}])["truncated_rows"] == 1


def not_a_number(folder):
    weights = load_file(folder / "model.safetensors")
    save_file(weights | {"classifier.bias": np.full(2, np.nan, np.float32)}, folder / "model.safetensors")


def another_tokenizer(folder):
    tokenizer = AutoTokenizer.from_pretrained(folder)
    tokenizer.add_tokens(["film was"])
    tokenizer.save_pretrained(folder)


DAMAGE = {
    "multi-label model": lambda folder: edit_json(folder / "config.json", problem_type="multi_label_classification"),
    "predicts a number": lambda folder: edit_json(folder / "config.json", problem_type="regression"),
    "not a classifier": lambda folder: edit_json(folder / "config.json", architectures=["BertForTokenClassification"]),
    "id2label": lambda folder: edit_json(folder / "config.json", id2label={"1": "bad", "2": "good"}),
    "no config.json": lambda folder: (folder / "config.json").unlink(),
    "config.json": lambda folder: (folder / "config.json").write_text("{"),
    "cannot load": lambda folder: (folder / "model.safetensors").write_bytes(b"half"),
    "not numbers": not_a_number,
    "cannot run": another_tokenizer,
    "jttm.json: table": lambda folder: (folder / "jttm.json").write_text(
        json.dumps({"format": 1, "text": ["text"], "max_length": 9, "table": {"data": 3}})
    ),
    "is not a model": shutil.rmtree,
}


@pytest.mark.parametrize("cause", DAMAGE)
def test_a_folder_that_cannot_be_used_gets_one_message(model, pairs, tmp_path, capsys, cause):
    folder = shutil.copytree(model, tmp_path / "model")
    DAMAGE[cause](folder)
    file = write_jsonl(tmp_path / "rows.jsonl", pairs.to_dict("records"))
    capsys.readouterr()
    assert main(["evaluate", str(folder), str(file)]) == 2
    [line] = capsys.readouterr().err.splitlines()
    assert cause in line


def test_probability_columns_are_scored_without_any_text():
    table = pd.DataFrame(probability_rows(300)).rename(columns={"p_spam": "P Spam"})
    result = jttm.evaluate("columns:p_", table, overrides=SITE)
    is_right = (table["P Spam"] > 0.5) == (table.label == "spam")
    assert result["worst_group"] == pytest.approx(is_right.groupby([table.label, table.site]).mean().min())
    assert result["metrics"]["auc"] == pytest.approx(roc_auc_score(table.label, table["P Spam"]))
    assert jttm.evaluate("columns:p_", table.drop(columns="p_ham"), overrides=SITE)["groups"] == result["groups"]
    with pytest.raises(jttm.InputError, match="no column that looks like text"):
        jttm.evaluate("columns:p_", table, overrides={"groups.negation.words": "negation"})


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("columns:q_", {}, "no column named 'q_'"),
        ("columns:p_", {"p_ham": None}, "row 3: 'p_ham' holds no number"),
        ("columns:p_", {"p_ham": 85}, "between 0 and 1"),
        ("columns:p_", {"p_ham": 0.9, "p_spam": 0.9}, "add up to 1.8"),
        ("column:guess", {}, "no column 'guess'"),
        ("column:p_ham", {}, "never predicts"),
    ],
)
def test_columns_that_are_no_predictions_are_refused(name, change, message):
    rows = probability_rows(30)
    rows[3] |= change
    with pytest.raises(jttm.InputError, match=message):
        jttm.evaluate(name, rows)


def test_a_column_of_answers_is_never_taken_for_the_label():
    answers = ["HAM ", "spam", "", "I cannot tell", "ham", "spam"] * 10
    table = pd.DataFrame({"text": FIRST, "verdict": ["ham", "spam"] * 30, "label": answers})
    result = jttm.evaluate("column:label", table)
    assert (result["label_column"], result["average"]) == ("verdict", pytest.approx(2 / 3))
    assert (result["metrics"]["auc"], result["metrics"]["calibration_error"]) == (None, None)
    assert ["10 of 60 rows" in warning for warning in result["warnings"]] == [True, True]
    with pytest.raises(jttm.InputError, match="holds the model's predictions"):
        jttm.evaluate("column:label", table, overrides={"data.label": "label"})


def test_copies_of_a_row_do_not_narrow_the_intervals():
    generator = np.random.default_rng(0)
    texts = [" ".join(generator.choice(list("abcdefghijklmnop"), 30)) for _ in range(80)]
    rows = [row | {"text": text} for row, text in zip(probability_rows(80), texts, strict=True)]
    once, copied = (jttm.evaluate("columns:p_", table)["intervals"] for table in (rows, rows * 5))
    assert copied == once


def test_a_requirement_that_fails_gives_status_3(tmp_path, capsys):
    rows = probability_rows(300)
    table = pd.DataFrame(rows)
    predicted = np.where(table.p_spam > 0.5, "spam", "ham")
    north = table.site == "north"
    values = {
        "average": (predicted == table.label).mean(),
        "macro_f1": f1_score(table.label, predicted, average="macro"),
        "auc/spam in north": roc_auc_score(table.label[north], table.p_spam[north]),
        "spam/north": (predicted == "spam")[north & (table.label == "spam")].mean(),
    }
    command = [
        "evaluate",
        "columns:p_",
        str(write_jsonl(tmp_path / "a.jsonl", rows)),
        "--set",
        "groups.site.column=site",
    ]
    exact = [f"--require={metric}{sign}{value}" for metric, value in values.items() for sign in (">=", "<=")]
    assert main([*command, *exact]) == 0
    capsys.readouterr()
    assert main([*command, "--json", "--require", "average <= 99%", "--require", "worst_group>=0.99"]) == 3
    shown = capsys.readouterr()
    assert [each["passed"] for each in json.loads(shown.out)["requirements"]] == [True, False]
    assert "FAILED: worst_group>=0.99" in shown.err
    for bad in ("worst_group", "worst_grup>=0.5", "worst_group>0.5", "average<=70", "average>=nan"):
        assert main([*command, "--require", bad]) == 2
    assert not jttm.evaluate("column:guess", table.assign(guess=predicted), require="auc>=0")["passed"]


def test_a_requirement_uses_the_decision_of_a_calibrated_model(model, pairs, tmp_path):
    folder = as_export(model, tmp_path / "model", ["text", "text_pair"])
    edit_json(folder / "jttm.json", calibration={"temperature": 1, "offsets": {"bad": 0, "good": -3}})
    result = jttm.evaluate(folder, pairs, require=["recall/good>=1", "calibration_error<=1"])
    assert [each["value"] for each in result["requirements"]] == [1, result["metrics"]["calibration_error"]]


def test_predict_takes_every_model(model, pairs):
    options = {"as_dataframe": True, "progress": False}
    labelled = jttm.predict(model, pairs.drop(columns="label"), probabilities=True, **options)
    assert labelled["prediction"].tolist() == pairs["label"].tolist()
    expected = softmax(plain_logits(model, FIRST, SECOND), axis=1)
    np.testing.assert_allclose(labelled[["probability_bad", "probability_good"]], expected, atol=1e-4)
    pd.testing.assert_frame_equal(jttm.predict("columns:probability_", labelled, **options), labelled, atol=1e-5)
    assert jttm.predict("column:label", pairs, **options)["prediction"].tolist() == pairs["label"].tolist()
    single = jttm.predict(model, pairs, text="text_pair", **options)["prediction"] == "good"
    assert single.tolist() == (plain_logits(model, SECOND).argmax(axis=1) == 1).tolist()
