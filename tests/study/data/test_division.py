"""Splits and samples drawn from one table."""

import re
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from jttm import InputError
from jttm.study.data.division import stratified_sample, stratified_split
from tests.support.studies import corpus_of

SIZES = {("a", "x"): 600, ("a", "y"): 20, ("b", "x"): 3, ("b", "y"): 200}
ROWS = [
    {"text": f"{label} {genre} {number}", "label": label, "genre": genre, "author": number // 2}
    for (label, genre), size in SIZES.items()
    for number in range(size)
]


def read_rows(rows=ROWS, **data):
    return corpus_of({"data": {"train": rows, **data}, "groups": {"genre": {"column": "genre"}}})


def sizes(corpus):
    return {name: list(split.summary["groups"].values()) for name, split in corpus.splits.items()}


def texts(corpus):
    return {name: set(split.rows.texts[0]) for name, split in corpus.splits.items()}


def test_one_file_is_divided_within_each_group_and_rows_keep_their_numbers():
    corpus = read_rows()
    assert sizes(corpus) == {"train": [420, 14, 1, 140], "validation": [90, 3, 1, 30], "test": [90, 3, 1, 30]}
    assert set.union(*texts(corpus).values()) == {row["text"] for row in ROWS}
    for split in corpus.splits.values():
        assert split.rows.texts[0] == [ROWS[row]["text"] for row in split.rows.rows]


def test_the_split_follows_its_seed_alone():
    assert texts(read_rows()) == texts(read_rows(ROWS[::-1])) != texts(read_rows(seed=1))
    # A study can be resumed only if every later version draws exactly these rows.
    assert read_rows().splits["test"].summary["fingerprint"] == "446c38ed41a07621fcb2"
    limited = read_rows(limit=50, split={"keep_together": "author"})
    assert limited.splits["test"].summary["fingerprint"] == "622378d94b81ae79c889"


@pytest.mark.parametrize(
    ("data", "rows"),
    [
        ({"split": {"validation": 0.5, "test": 0}}, {"train": 411, "validation": 412}),
        ({"split": None, "limit": None}, {"train": 575, "validation": 124, "test": 124}),
        ({"test": ROWS[595:625]}, {"train": 699, "validation": 124, "test": 30}),
        ({"validation": ROWS[595:625]}, {"train": 823, "validation": 30}),
        ({"validation": ROWS[595:625], "split": {"test": 0.1}}, {"train": 740, "validation": 30, "test": 83}),
    ],
)
def test_only_the_splits_that_are_lacking_or_asked_for_are_drawn(data, rows):
    assert {name: sum(counts) for name, counts in sizes(read_rows(**data)).items()} == rows


def test_duplicates_and_rows_of_one_key_stay_together():
    rows = ROWS + [row | {"text": f" {row['text'].upper()}", "label": "b", "author": None} for row in ROWS[::5]]
    corpus = read_rows(rows, split={"keep_together": "author"})
    for key in (lambda row: row["text"].strip().lower(), lambda row: row["author"]):
        splits_per_value = Counter()
        for split in corpus.splits.values():
            splits_per_value.update({key(rows[row]) for row in split.rows.rows})
        assert {count for value, count in splits_per_value.items() if value is not None} == {1}
    assert sum(sizes(corpus)["test"]) == pytest.approx(0.15 * len(rows), rel=0.1)


@given(st.lists(st.tuples(*[st.integers(0, high) for high in (3, 40, 40)]), min_size=1, max_size=60), st.integers(0, 9))
def test_any_rows_that_are_tied_go_to_one_split(rows, seed):
    strata, keys, ties = np.array(rows).T
    split_of_row = stratified_split(strata, keys.astype(np.uint64), [ties], [0.6, 0.2, 0.2], seed)
    assert set(split_of_row) <= {0, 1, 2}
    for codes in (keys, ties):
        assert all(len(set(split_of_row[codes == code])) == 1 for code in codes)


def test_every_row_is_as_likely_as_any_other_to_be_drawn():
    strata = np.zeros(20, np.int64)
    keys = np.arange(20, dtype=np.uint64)
    divided = np.mean([stratified_split(strata, keys, [], [0.75, 0.25], seed) for seed in range(1000)], axis=0)
    sampled = np.bincount(np.concatenate([stratified_sample(strata, 5, seed) for seed in range(1000)])) / 1000
    assert [*divided, *sampled] == pytest.approx([0.25] * 40, abs=0.05)


def test_a_pilot_keeps_every_group_and_grows_by_adding_rows():
    small, large = (read_rows(validation=ROWS, limit={"train": limit}) for limit in (42, 200))
    assert sizes(small) == {"train": [30, 1, 1, 10], "validation": list(SIZES.values())}
    assert texts(small)["train"] < texts(large)["train"]
    assert texts(large)["train"] != texts(read_rows(validation=ROWS, limit=200, seed=1))["train"]
    assert "train: data.limit keeps a sample of 42 of the 823 rows" in small.warnings
    assert [sum(counts) for counts in sizes(read_rows(limit=130)).values()] == [130, 124, 124]


def test_a_split_column_gives_what_separate_files_do():
    names = ["Train", " training", "dev", "TEST", "extra"]
    rows = [row | {"part": names[index % 5]} for index, row in enumerate(ROWS)]
    together = read_rows(rows, split={"column": "part", "values": {"extra": None}})
    apart = read_rows([row for row in rows if row["part"] in names[:2]], validation=ROWS[2::5], test=ROWS[3::5])
    assert [part.summary for part in together.splits.values()] == [part.summary for part in apart.splits.values()]
    assert together.splits["test"].rows.rows[:2].tolist() == [3, 8]
    without_validation = read_rows(rows, split={"column": "part", "values": {"extra": "train", "dev": "train"}})
    assert list(without_validation.splits) == ["train", "validation", "test"]
    assert "'split' is not used" in read_rows([row | {"split": "train"} for row in ROWS]).warnings[0]


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ({"split": {"column": "genre"}}, "row 0: 'genre' holds 'x', 'y', which is not the name of a split"),
        (
            {"split": {"column": "genre", "values": {"x": "test", "y": "test"}}},
            "the column 'genre' assigns no row to train",
        ),
        ({"split": {"column": "genre", "values": {"x": "train", "y": "test"}}, "test": ROWS}, "both data.test and"),
        ({"split": {"keep_together": ["genre", "label"]}}, "leaves none for"),
        ({"split": {"keep_together": "autor"}}, "no column 'autor' (data.split.keep_together)"),
        ({"split": {"keep_together": "author"}, "validation": ROWS}, "keep_together applies only to splits drawn"),
        ({"split": {"validation": 0.2}, "validation": ROWS}, "the data already has one"),
        ({"split": {"validation": 0.5, "test": 0.5}}, "leave no rows to train on"),
        ({"split": {"validation": 15}}, "data.split.validation must be a number above 0 and less than 1"),
        ({"limit": 1}, "keeps only 1 of the training rows, and none has the label"),
        ({"limit": {"dev": 5}}, "data.limit.dev should be 'train', 'validation' or 'test'"),
        ({"rows": [{"text": row["text"], "label": row["label"]} for row in ROWS]}, "no column 'genre'"),
    ],
)
def test_a_split_that_cannot_be_made_is_refused(data, message):
    with pytest.raises(InputError, match=re.escape(message)):
        read_rows(**data)
