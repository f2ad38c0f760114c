"""Read an exported model's predictions, and get the same from plain transformers."""

import json
import os
import subprocess
import sys
from pathlib import Path

PLAIN_TRANSFORMERS = """
import json, sys
sys.modules["jttm"] = None
from transformers import pipeline

rows = [json.loads(line) for line in open(sys.argv[1])]
for folder in sys.argv[2:]:
    options = {"trust_remote_code": True} if "relu" in folder else {}
    classify = pipeline("text-classification", model=folder, truncation=True, **options)
    print(json.dumps(classify([{"text": row["claim"], "text_pair": row["evidence"]} for row in rows])))
"""


def read_jsonl(path):
    return [json.loads(line) for line in Path(path).read_text().splitlines()]


def by_plain_transformers(file, folders, tmp_path):
    env = {**os.environ, "HF_HUB_OFFLINE": "1", "HF_MODULES_CACHE": str(tmp_path / "modules")}
    output = subprocess.check_output([sys.executable, "-c", PLAIN_TRANSFORMERS, file, *folders], env=env, cwd=tmp_path)
    return [json.loads(line) for line in output.splitlines()]
