import json
import os

import jttm
from tests.support.commands import run_jttm
from tests.support.data import BERT_TINY, toy_study, write_study


def test_a_cached_model_works_offline_and_another_is_named(tmp_path):
    file = write_study(tmp_path / "study.yaml", toy_study(tmp_path, BERT_TINY))
    online = jttm.check(file)
    offline = {**os.environ, "HF_HUB_OFFLINE": "1"}
    command = run_jttm("check", file, "--json", env=offline)
    assert (json.loads(command.stdout), command.stderr) == (online, "")
    assert online["splits"]["train"]["rows"] == 160
    command = run_jttm("check", file, "--set", "model.name=example/not-cached", env=offline)
    assert command.status == 2 and "not in the cache" in command.stderr
