"""Form the rules and topics on which a model is then tested, for "What the model relies on"."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from jttm.analysis.discovery.forming import WordVectors
from jttm.analysis.discovery.reliance import RULE_KEYS, CandidateSlices, find_reliance
from jttm.analysis.discovery.topics import find_topics
from jttm.study.config.schema import Settings
from jttm.study.data.corpus import Corpus
from jttm.study.data.division import stratified_sample
from jttm.study.discovery.rules import rows_with
from jttm.study.discovery.shortcuts import RuleFinder
from jttm.study.discovery.table import Table, unused_columns
from jttm.study.discovery.terms import tokenise
from jttm.trainables.data.split import Ints

MAX_ROWS = 20_000
MAX_CHARACTERS = 4_000_000
MAX_TOPIC_ROWS = 5000
MAX_TOPIC_CHARACTERS = 2000  # of each text


def study_suspects(
    settings: Settings, corpus: Corpus, vectors: WordVectors, shortcuts: Sequence[dict[str, Any]] | None
) -> CandidateSlices:
    """Return the suspects for the validation rows. Without `shortcuts`, rules are formed on a sample of the texts."""
    data = settings.data
    train, validation = (corpus.splits[name].rows for name in ("train", "validation"))
    characters = sum(len(text) for column in train.texts for text in column)
    size = min(MAX_ROWS, 1 + MAX_CHARACTERS * len(train) // max(1, characters))
    strata = np.zeros(len(train), np.int64)
    sample = stratified_sample(strata, size, data.seed)
    table = Table.of(data, train).take(sample)
    if shortcuts is None:
        labels = corpus.split("train").labels[sample]
        shortcuts = RuleFinder(table, corpus.labels, labels, strata[sample], vectors, settings.discovery.ignore).rules
    available = [None, *unused_columns(data, [train, validation])]
    rules = [rule for rule in shortcuts if rule["attribute"].get("column") in available]
    columns = sorted({rule["attribute"]["column"] for rule in rules if "column" in rule["attribute"]})
    return _suspects(rules, table, Table.of(data, validation, columns, "validation"), len(corpus.labels), vectors)


def table_reliance(
    table: Table, names: Sequence[str], labels: Ints, predicted: Ints, vectors: WordVectors, ignore: Sequence[str]
) -> dict[str, Any]:
    """Form rules that sway the predictions among rows of one label, and test the model on the other half."""
    finder = RuleFinder(table, names, predicted, labels, vectors, ignore)
    rows = finder.halves.testing
    held_out = table.take(rows)
    suspects = _suspects(finder.rules, table.take(finder.halves.forming), held_out, len(names), vectors)
    return find_reliance(suspects, names, labels[rows], (predicted == labels)[rows], held_out.texts)


def _suspects(
    rules: Sequence[dict[str, Any]], forming: Table, held_out: Table, classes: int, vectors: WordVectors
) -> CandidateSlices:
    sample = forming.take(np.random.default_rng(0).permutation(len(forming))[:MAX_TOPIC_ROWS])
    texts = [
        " ".join(text[:MAX_TOPIC_CHARACTERS] for text in row)
        for table in (sample, held_out)
        for row in zip(*table.texts.values(), strict=True)
    ]
    words = tokenise(texts)
    topics, topic_words = find_topics(words[: len(sample)], words[len(sample) :], classes, vectors)
    described = [{key: rule[key] for key in RULE_KEYS} for rule in rules]
    return CandidateSlices(described, [rows_with(rule, held_out) for rule in rules], topic_words, topics)
