"""Form the rules and topics on which a model is then tested, for "What the model relies on"."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from jttm.analysis.discovery.forming import WordVectors
from jttm.analysis.discovery.reliance import RULE_KEYS, CandidateSlices, find_reliance
from jttm.analysis.discovery.topics import find_topics
from jttm.analysis.results import Reliance
from jttm.study.data.corpus import Corpus
from jttm.study.data.division import stratified_sample
from jttm.study.data.families import find_families
from jttm.study.data.rows import Rows
from jttm.study.data.tables import Tables
from jttm.study.discovery.rules import rows_with
from jttm.study.discovery.searched_rows import SearchedRows, unused_columns
from jttm.study.discovery.shortcuts import RuleFinder
from jttm.study.discovery.terms import tokenise
from jttm.trainables.data.split import Ints
from jttm.trainables.spec import StudySpec

MAX_ROWS = 20_000
MAX_CHARACTERS = 4_000_000
MAX_TOPIC_ROWS = 5000
MAX_TOPIC_CHARACTERS = 2000  # Topics are found from this many characters of each text.


def study_slices(
    spec: StudySpec, corpus: Corpus, tables: Tables, vectors: WordVectors, shortcuts: Sequence[Mapping[str, Any]] | None
) -> CandidateSlices:
    """Return the validation rows' candidate slices. Without `shortcuts`, rules are formed on a sample of the texts."""
    data = spec.data
    train, validation = (corpus.splits[name].rows for name in ("train", "validation"))
    characters = sum(len(text) for column in train.texts for text in column)
    size = min(MAX_ROWS, 1 + MAX_CHARACTERS * len(train) // max(1, characters))
    strata = np.zeros(len(train), np.int64)
    sample = stratified_sample(strata, size, data.seed)
    searched = SearchedRows.of(data, train, tables).take(sample)
    if shortcuts is None:
        split = corpus.split("train")
        labels, families = split.labels[sample], None if split.families is None else split.families[sample]
        finder = RuleFinder(searched, corpus.labels, labels, strata[sample], vectors, spec.discovery.ignore, families)
        shortcuts = finder.rules
    available = [None, *unused_columns(data, [train, validation])]
    rules = [rule for rule in shortcuts if rule["attribute"].get("column") in available]
    columns = sorted({rule["attribute"]["column"] for rule in rules if "column" in rule["attribute"]})
    return _candidate_slices(
        rules, searched, SearchedRows.of(data, validation, tables, columns), len(corpus.labels), vectors
    )


def table_reliance(
    spec: StudySpec,
    rows: Rows,
    tables: Tables,
    names: Sequence[str],
    labels: Ints,
    predicted: Ints,
    vectors: WordVectors,
) -> Reliance:
    """Form rules that sway the predictions among rows of one label, and test the model on the other half."""
    searched = SearchedRows.of(spec.data, rows, tables, unused_columns(spec.data, [rows]))
    families = find_families(rows.texts, labels)
    finder = RuleFinder(searched, names, predicted, labels, vectors, spec.discovery.ignore, families)
    testing = finder.hold_out.testing
    held_out = searched.take(testing)
    candidates = _candidate_slices(finder.rules, searched.take(finder.hold_out.forming), held_out, len(names), vectors)
    is_correct = (predicted == labels)[testing]
    return find_reliance(candidates, names, labels[testing], is_correct, held_out.texts, families=families[testing])


def _candidate_slices(
    rules: Sequence[Mapping[str, Any]],
    forming: SearchedRows,
    held_out: SearchedRows,
    classes: int,
    vectors: WordVectors,
) -> CandidateSlices:
    sample = forming.take(np.random.default_rng(0).permutation(len(forming))[:MAX_TOPIC_ROWS])
    texts = [
        " ".join(text[:MAX_TOPIC_CHARACTERS] for text in row)
        for searched in (sample, held_out)
        for row in zip(*searched.texts.values(), strict=True)
    ]
    words = tokenise(texts)
    topics, topic_words = find_topics(words[: len(sample)], words[len(sample) :], classes, vectors)
    described = [{key: rule[key] for key in RULE_KEYS} for rule in rules]
    return CandidateSlices(described, [rows_with(rule, held_out) for rule in rules], topic_words, topics)
