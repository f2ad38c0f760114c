"""Find the model that the GPU benchmark trains, without a network."""

import sys
from dataclasses import replace
from pathlib import Path

import torch
from huggingface_hub import try_to_load_from_cache

from benchmarks.data import BERT_TINY, read_rows
from jttm.study.config import defaults
from jttm.trainables.spec import ModelSpec

MAX_LENGTH = 128
VOCABULARY_SIZE = 30_522  # uncased BERT's


def find_model(name: str | None, scratch: Path) -> str:
    """Return the folder of the named model, or of BERT-tiny. If BERT-tiny is not cached, build a stand-in."""
    if name and Path(name).is_dir():
        return str(Path(name).absolute())
    config = try_to_load_from_cache(name or BERT_TINY, "config.json")
    if isinstance(config, str):
        return str(Path(config).parent)
    if name:
        sys.exit(f"--model {name} is not a folder, and is not in the hub's cache")
    print(
        "BERT-tiny is not in the hub's cache, and --model names no other. A stand-in has random weights and a "
        "vocabulary learnt from the rows: its accuracy means nothing, and its rows are a little shorter.",
        flush=True,
    )
    _save_stand_in(scratch)
    return str(scratch)


def model_spec(folder: str) -> ModelSpec:
    return replace(defaults.DEFAULTS.model, name=str(Path(folder).absolute()), max_length=MAX_LENGTH)


def _save_stand_in(folder: Path) -> None:
    from transformers import BertConfig, BertModel, BertTokenizer

    (claims, evidence), _ = read_rows("fever-small", "train")
    tokenizer = BertTokenizer().train_new_from_iterator([claims, evidence], VOCABULARY_SIZE, show_progress=False)
    tokenizer.save_pretrained(folder)
    torch.manual_seed(0)
    config = BertConfig(num_hidden_layers=2, hidden_size=128, num_attention_heads=2, intermediate_size=512)
    BertModel(config).save_pretrained(folder)
