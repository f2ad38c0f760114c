from dataclasses import replace

import pytest

from jttm.study.config.defaults import DEFAULTS, candidates
from jttm.study.config.encoder import open_encoder


@pytest.fixture(scope="package")
def vectors():
    first = candidates(has_gpu=False, is_english=True, is_pair=False)[0]
    return open_encoder(replace(DEFAULTS.model, name=first.name), ["a", "b"], 1).word_vectors
