"""Judge rules by a pilot model, on training and validation rows that it was not trained on."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from jttm.analysis.discovery.failure import is_evidence, rule_failures
from jttm.analysis.discovery.out_of_fold import RULE_WEIGHT, Fit, fit_bag_of_words, out_of_fold
from jttm.analysis.report.wording import count_text, percent
from jttm.study.data.corpus import Corpus
from jttm.study.data.division import stratified_sample
from jttm.study.discovery.terms import frequent_terms, tokenise
from jttm.trainables.data.split import Flags, Ints
from jttm.trainables.store.records import Shortcut

SAMPLED_ROWS = {"train": 6000, "validation": 2000}
MAX_CHARACTERS = 4000  # The bag of words holds this much of each text.


class Pilot(NamedTuple):
    """A model that is quick to train several times."""

    title: str
    inputs: Callable[[Mapping[str, Ints]], Any]  # Given some rows of each split, it returns one matrix of them all.
    fit: Fit


class Verdict(NamedTuple):
    passes: bool
    reason: str


class Candidate(NamedTuple):
    shortcut: Shortcut
    has_rule: dict[str, Flags]  # for train and validation

    def in_rows(self, rows: Mapping[str, Ints]) -> Flags:
        return np.concatenate([self.has_rule[name][rows[name]] for name in rows])


def judge(candidates: Sequence[Candidate], corpus: Corpus, pilot: Pilot | None) -> list[Verdict]:
    """Pass the rules against which the pilot fails, and without which it still tells the label.

    Without a `pilot`, a bag-of-words model stands in.
    """
    if not candidates:
        return []
    pilot = pilot or _stand_in(candidates, corpus)
    splits = {name: corpus.split(name) for name in SAMPLED_ROWS}
    rows = {name: stratified_sample(splits[name].labels, count, seed=0) for name, count in SAMPLED_ROWS.items()}
    labels = np.concatenate([splits[name].labels[rows[name]] for name in rows])
    codes = {
        name: np.arange(len(split)) if split.families is None else split.families for name, split in splits.items()
    }
    families = np.concatenate([len(rows) * codes[name][rows[name]] + index for index, name in enumerate(rows)])
    probabilities = out_of_fold(pilot.fit, pilot.inputs(rows), labels, len(corpus.labels), families, len(rows["train"]))
    rules = [(each.in_rows(rows), corpus.labels.index(each.shortcut["label"])) for each in candidates]
    failures = rule_failures(rules, labels, probabilities.argmax(axis=1) == labels, families)
    is_pair = len(corpus.splits["train"].rows.texts) > 1

    verdicts = []
    for (has_rule, label), (gap, is_real) in zip(rules, failures, strict=True):
        scored = (
            f"{pilot.title} scores {percent(gap.accuracy)}% on {count_text(int(gap.rows.sum()), 'held-out row')} "
            f"against it, and {percent(gap.others)}% on others with the same labels"
        )
        if not gap.rows.any():
            verdicts.append(Verdict(False, "no label has held-out rows both with and without it"))
        elif not is_real:
            verdicts.append(Verdict(False, f"there is no clear failure: {scored}"))
        elif is_evidence(has_rule, labels == label, probabilities[:, label], families, is_pair):
            reason = f"it may be real evidence: among its rows, {pilot.title} finds little else that tells the label"
            verdicts.append(Verdict(False, reason))
        else:
            verdicts.append(Verdict(True, scored))
    return verdicts


def _stand_in(candidates: Sequence[Candidate], corpus: Corpus) -> Pilot:
    """Return a model of each text's words, and of the rules that can be read from the texts."""

    def inputs(rows: Mapping[str, Ints]) -> Any:
        blocks = []
        for columns in zip(*(corpus.splits[name].rows.texts for name in rows), strict=True):
            texts = [
                column[row][:MAX_CHARACTERS]
                for column, chosen in zip(columns, rows.values(), strict=True)
                for row in chosen.tolist()
            ]
            [words] = frequent_terms(tokenise(texts), min_rows=2, max_length=1)
            blocks.append(words.matrix)
        readable = [each.in_rows(rows) for each in candidates if "column" not in each.shortcut["attribute"]]
        # The constant column leaves something to fit where no word repeats.
        flags = np.column_stack([*readable, np.zeros(blocks[0].shape[0])])
        return sparse.hstack([*blocks, RULE_WEIGHT * flags], format="csr")

    return Pilot("a bag-of-words stand-in for the model", inputs, fit_bag_of_words)
