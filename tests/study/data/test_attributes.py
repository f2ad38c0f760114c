"""Groups from lists, phrases, ranges and lengths."""

import json

import numpy as np
import pandas as pd
import pytest

import jttm
from jttm.study.data.attribute_settings import parse_attributes
from tests.support.data import write_jsonl
from tests.support.studies import corpus_of, spec_of

LISTS = [["Women", "Islam"], [], ["women "], ["Women"], None, ["Islam", "islam"]]
WRITERS = {
    "python": str,
    "json": json.dumps,
    "numpy": lambda names: str(np.array(names)),
    "unquoted": lambda names: f"[{', '.join(names)}]",
    **{separator: separator.join for separator in (", ", ";", "|")},
}


def levels_by_row(file, attribute):
    corpus = corpus_of({"data": {"train": str(file), "validation": str(file)}, "groups": {"x": attribute}})
    groups = corpus.split("validation").groups
    names = [[groups.keys[index].values[0] for index in np.flatnonzero(row)] for row in groups.mask]
    return names, corpus.splits["validation"].summary["fingerprint"]


def rows_with(**columns):
    count = len(next(iter(columns.values())))
    return [
        {"text": f"row {row}", "label": "ab"[row % 2]} | {name: cells[row] for name, cells in columns.items()}
        for row in range(count)
    ]


@pytest.mark.parametrize("writer", WRITERS)
def test_lists_give_overlapping_groups_however_they_are_written(tmp_path, writer):
    expected = levels_by_row(write_jsonl(tmp_path / "rows.jsonl", rows_with(targets=LISTS)), {"column": "targets"})
    assert expected[0] == [["Islam", "Women"], ["no x"], ["Women"], ["Women"], ["no x"], ["Islam"]]
    written = [None if names is None else WRITERS[writer](names) for names in LISTS]
    pd.DataFrame(rows_with(targets=written)).to_csv(tmp_path / "rows.csv", index=False)
    assert levels_by_row(tmp_path / "rows.csv", {"column": "targets", "several": True}) == expected


def test_without_several_a_text_with_a_comma_stays_one_value(tmp_path):
    file = write_jsonl(tmp_path / "rows.jsonl", rows_with(city=["Paris, France", [], ["Rome"]]))
    assert levels_by_row(file, {"column": "city"})[0] == [["Paris, France"], ["(missing)"], ["Rome"]]


def test_a_list_of_other_things_is_refused(tmp_path):
    file = write_jsonl(tmp_path / "rows.jsonl", rows_with(targets=[["a", "b"], [{"name": "a"}]]))
    with pytest.raises(jttm.InputError, match=r"line 2.*other than a list of names"):
        levels_by_row(file, {"column": "targets"})


def test_a_phrase_matches_whole_words_in_order_within_one_text(tmp_path):
    texts = ["There is NO\n way!", "casino way", "way no", "no wayward", "say no", "never"]
    file = write_jsonl(tmp_path / "rows.jsonl", rows_with(text=texts, more=["way"] * 6))
    levels, _ = levels_by_row(file, {"words": ["No way", "never"], "in": ["text", "more"]})
    assert [level == ["x"] for level in levels] == [True, False, False, False, False, True]


def test_ranges_include_their_lower_bound(tmp_path):
    file = write_jsonl(tmp_path / "rows.jsonl", rows_with(age=[17, "18", "64,5", 65, None]))
    levels, _ = levels_by_row(file, {"column": "age", "ranges": [18, 65]})
    assert levels == [["x under 18"], *[["x 18 to under 65"]] * 2, ["x 65 or more"], ["(missing)"]]


def test_length_counts_words(tmp_path):
    file = write_jsonl(tmp_path / "rows.jsonl", rows_with(text=["a  b", "a b\nc"]))
    assert levels_by_row(file, {"length": 3})[0] == [["x under 3"], ["x 3 or more"]]


@pytest.mark.parametrize(
    ("entry", "key"),
    [
        ({"words": ["a"], "column": "c"}, "groups.x"),
        ({"column": "c", "rule": "paper"}, "groups.x"),
        ({"column": "c", "ranges": [1], "several": True}, "groups.x"),
        ({"length": [3, 2]}, "groups.x.length"),
        ({"overlap": [0.5]}, "groups.x.in"),
        ({"columns": ["c", "c"]}, "groups.x.columns"),
        ({"words": ["?"]}, "groups.x.words"),
        ({"each": {}}, "groups.x.each"),
    ],
)
def test_keys_that_do_not_go_together_are_refused_with_their_key(entry, key):
    spec = spec_of({"groups": {"x": entry}})
    with pytest.raises(jttm.InputError) as raised:
        parse_attributes(spec)
    assert raised.value.key == key
