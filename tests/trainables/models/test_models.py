import shutil

import numpy as np
import pytest
import torch

from jttm.trainables.data.batch import Batcher
from jttm.trainables.models.saving import load_saved_classifier, save_classifier
from jttm.trainables.runtime import Runtime
from jttm.trainables.training.prediction import predict
from tests.support.models import COLUMNS, CPU, load, save_tiny_model


@pytest.mark.parametrize(("capability", "expected"), [((9, 0), "bf16"), ((7, 5), "fp16"), ((6, 1), "fp32")])
def test_automatic_precision_follows_the_hardware(monkeypatch, capability, expected):
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda device: capability)
    assert Runtime.choose("cuda", "auto").precision == expected
    assert Runtime.choose("cpu", "auto").precision == "fp32"


def test_linear_layers_see_no_padding_and_the_last_layer_sees_only_cls(tiny_bert):
    model, _, tokens = load(tiny_bert)
    seen = []
    for layer in model.network.bert.encoder.layer:
        layer.intermediate.intermediate_act_fn.register_forward_pre_hook(lambda _, inputs: seen.append(len(inputs[0])))
    model(Batcher(tokens, CPU).batch(np.arange(len(tokens))))
    assert tokens.lengths.sum() <= seen[0] == seen[1] < tokens.lengths.sum() * 17 / 16
    assert seen[2] == len(tokens)


@pytest.mark.parametrize("head", ["stock", "relu"])
@pytest.mark.parametrize("family", ["bert", "distilbert", "roberta", "modernbert", "electra"])
def test_predictions_equal_those_of_transformers_on_padded_text(tmp_path, family, head):
    model, tokenizer, tokens = load(save_tiny_model(tmp_path, family), head)
    ours = predict(model, tokens, runtime=CPU, embeddings=True)
    inputs = tokenizer(*COLUMNS, truncation=True, max_length=14, padding="max_length", return_tensors="pt")
    with torch.no_grad():
        logits = model.network(**inputs).logits
        from_embeddings = model.last_layer(torch.from_numpy(ours.embeddings))
    np.testing.assert_allclose(ours.probabilities, logits.softmax(dim=1), atol=1e-5)
    np.testing.assert_allclose(from_embeddings, logits, atol=1e-5)


def test_the_authors_head_is_a_relu_layer_on_cls(tiny_bert):
    model, tokenizer, tokens = load(tiny_bert, "relu")
    network = model.network
    with torch.no_grad():
        inputs = tokenizer(*COLUMNS, truncation=True, max_length=14, padding=True, return_tensors="pt")
        expected = torch.relu(network.dense(network.encoder(**inputs).last_hidden_state[:, 0]))
    np.testing.assert_allclose(predict(model, tokens, CPU, embeddings=True).embeddings, expected, atol=1e-5)
    pretrained = load(tiny_bert)[0].network.bert
    torch.testing.assert_close(network.encoder.state_dict(), pretrained.state_dict(), atol=0, rtol=0)
    assert network.dense.weight.std().item() == pytest.approx(network.config.initializer_range, rel=0.2)


def test_a_half_precision_checkpoint_with_another_head_trains_in_full_precision(tmp_path, tiny_bert):
    from transformers import AutoModelForSequenceClassification

    shutil.copytree(tiny_bert, tmp_path, dirs_exist_ok=True)
    AutoModelForSequenceClassification.from_pretrained(tiny_bert, num_labels=7).half().save_pretrained(tmp_path)
    model, _, _ = load(tmp_path)
    assert model.last_layer.out_features == 3
    assert {p.dtype for p in model.parameters()} == {torch.float32}


@pytest.mark.parametrize("head", ["stock", "relu"])
def test_no_model_takes_kernels_from_the_hub(tiny_bert, tmp_path, head):
    model = load(tiny_bert, head)[0]
    save_classifier(model, tmp_path)
    for classifier in (model, load_saved_classifier(tmp_path, trust_remote_code=False)):
        assert {part.use_kernels for part in classifier.modules() if hasattr(part, "use_kernels")} == {False}
