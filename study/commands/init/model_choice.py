"""Choose the pretrained model, from this machine's hardware and the language of the texts."""

import re
from pathlib import Path

from jttm.study.config.schema import Model
from jttm.study.data.findings import sampled_texts
from jttm.study.data.rows import Rows

BERT_TINY = Model().name
# By whether there is a GPU and whether the texts are English: the model, and the comment above it.
MODELS = {
    (False, True): (
        BERT_TINY,
        "A small model, for trying things out on a CPU. With a GPU, take a larger one: google-bert/bert-base-uncased.",
    ),
    (True, True): (
        "google-bert/bert-base-uncased",
        "A base-size model, since this machine has a GPU. For long texts, take answerdotai/ModernBERT-base.",
    ),
    (False, False): (
        "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
        "A multilingual model. It is slow on a CPU. With a GPU, take FacebookAI/xlm-roberta-base.",
    ),
    (True, False): ("FacebookAI/xlm-roberta-base", "A multilingual base-size model, since this machine has a GPU."),
}
# FEVER, MultiNLI and HateXplain have 5% to 11% of their words outside BERT's vocabulary.
MAX_SHARE_OUTSIDE_VOCABULARY = 0.35
_WORD = re.compile(r"[^\W\d_]+")


def choose_model(train: Rows) -> tuple[str, list[str]]:
    """Return the model's name, and the lines of its comment."""
    import torch

    vocabulary = _english_vocabulary()
    texts = [text for column in sampled_texts(train, Model().max_length) for text in column]
    words = [word for text in texts for word in _WORD.findall(text.lower())]
    share = sum(word not in vocabulary for word in words) / len(words) if vocabulary and words else 0.0
    is_english = share <= MAX_SHARE_OUTSIDE_VOCABULARY
    name, comment = MODELS[torch.cuda.is_available(), is_english]
    if not vocabulary:
        return name, [comment, "The model hub could not be reached, so the texts are assumed to be English."]
    return name, [comment] if is_english else [
        f"{share:.0%} of the words are not in English BERT's vocabulary.",
        comment,
    ]


def _english_vocabulary() -> set[str]:
    """Return the words of uncased BERT, or none if they are not in the hub's cache and cannot be downloaded."""
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    try:
        cached = try_to_load_from_cache(BERT_TINY, "vocab.txt")
        path = cached if isinstance(cached, str) else hf_hub_download(BERT_TINY, "vocab.txt")
    except OSError:
        return set()
    return set(Path(path).read_text(encoding="utf-8").split())
