"""Warnings about data that a study can run on, but that may make its results misleading."""

from collections.abc import Iterator, Mapping
from typing import Any

from jttm.study.data.categories import find_look_alikes
from jttm.study.data.corpus import Corpus
from jttm.study.data.findings import conflicts, count_unknown, sampled_texts
from jttm.study.data.rows import Rows
from jttm.study.data.texts import text_keys
from jttm.trainables.data.split import MISSING
from jttm.trainables.data.tokens import Tokens
from jttm.trainables.errors import list_names

MIN_RELIABLE_GROUP_SIZE = 30  # Smaller validation groups get a warning.
MIN_TRUNCATED_SHARE = 0.25  # A split with this share of truncated rows or more gets a warning.
MIN_UNKNOWN_SHARE = 0.2  # A split with this share of unknown tokens or more gets a warning.


def corpus_warnings(corpus: Corpus) -> Iterator[str]:
    """Yield every warning about a corpus, the most serious first."""
    for overlap in corpus.shared:
        if overlap["rows"] and corpus.keeps_shared:
            yield (
                f"{overlap['split']}: data.keep_shared_rows keeps the rows whose text is also in {overlap['with']} "
                f"({overlap['rows']:,}), which can inflate {overlap['split']} scores"
            )
    yield from corpus.warnings
    yield from _look_alike_warnings(corpus)
    for name, split in corpus.splits.items():
        yield from _text_warnings(name, split.rows)
    yield from _group_warnings(corpus)
    if small := _between(_sizes_with_values(corpus, "validation"), corpus.min_group_size, MIN_RELIABLE_GROUP_SIZE):
        yield (
            f"validation: groups with fewer than {MIN_RELIABLE_GROUP_SIZE} rows make worst-group accuracy noisy, so "
            f"the search may pick a trial by chance: {list_names(small)}; add validation rows, or raise "
            "min_group_size to leave these groups out"
        )


def _look_alike_warnings(corpus: Corpus) -> Iterator[str]:
    """Warn about similar labels, or else similar groups: similar labels always give similar groups."""
    if labels := find_look_alikes(corpus.labels):
        yield (
            f"these labels look alike but are separate classes: {list_names([repr(label) for label in labels])}; "
            "if they mean the same, merge them with data.label_map"
        )
    elif groups := find_look_alikes(list(corpus.splits["validation"].summary["groups"])):
        yield (
            f"these groups look alike but are scored separately: {list_names([repr(group) for group in groups])}; "
            "if they mean the same, correct the spelling in the data"
        )


def _text_warnings(name: str, rows: Rows) -> Iterator[str]:
    """Warn about duplicates with conflicting labels, and about empty texts."""
    conflicting = conflicts(rows)
    if conflicting["rows"]:
        example = " and ".join(map(rows.places.briefly, conflicting["example"]))
        yield (
            f"{name}: {conflicting['rows']:,} rows have a duplicate with a different label, such as {example}; "
            "check their labels"
        )
    empty_key = text_keys([[""]] * len(rows.texts))
    if empty_count := int((rows.keys == empty_key).sum()):
        yield f"{name}: the text is empty in {empty_count:,} of {len(rows):,} rows; check the columns in data.text"


def _group_warnings(corpus: Corpus) -> Iterator[str]:
    """Warn about groups that worst-group accuracy leaves out, and about missing attributes. Each kind comes once."""
    splits = {name: split for name, split in corpus.splits.items() if name != "train"}
    sizes = {name: _sizes_with_values(corpus, name) for name in splits}
    empty = {name: [group for group, size in sizes[name].items() if not size] for name in splits}
    if where := [name for name in splits if empty[name]]:
        groups = list_names(list(dict.fromkeys(group for name in where for group in empty[name])))
        yield f"{' and '.join(where)}: groups with no rows are left out of worst-group accuracy: {groups}"
    small = {name: _between(sizes[name], 1, corpus.min_group_size) for name in splits}
    if where := [name for name in splits if small[name]]:
        others = "".join(f"; in {name}, {len(small[name]):,} of its groups" for name in where[1:])
        yield (
            f"{where[0]}: groups with fewer than {corpus.min_group_size:,} rows (min_group_size) are reported, but "
            f"left out of worst-group accuracy: {list_names(small[where[0]])}{others}"
        )
    lacking = {name: split.grouping.kinds.where(lambda kind: MISSING in kind[1:]) for name, split in splits.items()}
    if where := [name for name in splits if lacking[name].any()]:
        counts = " and ".join(f"{int(lacking[name].sum()):,} of {len(lacking[name]):,}" for name in where)
        use = (
            "; fill in the values if you do not want those groups"
            if corpus.count_missing_groups
            else ". Those count for worst-group accuracy only where a label has no other group that counts; "
            "to count them all, set count_missing_groups: true"
        )
        yield (
            f"{' and '.join(where)}: an attribute is missing in {counts} rows, which are scored as separate {MISSING} "
            f"groups{use}"
        )


def _sizes_with_values(corpus: Corpus, split: str) -> dict[str, int]:
    """Return the sizes of a split's groups, without those that would not count at any size for lack of a value."""
    no_value = set(corpus.split(split).groups.no_value)
    return {group: size for group, size in corpus.splits[split].summary["groups"].items() if group not in no_value}


def _between(sizes: Mapping[str, int], min_size: int, below: int) -> list[str]:
    """Return "NAME (SIZE)" for each group with at least `min_size` rows and fewer than `below`."""
    return [f"{group} ({size})" for group, size in sizes.items() if min_size <= size < below]


def length_warnings(shares_cut: Mapping[str, float], max_length: int) -> Iterator[str]:
    """Warn if `model.max_length` truncates many rows. `shares_cut` holds the truncated share of each split."""
    truncated = [f"{share:.0%} of {name} rows" for name, share in shares_cut.items() if share >= MIN_TRUNCATED_SHARE]
    if truncated:
        yield (
            f"model.max_length cuts about {', '.join(truncated)} at {max_length} tokens; "
            "raise it if the rest of the text matters"
        )


def vocabulary_warnings(corpus: Corpus, tokenizer: Any, max_length: int) -> Iterator[str]:
    """Warn if the model's tokenizer does not know much of the text."""
    counts = {
        name: count_unknown(
            Tokens.from_texts(tokenizer, sampled_texts(split.rows.texts, max_length), max_length), tokenizer
        )
        for name, split in corpus.splits.items()
    }
    affected = [name for name, (unknown, total) in counts.items() if unknown >= MIN_UNKNOWN_SHARE * max(1, total)]
    if affected:
        share = sum(counts[name][0] for name in affected) / sum(counts[name][1] for name in affected)
        yield (
            f"the model cannot read much of the text: the share of unknown tokens is {share:.0%} in "
            f"{', '.join(affected)}; set model.name to a model for this language or script, such as "
            "FacebookAI/xlm-roberta-base"
        )
