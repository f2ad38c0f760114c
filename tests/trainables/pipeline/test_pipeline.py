import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from jttm.trainables.data.stage1_rows import Stage1Rows
from jttm.trainables.errors import Diverged
from jttm.trainables.keys import stage1_key
from jttm.trainables.pipeline import pipeline
from jttm.trainables.pipeline.pipeline import Pipeline
from jttm.trainables.pipeline.planning import plan_stage2
from jttm.trainables.training import trainer as trainer_module
from tests.support.data import generated_rows, write_jsonl
from tests.support.models import save_tiny_model
from tests.support.studies import prepare_folder
from tests.trainables.methods.test_outliers import by_the_formula

POINT = {"erm_epochs": 2, "upweight": 4.0, "mahalanobis_threshold": 0.8}


@pytest.fixture
def toy_pipeline(toy, tmp_path):
    return Pipeline(prepare_folder(toy, tmp_path / "out")[0])


def plan(pipe, method, seed=0, **params):
    return plan_stage2(pipe.store, pipe.manifest, pipe.train, method, POINT | params, seed)


def results(run):
    return [(evaluation["loss"], evaluation["validation"]) for evaluation in run["evaluations"]]


def six_row_pipeline(toy, tmp_path, predicted):
    """Labels alternate. Row 2 is the farthest of class 0, and row 5 of class 1."""
    write_jsonl(Path(toy["data"]["train"]), generated_rows(6, seed=0))
    pipe = Pipeline(prepare_folder(toy, tmp_path / "out", {"training.batch_size": 4})[0])
    distance = np.array([1.0, 1.0, 9.0, 2.0, 2.0, 3.0])
    with pipe.store.stage1(stage1_key(pipe.manifest, 0), 2).draft() as stage1:
        stage1.write_stage1_rows(2, Stage1Rows(np.array(predicted), np.zeros(6), distance, distance))
        stage1.write_run({})
    return pipe


@pytest.mark.parametrize(
    ("method", "predicted", "times_seen"),
    [
        pytest.param("jtt-m", [0, 0, 1, 1, 0, 1], [1, 4, 1, 1, 1, 1], id="two errors, one an outlier"),
        pytest.param("jtt", [0, 0, 1, 1, 0, 1], [1, 4, 4, 1, 1, 1], id="jtt keeps the outlier"),
        pytest.param("erm", [0, 0, 1, 1, 0, 1], [1] * 6, id="erm"),
        pytest.param("jtt-m", [0, 1, 0, 1, 0, 1], [1] * 6, id="no errors"),
        pytest.param("jtt-m", [0, 1, 1, 1, 0, 0], [1] * 6, id="every error an outlier"),
    ],
)
def test_the_rows_that_stage_2_sees(toy, tmp_path, monkeypatch, method, predicted, times_seen):
    pipe = six_row_pipeline(toy, tmp_path, predicted)
    seen, train_on = [], trainer_module.Trainer._train_on
    monkeypatch.setattr(
        trainer_module.Trainer, "_train_on", lambda trainer, rows: seen.extend(rows) or train_on(trainer, rows)
    )
    assert len(pipe.run(method, POINT, 0)["evaluations"]) == 2
    first_epoch, second_epoch = np.split(np.array(seen), 2)
    assert np.bincount(first_epoch).tolist() == np.bincount(second_epoch).tolist() == times_seen


def test_threshold_1_is_jtt_and_upweight_1_is_erm(toy_pipeline):
    toy_pipeline.stage1(0, 2)
    erm, jtt, jtt_m = (plan(toy_pipeline, method) for method in ("erm", "jtt", "jtt-m"))
    assert len({erm.key, jtt.key, jtt_m.key}) == 3
    for same, expected in [
        (plan(toy_pipeline, "jtt-m", mahalanobis_threshold=1.0), jtt),
        (plan(toy_pipeline, "jtt-m", upweight=1.0), erm),
        (plan(toy_pipeline, "jtt", upweight=1.0), erm),
    ]:
        assert same.key == expected.key
        assert np.array_equal(same.sample_weights.weights, expected.sample_weights.weights)


def test_epoch_k_of_stage_1_is_a_k_epoch_run(toy, tmp_path):
    def stage1(epochs):
        store, manifest = prepare_folder(toy, tmp_path / str(epochs), {"search.space.erm_epochs": epochs})
        Pipeline(store).stage1(0, epochs)
        return store.stage1(stage1_key(manifest, 0), epochs)

    longest = stage1(3)
    for epochs in (1, 2):
        short = stage1(epochs)
        assert results(short.run()) == results(longest.run())[:epochs]
        np.testing.assert_equal(vars(short.stage1_rows(epochs)), vars(longest.stage1_rows(epochs)))
    assert not np.array_equal(longest.stage1_rows(1).distance, longest.stage1_rows(2).distance)


def test_stage_1_stores_what_its_model_says_in_eval_mode(toy, toy_pipeline, monkeypatch, tiny_bert):
    import torch
    from transformers import AutoTokenizer

    models, load = [], pipeline.StudyModels.new
    monkeypatch.setattr(pipeline.StudyModels, "new", lambda *given: models.append(load(*given)) or models[-1])
    toy_pipeline.stage1(0, 2)
    stored = toy_pipeline.store.stage1(stage1_key(toy_pipeline.manifest, 0), 2).stage1_rows(2)

    rows = [json.loads(line) for line in Path(toy["data"]["train"]).read_text().splitlines()]
    labels = np.array([row["label"] == "good" for row in rows], int)
    pairs = [row["claim"] for row in rows], [row["evidence"] for row in rows]
    inputs = AutoTokenizer.from_pretrained(tiny_bert)(*pairs, padding=True, return_tensors="pt")
    network = models[0].network.eval()
    with torch.no_grad():
        probabilities, pooled = network(**inputs).logits.softmax(1).numpy(), network.bert(**inputs).pooler_output
    assert stored.predicted.tolist() == probabilities.argmax(1).tolist()
    np.testing.assert_allclose(stored.probability, probabilities[np.arange(len(rows)), labels], atol=1e-5)
    np.testing.assert_allclose(stored.distance, by_the_formula(pooled.numpy(), labels), rtol=1e-2)


def test_nothing_is_trained_twice(toy_pipeline, monkeypatch):
    first = toy_pipeline.run("jtt", POINT, 0)
    monkeypatch.setattr(pipeline, "Trainer", None)
    assert toy_pipeline.run("jtt-m", POINT | {"mahalanobis_threshold": 1.0}, 0) == first
    assert toy_pipeline.stage1(0, 1) == toy_pipeline.stage1(0, 2)


def test_a_changed_row_seed_model_or_setting_misses_the_cache(toy, toy_pipeline, tmp_path, tiny_bert):
    toy_pipeline.stage1(0, 2)

    def is_cached(name, overrides, seed=0):
        _, manifest = prepare_folder(toy, tmp_path / name, overrides)
        return toy_pipeline.store.stage1(stage1_key(manifest, seed), 2).exists()

    rows = generated_rows(160, 160)
    assert is_cached("same rows", {"data.train": write_jsonl(tmp_path / "same.jsonl", rows)})
    assert is_cached("moved model", {"model.name": shutil.copytree(tiny_bert, tmp_path / "moved")})
    assert is_cached("searched", {"search.space": {"upweight": 2, "learning_rate": 1e-4}, "training.epochs": 5})
    assert is_cached("other test", {"data.test": write_jsonl(tmp_path / "test.jsonl", rows)})

    for column, value in [("evidence", "old"), ("label", "good")]:
        changed = write_jsonl(tmp_path / "changed.jsonl", [rows[0] | {column: value}, *rows[1:]])
        assert not is_cached(column, {"data.train": changed})
    assert not is_cached("seed", {}, seed=1)
    assert not is_cached("weights", {"model.name": save_tiny_model(tmp_path / "other", seed=1)})
    for key, value in {"model.head": "relu", "model.max_length": 10, "stage1.optimizer": "sgd"}.items():
        assert not is_cached(key, {key: value})


def test_the_same_seed_gives_the_same_result(toy, tmp_path):
    def run(name, seed):
        pipe = Pipeline(prepare_folder(toy, tmp_path / name)[0])
        return results(pipe.run("jtt-m", POINT | {"upweight": 2.5}, seed))

    assert run("a", 0) == run("b", 0) != run("c", 1)


def test_the_stored_predictions_are_the_chosen_epochs(toy_pipeline):
    run = toy_pipeline.run("erm", {"epochs": 5}, 0)
    scores = [evaluation["validation"] for evaluation in run["evaluations"]]
    best = max(scores, key=lambda own: (own["worst_group"], own["average"]))
    predicted = toy_pipeline.store.stage2(plan(toy_pipeline, "erm", epochs=5).key).predicted("validation")
    split = toy_pipeline.store.split("validation")
    for column, name in enumerate(split.groups.names):
        members = split.groups.mask[:, column]
        assert best["groups"][name] == {"correct": (predicted == split.labels)[members].sum(), "total": members.sum()}


def test_a_nan_loss_is_named_and_leaves_nothing(toy_pipeline):
    with pytest.raises(Diverged, match="loss became NaN or infinite in epoch 1"):
        toy_pipeline.run("erm", {"learning_rate": 1e30}, 0)
    assert list(toy_pipeline.store.folder.glob("stage2/*")) == []


def test_searched_training_settings_apply_to_stage_2_alone(toy_pipeline):
    toy_pipeline.run("jtt", POINT | {"learning_rate": 1e-5, "epochs": 1}, 0)
    searched = plan(toy_pipeline, "jtt", learning_rate=1e-5, epochs=1)
    assert searched.training == replace(toy_pipeline.manifest.spec.training, learning_rate=1e-5, epochs=1)
    assert len(toy_pipeline.store.stage2(searched.key).run()["evaluations"]) == 1
    toy_pipeline.run("jtt", POINT, 0)
    assert len(toy_pipeline.store.runs("stage1")) == 1
