"""Guess the pretrained model and the number of trials, from the hardware and the language of the texts."""

import re
from pathlib import Path

from jttm.study.config import defaults
from jttm.study.config.guess.study_text import Guess
from jttm.study.data.findings import sampled_texts
from jttm.study.data.rows import Rows
from jttm.trainables.spec import Resources

# FEVER, MultiNLI and HateXplain have 5% to 11% of their words outside BERT's vocabulary.
MAX_SHARE_OUTSIDE_VOCABULARY = 0.35
_WORD = re.compile(r"[^\W\d_]+")


def has_gpu(resources: Resources) -> bool:
    """Return whether the study trains on GPUs. Unless `resources` says, that depends on this machine."""
    if resources.gpus is not None:
        return resources.gpus > 0
    import torch

    return torch.cuda.is_available()


def guess_trials(resources: Resources) -> Guess:
    return Guess(defaults.trials(has_gpu(resources)), "for each method except erm; the leaders get more seeds")


def guess_model(resources: Resources, train: Rows) -> Guess:
    vocabulary = _english_vocabulary()
    texts = [text for column in sampled_texts(train, defaults.DEFAULTS.model.max_length) for text in column]
    words = [word for text in texts for word in _WORD.findall(text.lower())]
    share = sum(word not in vocabulary for word in words) / len(words) if vocabulary and words else 0.0
    is_english = share <= MAX_SHARE_OUTSIDE_VOCABULARY
    on_gpu = has_gpu(resources)
    reason = (
        "base size, for a GPU" if on_gpu else f"for a CPU; with a GPU, take {defaults.model_name(True, is_english)}"
    )
    if not is_english:
        reason += f"; multilingual, as {share:.0%} of the words are not in English BERT's vocabulary"
    doubt = "" if vocabulary else "the model hub could not be reached, so the texts are assumed to be English"
    return Guess(defaults.model_name(on_gpu, is_english), reason, doubt=doubt)


def _english_vocabulary() -> set[str]:
    """Return the words of uncased BERT, or none if they are not in the hub's cache and cannot be downloaded."""
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    try:
        cached = try_to_load_from_cache(defaults.BERT_TINY, "vocab.txt")
        path = cached if isinstance(cached, str) else hf_hub_download(defaults.BERT_TINY, "vocab.txt")
    except OSError:
        return set()
    return set(Path(path).read_text(encoding="utf-8").split())
