"""`jttm discover`: list the likely shortcuts in a study's training rows, without training a network."""

from typing import Any

from jttm.study.config.schema import Settings
from jttm.study.config.yaml_writing import format_setting
from jttm.study.data.corpus import read_corpus
from jttm.study.discovery.auto_groups import find_shortcuts
from jttm.study.prepare.earlier_reading import keep_earlier_reading


def discover_shortcuts(settings: Settings) -> dict[str, Any]:
    """Return what `jttm discover --json` prints. docs/discovery.md lists the keys."""
    settings = keep_earlier_reading(settings, None)
    corpus = read_corpus(settings)
    from jttm.study.config.encoder import open_encoder  # takes seconds to import

    encoder = open_encoder(settings.model, corpus.labels, len(settings.data.text))
    shortcuts = find_shortcuts(settings, corpus, encoder.word_vectors)
    return {
        "shortcuts": [each | {"yaml": format_setting(each["key"], each["attribute"])} for each in shortcuts],
        "rows": len(corpus.splits["train"].rows),
        "warnings": corpus.warnings,
    }
