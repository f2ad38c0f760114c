"""`model.freeze`: rows are embedded once, and only the head is trained."""

import subprocess
import sys

import numpy as np
import pytest
import torch
from transformers import AutoModel, AutoModelForSequenceClassification, AutoTokenizer

import jttm
from jttm.analysis.selection import Selection
from jttm.trainables.methods.builtin import METHODS
from jttm.trainables.metrics.scores import best_epoch
from jttm.trainables.pipeline.pipeline import Pipeline
from jttm.trainables.store import store as store_module
from jttm.trainables.training.embedding import Embedder
from tests.support.data import generated_rows
from tests.support.models import save_tiny_model
from tests.support.studies import prepare_folder, work_through

FROZEN = {"model.freeze": True, "search.trials": 1, "confirm.seeds": 1}


def plain_probabilities(folder, texts):
    model = AutoModelForSequenceClassification.from_pretrained(folder, trust_remote_code=True).eval()
    inputs = AutoTokenizer.from_pretrained(folder, trust_remote_code=True)(
        *texts, padding=True, truncation=True, return_tensors="pt"
    )
    with torch.no_grad():
        return model(**inputs).logits.softmax(dim=1).numpy()


def texts_of(store, split):
    return [column.to_pylist() for column in store.texts(split).columns]


@pytest.mark.parametrize(
    ("family", "head"), [("bert", "stock"), ("roberta", "stock"), ("distilbert", "stock"), ("modernbert", "relu")]
)
def test_an_export_predicts_the_same_in_plain_transformers(toy, tmp_path, family, head):
    model = {"model.name": save_tiny_model(tmp_path / "encoder", family), "model.head": head}
    store, _ = prepare_folder(
        toy, tmp_path / "out", FROZEN | model | {"methods": ["erm", "class-offsets"], "training.epochs": 20}
    )
    work_through(store)
    for method, run in Selection.read(store).exportable().items():
        jttm.export(store.folder, tmp_path / method, method=method)
        stored = store.stage2(run.key).probabilities("test")
        assert np.ptp(stored[:, 0]) > 0.02
        assert plain_probabilities(tmp_path / method, texts_of(store, "test")) == pytest.approx(stored, abs=1e-4)


def test_a_head_that_cannot_be_trained_alone_is_refused(toy, tmp_path):
    with pytest.raises(jttm.InputError, match=r"set model\.head to relu"):
        jttm.check(toy, overrides=FROZEN | {"model.name": save_tiny_model(tmp_path / "encoder", "modernbert")})


def test_the_features_are_the_normalised_mean_of_the_pretrained_tokens(toy, tiny_bert, tmp_path):
    store, _ = prepare_folder(toy, tmp_path / "out", FROZEN)
    inputs = AutoTokenizer.from_pretrained(tiny_bert)(*texts_of(store, "train"), padding=True, return_tensors="pt")
    with torch.no_grad():
        hidden = AutoModel.from_pretrained(tiny_bert).eval()(**inputs).last_hidden_state
    mask = inputs["attention_mask"][..., None]
    mixed = 100 * (hidden * mask).sum(dim=1) / mask.sum(dim=1) + hidden[:, 0]
    expected = torch.nn.functional.layer_norm(mixed, mixed.shape[1:])
    assert store.features("train").vectors == pytest.approx(expected.numpy(), abs=1e-4)


def test_every_method_runs_and_a_damaged_part_alone_is_embedded_again(toy, tmp_path, monkeypatch):
    monkeypatch.setattr(store_module, "ROWS_PER_FEATURE_PART", 64)
    store, manifest = prepare_folder(toy, tmp_path / "out", FROZEN | {"methods": list(METHODS)})
    work_through(store)
    assert Selection.read(store).exportable().keys() == METHODS.keys()
    assert all(trial["outliers"]["total"] for trial in store.trials() if trial["method"] == "jtt-m")

    before = store.features("train").vectors
    part, rows = store.feature_parts(manifest, "train")[1]
    (part.location / "features.safetensors").write(b"cut")
    embedded, embed = [], Embedder.embed
    monkeypatch.setattr(
        Embedder, "embed", lambda self, *given: embedded.append(given[1].tolist()) or embed(self, *given)
    )
    prepare_folder(toy, store.folder, {"methods": list(METHODS), "search.trials": 1, "confirm.seeds": 1})
    assert embedded == [list(rows)] and work_through(store) == []
    assert store.features("train").vectors == pytest.approx(before, abs=1e-5)


def test_a_worker_of_a_frozen_study_does_not_import_transformers(toy, tmp_path):
    store, _ = prepare_folder(toy, tmp_path / "out", FROZEN | {"methods": ["class-offsets"]})
    program = (
        "import sys; from jttm.trainables.pipeline.job import Pipeline, Store;"
        "Pipeline(Store(sys.argv[1])).run('class-offsets', {'offset_penalty': 1.0}, 0);"
        "assert 'transformers' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", program, store.folder], check=True)
    assert len(store.runs("stage2")) == 2


def test_a_run_ends_once_it_has_stalled(toy, tmp_path):
    store, _ = prepare_folder(toy, tmp_path / "out", FROZEN | {"training.epochs": 200, "training.patience": 3})
    evaluations = Pipeline(store).run("erm", {}, 0)["evaluations"]
    ranks = [(each["validation"]["worst_group"], each["validation"]["average"]) for each in evaluations]
    averages = [average for _, average in ranks]
    assert len(ranks) == max(ranks.index(max(ranks)), averages.index(max(averages))) + 1 + 3 < 200


def test_the_estimate_counts_the_embedding(toy):
    estimate = jttm.check(toy, overrides=FROZEN, estimate=True)["estimate"]
    assert estimate["seconds"][0] > 60 + estimate["slot_seconds"][0] / estimate["slots"] > 60


def test_class_offsets_serve_a_class_that_is_too_small_in_validation_alone(toy, tmp_path):
    def imbalanced(count):
        rows = generated_rows(count, seed=count, noise=0.3)
        return [row for number, row in enumerate(rows) if row["label"] == "bad" or number % 16 == 1]

    data = {"data.train": imbalanced(1200), "data.validation": imbalanced(200), "min_group_size": 30, "groups": {}}
    store, _ = prepare_folder(toy, tmp_path / "out", FROZEN | data | {"methods": ["class-offsets"]})
    pipeline = Pipeline(store)
    plain, offset = (
        best_epoch(pipeline.run(*trial, 0)["evaluations"])["validation"]
        for trial in (("erm", {}), ("class-offsets", {"offset_penalty": 0.3}))
    )
    assert offset["too_small"] == ["good"]
    assert plain["groups"]["good"]["correct"] < offset["groups"]["good"]["correct"]
