import huggingface_hub
import pytest
import torch
from huggingface_hub.errors import LocalEntryNotFoundError

import jttm
from jttm.study.config.yaml_text import parse_yaml
from tests.support.data import BERT_TINY, write_jsonl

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


def init(folder, language):
    rows = [{"text": f"{SENTENCES[language]} {row}", "label": "ab"[row % 2]} for row in range(100)]
    text = jttm.init(write_jsonl(folder / "rows.jsonl", rows))
    return parse_yaml(text, "study")["model"]["name"], text


@pytest.mark.parametrize("language", SENTENCES)
def test_the_model_fits_the_hardware_and_the_language(tmp_path, monkeypatch, language):
    names = []
    for has_gpu in (False, True):
        monkeypatch.setattr(torch.cuda, "is_available", lambda has_gpu=has_gpu: has_gpu)
        names.append(init(tmp_path, language)[0])
    if language in ("english", "medical"):
        assert names == [BERT_TINY, "google-bert/bert-base-uncased"]
    else:
        assert names == ["sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2", "FacebookAI/xlm-roberta-base"]


def test_without_the_hub_the_file_says_that_english_is_assumed(tmp_path, monkeypatch):
    def unreachable(*arguments):
        raise LocalEntryNotFoundError("offline")

    monkeypatch.setattr(huggingface_hub, "try_to_load_from_cache", lambda *arguments: None)
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", unreachable)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    name, text = init(tmp_path, "german")
    assert name == BERT_TINY
    assert "assumed to be English" in text
