"""A model with custom code, which runs only with trust_remote_code."""

import json
import shutil

import pytest
from transformers import dynamic_module_utils

import jttm
from jttm.study.prepare.folder import open_study
from jttm.trainables.store.store import Store
from tests.support.studies import work_through

CODE = """
from pathlib import Path

from transformers import BertConfig, BertForSequenceClassification

Path({mark!r}).touch()


class CustomConfig(BertConfig):
    model_type = "custom-bert"


class CustomClassifier(BertForSequenceClassification):
    config_class = CustomConfig
"""


def test_custom_code_runs_only_when_trusted_in_the_study_and_again_in_predict(toy, tiny_bert, tmp_path, monkeypatch):
    monkeypatch.setattr(dynamic_module_utils, "HF_MODULES_CACHE", str(tmp_path / "modules"))
    monkeypatch.syspath_prepend(tmp_path / "modules")
    folder = shutil.copytree(tiny_bert, tmp_path / "custom")
    mark = tmp_path / "code has run"
    (folder / "custom.py").write_text(CODE.format(mark=str(mark)))
    config = json.loads((folder / "config.json").read_text())
    config["auto_map"] = {
        "AutoConfig": "custom.CustomConfig",
        "AutoModelForSequenceClassification": "custom.CustomClassifier",
    }
    study = toy | {"model": {"name": folder, "max_length": 32}, "methods": "erm", "confirm": {"seeds": 1}}

    (folder / "config.json").write_text(json.dumps(config))
    assert jttm.check(study)["labels"]  # as the stock BERT that its configuration names
    (folder / "config.json").write_text(json.dumps(config | {"model_type": "custom-bert"}))
    with pytest.raises(jttm.InputError, match=r"needs its own code to run; .* set model\.trust_remote_code: true"):
        jttm.check(study)
    assert not mark.exists()

    store = Store(tmp_path / "out")
    with open_study(store, study, {"model.trust_remote_code": True}, for_cluster=True):
        assert mark.exists()
    shutil.rmtree(folder)  # a cluster's nodes have only the copy in the study folder
    work_through(store)
    jttm.export(store.folder, tmp_path / "model")
    with pytest.raises(jttm.InputError, match="add --trust-remote-code"):
        jttm.predict(tmp_path / "model", toy["data"]["test"])
    jttm.predict(tmp_path / "model", toy["data"]["test"], tmp_path / "out.jsonl", trust_remote_code=True)
    predicted = [json.loads(line)["prediction"] for line in (tmp_path / "out.jsonl").read_text().splitlines()]
    assert predicted == jttm.predictions(store.folder)["predicted"].to_pylist()
