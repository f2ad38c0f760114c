"""What `jttm check` measures."""

import json
import re

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from transformers import AutoTokenizer

import jttm
from jttm.analysis.report.terminal import result_text
from jttm.study.commands.estimate import speed, study_cost
from tests.support.data import generated_rows
from tests.support.studies import prepare_folder, work_through


def frame_of(study, split):
    return pd.read_json(study["data"][split], lines=True)


def test_margins_ties_and_cut_rows_equal_an_independent_calculation(toy, tiny_bert):
    checked, train = jttm.check(toy, overrides={"model.max_length": 12}), frame_of(toy, "train")
    for group, size in checked["splits"]["test"]["groups"].items():
        assert checked["splits"]["test"]["margins"][group] == pytest.approx(0.98 / np.sqrt(size + 1.96**2), rel=1e-3)

    negated = train.claim.str.endswith("not")
    tie = checked["attributes"]["negation"]
    assert tie["cramers_v"] == pytest.approx(
        stats.contingency.association(pd.crosstab(negated, train.label).to_numpy())
    )
    rows = train[negated == (tie["value"] == "negation")]
    assert (
        tie["share"] == pytest.approx((rows.label == tie["label"]).mean())
        and tie["share"] > tie["share_overall"] == 0.5
    )

    ids = AutoTokenizer.from_pretrained(tiny_bert)(list(train.claim), list(train.evidence))["input_ids"]
    assert checked["splits"]["train"]["cut"] == np.mean([len(row) > 12 for row in ids]) > 0.25
    assert any("model.max_length cuts about" in warning for warning in checked["warnings"])
    text = result_text("check", checked)
    assert f"{checked['splits']['train']['cut']:.1%}" in text and "±" in text and "predicts the label" in text


def test_shared_rows_that_are_kept_and_conflicting_labels_are_counted(tiny_bert):
    def rows(*texts):
        return [{"text": text, "label": "ab"[index % 2]} for index, text in enumerate(texts)]

    validation = rows("one", "five", "six", "")
    data = {"train": rows("One", "two", "three", "one ", "three", "four"), "validation": validation}
    data |= {"text": "text", "label": "label", "keep_shared_rows": True}
    checked = jttm.check({"data": data | {"test": validation[::-1]}, "model": {"name": tiny_bert, "max_length": 8}})
    assert [overlap["rows"] for overlap in checked["shared"]] == [1, 1, 4]
    assert [split["conflicts"] for split in checked["splits"].values()] == [2, 0, 0]
    assert {
        "test: data.keep_shared_rows keeps the rows whose text is also in train (1), which can inflate test scores",
        "train: 2 rows have a duplicate with a different label, such as row 0 and row 3",
        "test: the text is empty in 1 of 4 rows",
    } <= {warning.partition(";")[0] for warning in checked["warnings"]}
    assert json.loads(json.dumps(checked, allow_nan=False)) == checked


def test_a_tie_is_measured_in_validation_where_training_lacks_the_attribute(toy):
    validation = [row | {"source": row["label"], "same": 1} for row in generated_rows(20, 0)]
    groups = {name: {"column": name} for name in ("source", "same")}
    checked = jttm.check(toy, overrides={"data.validation": validation, "data.test": None, "groups": groups})
    assert checked["attributes"]["source"].items() >= {"split": "validation", "cramers_v": 1, "share": 1}.items()
    assert checked["attributes"]["same"] is None and "same has one value" in result_text("check", checked)


def test_the_estimate_counts_the_work_of_a_worked_case(toy, monkeypatch):
    monkeypatch.setattr(study_cost, "measure", lambda *given: speed.Speed("cpu", 10, 40, 2, 10**9))
    search = toy["search"] | {"trials": 3, "space": {"erm_epochs": 1, "upweight": [2, 4]}}
    study = toy | {"methods": ["erm", "jtt"], "search": search, "confirm": {"seeds": 1}, "resources": {"slots": 1}}
    estimate = jttm.check(study, estimate=True)["estimate"]
    # 2 of stage 1, and 2 of ERM and 4 of JTT with two epochs each; 160, 80 and 60 rows; 10% or 50% errors.
    trained = [2 * 160 + 2 * 320 + 4 * 320 * repeats for repeats in (1.2, 2)]
    predicted = 2 * 240 + 6 * 160 + 2 * 60
    assert estimate["slot_seconds"] == pytest.approx([8 * 2 + rows / 10 + predicted / 40 for rows in trained])
    assert (estimate["trainings"], estimate["bytes"] // 10**9, estimate["peak_bytes"] // 10**9) == (8, 2, 10)


def test_the_estimate_times_real_steps_and_is_near_a_real_studys_trainings(toy, tmp_path, monkeypatch):
    monkeypatch.setattr(speed, "SECONDS_TIMED", 1)
    study = toy | {"methods": ["erm"], "confirm": {"seeds": 1}}
    study["training"]["epochs"] = 10
    checked = jttm.check(study, estimate=True)
    store, _ = prepare_folder(study, tmp_path / "out")
    work_through(store)
    seconds = [folder.run()["seconds"] for folder in store.runs("stage2")]
    assert checked["estimate"]["trainings"] == len(seconds)
    assert 1 / 20 < checked["estimate"]["slot_seconds"][0] / sum(seconds) < 20  # other tests share the cores
    assert "rows a second" in result_text("check", checked) and "Disk: about" in result_text("check", checked)


def test_text_is_wrapped_to_a_terminal_and_whole_in_a_pipe(toy, monkeypatch):
    checked = jttm.check(toy) | {"warnings": ["many words " * 20 + "end"]}
    assert f"Warning: {checked['warnings'][0]}" in result_text("check", checked)
    monkeypatch.setenv("COLUMNS", "40")
    wrapped = result_text("check", checked).split("\n\n")[-1]
    assert max(map(len, wrapped.splitlines())) <= 40
    assert wrapped.split() == ["Warning:", *checked["warnings"][0].split()]


def test_a_model_that_cannot_read_the_training_texts_is_refused(toy):
    rows = [{"claim": "这款烤箱", "evidence": "ይህ ቡና film", "label": label} for label in ("bad", "good")]
    with pytest.raises(jttm.InputError, match=r"cannot read the text: \d+% of the training tokens.*model\.name"):
        jttm.check(toy, overrides={"data.train": rows})


@pytest.mark.parametrize(
    ("text", "share"), [("这款烤箱", "100%"), ("ይህ ቡና good film", "50%"), ("a good old long film 🎉", None)]
)
def test_text_that_the_tokenizer_does_not_know_gets_a_warning(toy, text, share):
    rows = [{"claim": text, "evidence": text, "label": label} for label in ("bad", "good")]
    warnings = jttm.check(toy, overrides={"data.test": rows})["warnings"]
    expected = [f"the share of unknown tokens is {share} in test; set model.name"] if share else []
    assert re.findall(r"the share of unknown.*model\.name", "\n".join(warnings)) == expected
