"""`model.name: auto`: the candidates, and the pilot that chooses among them."""

import random
import shutil

import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file
from sklearn.metrics import balanced_accuracy_score

import jttm
from jttm.study.config import defaults, models, pilot
from jttm.study.config.draft import draft_study
from jttm.study.config.loading import read_study
from tests.support.data import BERT_TINY, WORDS
from tests.support.studies import prepare_folder

# Generated: each row is one of these sentences and a number.
SENTENCES = {
    "english": "The parcel came two days late and nobody answered my messages, lol",
    "medical": "The patient was given metformin after the second episode of hypoglycaemia and was sent home",
    "german": "Das Paket kam zwei Tage später und niemand hat auf meine Nachrichten geantwortet",
    "spanish": "El paquete llegó dos días tarde y nadie respondió a mis mensajes",
    "indonesian": "Paket datang terlambat dua hari dan tidak ada yang menjawab pesan saya",
    "russian": "Посылка пришла на два дня позже, и никто не ответил",
    "chinese": "包裹晚了两天才到 没有人回复我的消息",
}


def candidates(language, **keys):
    rows = [{"text": f"{SENTENCES[language]} {row}", "more": "a", "label": "ab"[row % 2]} for row in range(100)]
    written = read_study({"data": {"train": rows, "text": "text", "label": "label"}}, keys)
    return [
        (model.name.rpartition("/")[2], model.freeze) for model in models.study_models(draft_study(written), written)
    ]


@pytest.mark.parametrize("language", SENTENCES)
def test_the_candidates_fit_the_hardware_and_the_language(monkeypatch, language):
    slowest = []
    for has_gpu in (False, True):
        monkeypatch.setattr(torch.cuda, "is_available", lambda has_gpu=has_gpu: has_gpu)
        slowest.append(candidates(language)[-1])
    if language in ("english", "medical"):
        assert slowest == [(BERT_TINY.rpartition("/")[2], False), ("bert-base-uncased", False)]
    else:
        assert slowest == [("paraphrase-multilingual-MiniLM-L12-v2", True), ("xlm-roberta-base", False)]


def test_the_candidates_follow_the_task_and_what_the_user_gave(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    assert ("nli-MiniLM2-L6-H768", True) in candidates("english", **{"data.text": ["text", "more"]})
    assert {freeze for _, freeze in candidates("english", model={"freeze": True})} == {True}
    assert candidates("english", model={"name": "owner/mine"}) == [("mine", False)]
    assert candidates("english", resources={"gpus": 1}) == [("bert-base-uncased", False)]


@pytest.fixture
def study(tmp_path, tiny_bert, monkeypatch):
    """A study whose candidates are one that is absent, one that sees no difference between words, and a sound one."""
    blind = shutil.copytree(tiny_bert, tmp_path / "blind")
    weights = load_file(blind / "model.safetensors")
    zeroed = {name: tensor * ("word_embeddings" not in name) for name, tensor in weights.items()}
    save_file(zeroed, blind / "model.safetensors", {"format": "pt"})
    listed = [defaults.Candidate(str(folder), True) for folder in (tmp_path / "absent", blind, tiny_bert)]
    monkeypatch.setattr(defaults, "candidates", lambda *arguments: listed)
    monkeypatch.setattr(models, "is_english", lambda rows: True)
    generator = random.Random(0)
    labels = generator.choices(["good", "bad"], k=300)
    rows = [{"text": " ".join([label, label, *generator.choices(WORDS[3:], k=4)]), "label": label} for label in labels]
    return {"data": {"train": rows}, "groups": {}, "methods": ["erm"]}


def test_the_pilot_takes_the_model_that_learns_and_the_folder_keeps_it(study, tiny_bert, tmp_path, monkeypatch):
    _, manifest = prepare_folder(study, tmp_path / "out")
    assert (manifest.spec.model.name, manifest.spec.model.freeze) == (str(tiny_bert), True)
    assert "balanced validation accuracy" in manifest.model_choice
    assert manifest.model_choice.endswith(f"could not be loaded: {tmp_path / 'absent'}")

    monkeypatch.setattr(pilot, "choose_encoder", None)
    assert prepare_folder(study | {"model": {"name": "auto"}}, tmp_path / "out")[1] == manifest
    assert jttm.check(study)["model"]["candidates"] == [str(tmp_path / "blind"), str(tiny_bert)]


def test_without_any_candidate_the_error_names_the_first(study, tmp_path, monkeypatch):
    monkeypatch.setattr(defaults, "candidates", lambda *arguments: [defaults.Candidate(str(tmp_path / "absent"), True)])
    with pytest.raises(jttm.InputError, match="absent is not a model folder"):
        jttm.check(study)


def test_the_pilots_score_divides_out_the_class_shares():
    generator = np.random.default_rng(0)
    probabilities, labels = generator.dirichlet([1, 1, 1], 200), generator.integers(3, size=200)
    expected = balanced_accuracy_score(labels, (probabilities / [0.7, 0.2, 0.1]).argmax(axis=1))
    assert pilot.balanced_accuracy(probabilities, labels, np.repeat([0, 1, 2], [70, 20, 10])) == pytest.approx(expected)
