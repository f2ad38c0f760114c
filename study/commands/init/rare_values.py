"""Merge the values of a guessed attribute that are too rare to be groups."""

from collections import Counter
from dataclasses import replace

from jttm.study.commands.init.draft import Draft, used
from jttm.study.data.attributes import MISSING
from jttm.study.data.corpus import Corpus
from jttm.study.data.groups import levels_of

MIN_ROWS_OF_A_VALUE = 30  # in the validation split, with any label


def merge_rare_values(draft: Draft, corpus: Corpus) -> Draft:
    """Return the draft with `values` for each column that has two or more rare values, or else the same draft."""
    merged = {}
    for (name, keys), part in zip(used(draft.groups).items(), corpus.splits["validation"].rows.parts[1:], strict=True):
        counts = Counter[str]()
        for value, count in part.counts().items():
            counts.update(dict.fromkeys(set(levels_of(value)) - {MISSING, f"no {name}"}, count))
        common = sorted(value for value, count in counts.items() if count >= MIN_ROWS_OF_A_VALUE)
        rare = len(counts) - len(common)
        if isinstance(keys, dict) and "column" in keys and common and rare > 1:
            reason = f"{draft.groups[name].reason}; {rare} rare values are merged into one"
            merged[name] = replace(draft.groups[name], value=keys | {"values": common}, reason=reason)
    return replace(draft, groups=draft.groups | merged) if merged else draft
