"""Errors for a model that cannot be found, loaded or used."""

import shutil
import threading
from functools import partial
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from huggingface_hub import hf_hub_download

import jttm
from jttm.study.config import encoder
from tests.support.models import save_tiny_model


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda folder: [path.unlink() for path in folder.glob("tokenizer*")], "has no vocabulary"),
        (lambda folder: (folder / "config.json").unlink(), "has no config.json"),
        (lambda folder: (folder / "model.safetensors").write_bytes(b"cut"), "cannot use the model"),
        (
            lambda folder: (folder / "config.json").write_text(
                (folder / "config.json").read_text().replace('"num_hidden_layers": 3', '"num_hidden_layers": 4')
            ),
            "16 of the encoder's weights are missing",
        ),
    ],
)
def test_a_broken_model_folder_is_refused(toy, tmp_path, tiny_bert, damage, message):
    damage(shutil.copytree(tiny_bert, tmp_path / "model"))
    with pytest.raises(jttm.InputError, match=message):
        jttm.check(toy, overrides={"model.name": tmp_path / "model"})


@pytest.mark.parametrize(("family", "length"), [("bert", 65), ("roberta", 64)])
def test_a_length_beyond_the_models_limit_is_refused(toy, tmp_path, family, length):
    model = save_tiny_model(tmp_path / "model", family)
    assert jttm.check(toy, overrides={"model.name": model, "model.max_length": length - 1})["labels"]
    with pytest.raises(jttm.InputError, match=f"max_length is {length}, more than"):
        jttm.check(toy, overrides={"model.name": model, "model.max_length": length})


class EmptyHub(BaseHTTPRequestHandler):
    """A stand-in for the hub that has no repositories."""

    def do_HEAD(self):
        self.send_response(404)
        self.send_header("X-Error-Code", "RepoNotFound")
        self.end_headers()


def test_a_wrong_name_and_an_unreachable_hub_get_different_errors(toy, monkeypatch):
    def error_message(name):
        with pytest.raises(jttm.InputError) as error:
            jttm.check(toy, overrides={"model.name": name})
        return str(error.value)

    with HTTPServer(("127.0.0.1", 0), EmptyHub) as hub:
        threading.Thread(target=hub.serve_forever, daemon=True).start()
        download = partial(hf_hub_download, endpoint=f"http://127.0.0.1:{hub.server_port}")
        monkeypatch.setattr(encoder, "hf_hub_download", download)
        assert "'example/brt' (model.name): it is not a folder, and the hub has no such" in error_message("example/brt")
        hub.shutdown()
    monkeypatch.setattr("time.sleep", lambda seconds: None)  # the hub's client tries again for half a minute
    assert "the hub is unreachable" in error_message("example/bert")
    assert "nor a hub name of the form" in error_message("BERT base")
