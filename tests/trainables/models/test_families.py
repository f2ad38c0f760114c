"""Take each encoder family that docs/models.md names through training, a refit and an export."""

import numpy as np
import pytest
import torch
from transformers import AutoModelForSequenceClassification, AutoTokenizer

import jttm
from jttm.analysis.selection import Selection
from jttm.trainables.models.packed import PackedClassifier
from jttm.trainables.models.saving import load_saved_classifier
from tests.support.data import generated_rows, toy_study
from tests.support.models import save_tiny_model
from tests.support.studies import prepare_folder, work_through

PACKED = ["bert", "distilbert", "roberta", "xlm-roberta", "modernbert"]
OTHERS = ["deberta", "deberta-v2", "electra", "albert", "mpnet"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("family", "freeze"),
    [*((family, False) for family in PACKED + OTHERS), ("xlm-roberta", True), ("distilbert", True), ("deberta", True)],
)
def test_a_family_trains_in_half_precision_and_its_export_predicts_the_same(tmp_path, family, freeze):
    training = {"epochs": 1, "batch_size": 64, "learning_rate": 1e-2, "precision": "bf16"}
    sections = {"methods": ["group-refit"], "training": training, "search": {"trials": 1}, "confirm": {"seeds": 1}}
    study = toy_study(tmp_path / "data", save_tiny_model(tmp_path / "pretrained", family), **sections)
    store, _ = prepare_folder(study, tmp_path / "out", {"model.freeze": freeze})
    work_through(store)
    jttm.export(store.folder, tmp_path / "model", method="group-refit")

    refitted = store.stage2(Selection.read(store).exportable()["group-refit"].key)
    trained = store.stage2(refitted.run()["encoder"]).run()
    assert trained["precision"] == ("fp32" if family == "deberta" and not freeze else "bf16")
    assert isinstance(load_saved_classifier(tmp_path / "model", False), PackedClassifier) == (family in PACKED)

    rows = generated_rows(60, seed=60)
    texts = [[row[column] for row in rows] for column in ("claim", "evidence")]
    inputs = AutoTokenizer.from_pretrained(tmp_path / "model")(
        *texts, padding=True, truncation=True, return_tensors="pt"
    )
    with torch.no_grad():
        logits = AutoModelForSequenceClassification.from_pretrained(tmp_path / "model")(**inputs).logits
    np.testing.assert_allclose(logits.softmax(1), refitted.probabilities("test"), atol=1e-4)
