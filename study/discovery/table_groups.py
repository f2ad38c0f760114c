"""Find groups in a labelled table for a model that is already trained, and tell which of them may serve as rules."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from jttm.analysis.discovery.forming import WordVectors
from jttm.study.data.corpus import Corpus, CorpusSplit
from jttm.study.data.groups import Grouping
from jttm.study.data.labelled_table import LabelledTable
from jttm.study.data.tables import Tables
from jttm.study.data.words import WORD_LISTS, words_of
from jttm.study.discovery.auto_groups import find_shortcuts
from jttm.study.discovery.judging import Pilot
from jttm.trainables.data.split import Floats
from jttm.trainables.spec import Attribute, StudySpec
from jttm.trainables.store.records import Shortcut, SplitSummary

# These are among scikit-learn's English stop words, but tell a person's gender.
GENDERED_WORDS = frozenset({"he", "him", "his", "himself", "she", "her", "hers", "herself"})
NEGATED_VERBS = frozenset(
    f"{verb}nt"
    for verb in ("ai", "are", "ca", "could", "did", "do", "does", "had", "has", "have", "is", "should", "was", "were")
) | {"wont", "wouldnt"}


def table_shortcuts(
    spec: StudySpec,
    table: LabelledTable,
    tables: Tables,
    names: Sequence[str],
    probabilities: Floats,
    vectors: WordVectors,
) -> list[Shortcut]:
    """Return the shortcuts as a study finds them in its training rows. The model is the pilot that judges them."""
    nothing = np.zeros(0, np.int64)
    summary = SplitSummary(rows=0, dropped=0, groups={}, fingerprint="")
    no_grouping: Grouping = replace(table.grouping, kinds=replace(table.grouping.kinds, codes=nothing))
    splits = {
        "train": CorpusSplit(table.rows, table.grouping, summary, table.split.families),
        "validation": CorpusSplit(table.rows.take(nothing), no_grouping, summary),
    }
    corpus = Corpus(list(names), list(spec.attributes), spec.min_group_size, False, splits, [], False, [])
    pilot = Pilot("the model", lambda rows: probabilities[rows["train"]], lambda old, labels, classes, new: new)
    return find_shortcuts(spec, corpus, tables, vectors, pilot)


def without_people(attributes: Mapping[str, Attribute]) -> dict[str, Attribute]:
    """Return the attributes that cannot describe a person: a text's form, its punctuation, and its function words.

    No list could hold every word or column that does describe one, so all others are left out. A list of words that
    starts with a function word keeps those alone.
    """
    kept = {}
    for name, attribute in attributes.items():
        if attribute.each:
            if parts := without_people(attribute.each):
                kept[name] = replace(attribute, each=parts)
        elif isinstance(attribute.words, list):
            if _has_only_function_words(attribute.words[0]):
                kept[name] = replace(attribute, words=list(filter(_has_only_function_words, attribute.words)))
        elif attribute.contains:
            if all(mark.isascii() and not any(map(str.isalnum, mark)) for mark in attribute.contains):
                kept[name] = attribute
        elif attribute.column is None and attribute.columns is None:
            kept[name] = attribute
    return kept


def _has_only_function_words(term: object) -> bool:
    from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

    allowed = (ENGLISH_STOP_WORDS - GENDERED_WORDS) | NEGATED_VERBS | {*WORD_LISTS["negation"], "does", "did"}
    return bool(allowed.issuperset(words_of(str(term).replace("\u2019", ""))))
