"""An exported model's decision and its calibrated probabilities, in everything that runs it."""

import json
import random
import re

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.metrics import roc_auc_score
from transformers import AutoModelForSequenceClassification, AutoTokenizer

import jttm
from jttm.study.commands.registry import save_served_model
from jttm.study.results import export
from jttm.study.results.extra_tests import score_extra_tests
from jttm.trainables.metrics.classification import calibration_error
from tests.support.data import WORDS, toy_study, write_jsonl
from tests.support.studies import prepare_folder, work_through

pytestmark = pytest.mark.slow

CUES = {"common": "good", "rare": "bad", "usual": "not"}
COLUMNS = [f"probability_{label}" for label in CUES]


def rows_of(counts, seed):
    """A word tells the label in 60% of the rows, and is random in the others."""
    generator = random.Random(seed)
    rows = []
    for label, count in zip(CUES, counts, strict=True):
        for _ in range(count):
            cue = CUES[label if generator.random() < 0.6 else generator.choice(list(CUES))]
            rows.append({"claim": generator.choice(WORDS[3:]), "evidence": f"{cue} {cue}", "label": label})
    return rows


NEW_ROWS = rows_of([750, 50, 200], seed=2)


def train(root, encoder, method, validation_counts, freeze):
    study = toy_study(root / "data", encoder, methods=["erm", method], groups={}, search={"trials": 2})
    write_jsonl(root / "data" / "train.jsonl", rows_of([450, 30, 120], seed=0))
    write_jsonl(root / "data" / "validation.jsonl", rows_of(validation_counts, seed=1))
    new = write_jsonl(root / "data" / "test.jsonl", NEW_ROWS)
    study["data"]["extra_tests"] = {"new": str(new)}
    study["model"]["freeze"] = freeze
    store, _ = prepare_folder(study, root / "out")
    work_through(store)
    return store


@pytest.fixture(
    scope="module",
    params=[("class-offsets", [450, 30, 120], True), ("group-refit", [150, 150, 150], False)],
    ids=["frozen with offsets", "refitted on balanced rows"],
)
def exported(request, tiny_bert, tmp_path_factory):
    root = tmp_path_factory.mktemp("calibrated")
    store = train(root, tiny_bert, *request.param)
    return store, root / "model", jttm.export(store.folder, root / "model", method=request.param[0])


def predicted(model):
    return jttm.predict(model, NEW_ROWS, probabilities=True, as_dataframe=True, progress=False)


def plain_logits(model):
    texts = [[row[column] for row in NEW_ROWS] for column in ("claim", "evidence")]
    inputs = AutoTokenizer.from_pretrained(model)(*texts, padding=True, return_tensors="pt")
    with torch.no_grad():
        return AutoModelForSequenceClassification.from_pretrained(model)(**inputs).logits


def test_each_classs_mean_probability_is_near_its_share(exported):
    assert plain_logits(exported[1]).softmax(dim=1)[:, 1].mean() > 0.15
    assert predicted(exported[1])[COLUMNS].mean().tolist() == pytest.approx([0.75, 0.05, 0.2], abs=0.05)


def test_a_point_of_the_trade_off_has_its_own_calibration(exported, tmp_path, monkeypatch):
    store, _, full = exported
    best_point = export.best_point
    monkeypatch.setattr(export, "best_point", lambda *arguments: best_point(*arguments)._replace(share=0.5))
    gentle = jttm.export(store.folder, tmp_path / "model", method=full["method"], max_average_drop=0.5)
    assert gentle["calibration"] != full["calibration"]
    assert predicted(tmp_path / "model")[COLUMNS].mean().tolist() == pytest.approx([0.75, 0.05, 0.2], abs=0.05)


def test_the_card_leads_from_plain_transformers_to_the_decision_and_the_probabilities(exported):
    store, model, _ = exported
    table, card = predicted(model), (model / "README.md").read_text()
    names = {"logits": plain_logits(model)}
    decided = names["logits"].argmax(dim=1).numpy()
    assert table["prediction"].tolist() == [list(CUES)[index] for index in decided]
    exec(re.search(r"```python\n(offsets = .*\n.*\n)```", card)[1], names)
    probabilities = table[COLUMNS].to_numpy()
    np.testing.assert_allclose(probabilities, names["probabilities"], atol=1e-4)
    assert table["prediction_probability"].tolist() == probabilities[np.arange(len(table)), decided].tolist()
    assert (probabilities.argmax(axis=1) != decided).any()
    factors = [float(re.search(rf"\| {label} +\| +([\d.]+) \|\n", card)[1]) for label in CUES]
    assert ((probabilities * factors).argmax(axis=1) == decided).mean() > 0.99
    is_frozen = store.manifest().spec.model.freeze
    assert ("The encoder is frozen" in card) == ("one more layer" in card) == is_frozen


def test_the_registered_model_predicts_the_same(exported, tmp_path):
    from mlflow.pyfunc import load_model

    save_served_model(exported[1], tmp_path / "served")
    registered = load_model(str(tmp_path / "served")).predict(pd.DataFrame(NEW_ROWS)[["claim", "evidence"]])
    pd.testing.assert_frame_equal(registered, predicted(exported[1])[registered.columns], check_dtype=False, atol=1e-5)


def test_evaluate_and_the_extra_tests_score_the_decision_and_the_calibrated_probabilities(exported):
    store, model, description = exported
    table = predicted(model)
    is_correct = (table["prediction"] == table["label"]).to_numpy()
    error = calibration_error(table["prediction_probability"].to_numpy(), is_correct, None)
    auc = roc_auc_score(table["label"] == "rare", table["probability_rare"])
    score_extra_tests(store)
    for result in (jttm.evaluate(model, NEW_ROWS), store.extra_tests()["new"]["methods"][description["method"]]):
        assert result["average"] == pytest.approx(is_correct.mean())
        assert result["metrics"]["calibration_error"] == pytest.approx(error, abs=1e-4)
        assert result["metrics"]["classes"]["rare"]["auc"] == pytest.approx(auc, abs=0.01)


def test_a_frozen_classifier_gets_no_further_layer(tiny_bert, tmp_path):
    encoder = tmp_path / "classifier"
    AutoModelForSequenceClassification.from_pretrained(tiny_bert, num_labels=3).save_pretrained(encoder)
    AutoTokenizer.from_pretrained(tiny_bert).save_pretrained(encoder)
    jttm.export(train(tmp_path, encoder, "class-offsets", [20, 20, 20], freeze=True).folder, tmp_path / "model")
    card = (tmp_path / "model" / "README.md").read_text()
    assert json.loads((tmp_path / "model" / "config.json").read_text())["num_hidden_layers"] == 3
    assert "The encoder is frozen" in card and "one more layer" not in card
