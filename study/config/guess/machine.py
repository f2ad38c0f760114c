"""Find out what the defaults depend on: whether there is a GPU, and whether the texts are English."""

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


def is_english(train: Rows) -> bool | None:
    """Return whether the texts are English, or None if the vocabulary that tells cannot be had."""
    vocabulary = _english_vocabulary()
    texts = [text for column in sampled_texts(train.texts, defaults.DEFAULTS.model.max_length) for text in column]
    words = [word for text in texts for word in _WORD.findall(text.lower())]
    outside = sum(word not in vocabulary for word in words)
    return outside <= MAX_SHARE_OUTSIDE_VOCABULARY * len(words) if vocabulary else None


def _english_vocabulary() -> set[str]:
    """Return the words of uncased BERT, or none if they are not in the hub's cache and cannot be downloaded."""
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    names = [candidate.name for candidate in defaults.candidates(has_gpu=False, is_english=True, is_pair=False)]
    cached = (try_to_load_from_cache(name, "vocab.txt") for name in names)  # They all have this vocabulary.
    try:
        path = next((each for each in cached if isinstance(each, str)), None) or hf_hub_download(names[0], "vocab.txt")
    except OSError:
        return set()
    return set(Path(path).read_text(encoding="utf-8").split())
