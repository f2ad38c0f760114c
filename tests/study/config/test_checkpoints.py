"""The kinds of checkpoint that users start from."""

import io
import json
import shutil

import pytest
import sentencepiece
import torch
from transformers import AutoConfig, AutoModel, AutoModelForSequenceClassification

import jttm
from jttm.trainables.models.loading import load_classifier
from tests.support.data import WORDS, generated_rows
from tests.support.models import with_random_biases
from tests.support.studies import spec_of


@pytest.mark.parametrize(
    ("saved", "labels", "order"),
    [("B C A", "a b c", [2, 0, 1]), ("LABEL_0 LABEL_1 LABEL_2", "0 1 2", [0, 1, 2]), ("x y z", "a b c", None)],
)
def test_a_fine_tuned_head_is_matched_by_name_or_drawn_anew(tiny_bert, tmp_path, saved, labels, order):
    folder = shutil.copytree(tiny_bert, tmp_path / "tuned")
    old = AutoModelForSequenceClassification.from_pretrained(tiny_bert, id2label=dict(enumerate(saved.split())))
    with_random_biases(old).save_pretrained(folder)
    spec = spec_of({"model": {"name": folder, "max_length": 16}}).model
    first, second = (load_classifier(spec, labels.split(), seed).last_layer for seed in (0, 1))
    if order:
        assert torch.equal(first.weight, old.classifier.weight[order])
        assert torch.equal(first.bias, old.classifier.bias[order])
    else:
        assert not torch.allclose(first.weight, second.weight) and not first.bias.any()
    rows = [{"text": word, "label": label} for word in WORDS for label in labels.split()]
    study = {
        "data": {"train": rows, "validation": rows, "text": "text", "label": "label", "keep_shared_rows": True},
        "model": {"name": folder, "max_length": 16},
    }
    assert any("drawn anew" in warning for warning in jttm.check(study)["warnings"]) == (order is None)


def test_a_decoder_is_refused_with_either_head(toy, tiny_bert, tmp_path):
    folder = shutil.copytree(tiny_bert, tmp_path / "decoder")
    config = AutoConfig.for_model("gpt2", vocab_size=30, n_embd=16, n_layer=1, n_head=2, pad_token_id=0)
    AutoModel.from_config(config).save_pretrained(folder)
    with pytest.raises(jttm.InputError, match="does not see the rest of the text"):
        jttm.check(toy, overrides={"model.name": folder, "model.head": "relu"})
    with pytest.raises(jttm.InputError, match="BERT-like encoder"):
        jttm.check(toy, overrides={"model.name": folder})


def test_a_tokenizer_that_has_only_a_sentencepiece_file(toy, tmp_path):
    folder = tmp_path / "albert"
    sizes = {"embedding_size": 8, "hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
    AutoModel.from_config(AutoConfig.for_model("albert", vocab_size=60, intermediate_size=8, **sizes)).save_pretrained(
        folder
    )
    texts = (f"{row['claim']} {row['evidence']}" for row in generated_rows(200, 0))
    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=texts,
        model_writer=model,
        vocab_size=38,
        control_symbols="[CLS],[SEP],[MASK],<pad>",
        minloglevel=2,
    )
    (folder / "spiece.model").write_bytes(model.getvalue())
    (folder / "tokenizer_config.json").write_text(json.dumps({"tokenizer_class": "AlbertTokenizer"}))
    assert not any("unknown" in warning for warning in jttm.check(toy, overrides={"model.name": folder})["warnings"])


def test_transformers_will_not_ask_the_hub_for_a_conversion(toy, monkeypatch):
    from transformers.utils.import_utils import is_env_variable_true

    monkeypatch.delenv("DISABLE_SAFETENSORS_CONVERSION", raising=False)
    jttm.check(toy)
    assert is_env_variable_true("DISABLE_SAFETENSORS_CONVERSION")
