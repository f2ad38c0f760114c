"""Reading labels, texts and attributes into a corpus."""

import hashlib
import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from jttm import InputError
from jttm.study.data.groups import all_groups, group_names
from jttm.study.data.texts import clean_fever
from jttm.study.data.warnings import corpus_warnings
from jttm.study.data.words import WORD_LISTS, words_of
from tests.support.data import write_jsonl
from tests.support.studies import corpus_of

ROWS = [
    {"text": "It is NOT so.", "label": "a", "genre": "x"},
    {"text": "It isn't so, café\u2028.", "label": "b", "genre": "y"},
    {"text": "null", "label": "b", "genre": "x"},
]
NEGATION = {"negation": {"words": "negation"}}


def read_files(tmp_path, train=ROWS, validation=ROWS, groups=None, **data):
    for name, rows in {"train": train, "validation": validation}.items():
        data[name] = write_jsonl(tmp_path / f"{name}.jsonl", rows)
    return corpus_of({"data": data, "groups": groups})


def train_of(tmp_path, *args, **kwargs):
    return read_files(tmp_path, *args, **kwargs).splits["train"]


@pytest.mark.parametrize(
    ("text", "is_negated"),
    [("No.", True), ("(never)", True), ("isn't", False), ("knot nothingness", False), ("not-yet", False)],
)
def test_negation_is_a_whole_word_without_its_punctuation(text, is_negated):
    assert len(WORD_LISTS["negation"]) == 17
    assert bool(set(words_of(text)) & set(WORD_LISTS["negation"])) == is_negated


def test_attributes_are_crossed_and_without_any_a_group_is_a_label(tmp_path):
    assert train_of(tmp_path).summary["groups"] == {"a": 1, "b": 2}
    groups = train_of(tmp_path, groups=NEGATION | {"genre": {"column": "genre"}}).summary["groups"]
    assert len(groups) == 8
    assert [name for name, size in groups.items() if size] == ["a/negation/x", "b/no negation/x", "b/no negation/y"]


def test_training_rows_need_no_attribute_and_missing_values_are_shown(tmp_path):
    bare = [{"text": row["text"], "label": row["label"]} for row in ROWS]
    corpus = read_files(tmp_path, bare, [*ROWS, bare[0]], groups={"genre": {"column": "genre"}})
    assert corpus.splits["train"].summary["groups"] == {"a/(missing)": 1, "b/(missing)": 2}
    warnings = "\n".join(corpus_warnings(corpus))
    assert "an attribute is missing in 1 of 4 rows, which are scored as separate (missing) groups" in warnings
    assert "groups with no rows are left out of worst-group accuracy: a/y, b/(missing)" in warnings


@given(
    st.lists(
        st.lists(st.text("a/\\", min_size=1, max_size=3), min_size=1, max_size=5, unique=True), min_size=1, max_size=3
    )
)
def test_groups_never_share_a_name(levels):
    groups = all_groups(levels)
    assert len(set(group_names(groups))) == len(groups)


def test_a_name_keeps_its_slashes_unless_two_names_would_clash():
    assert group_names([("and/or", "x")]) == ["and/or/x"]
    assert group_names([("a/b", "c"), ("a", "b/c")]) == ["a\\/b/c", "a/b\\/c"]


def test_a_groups_key_holds_its_label_and_values_whatever_slashes_they_have(tmp_path):
    rows = [{"text": "t", "label": "a/b", "genre": "c"}, {"text": "t", "label": "a", "genre": "b/c"}]
    groups = read_files(tmp_path, rows, rows, groups={"genre": {"column": "genre"}}).split("train").groups
    assert [groups.keys[index] for index in groups.mask.argmax(axis=1)] == [("a/b", ("c",)), ("a", ("b/c",))]


def test_the_fingerprint_is_a_digest_of_each_rows_json(tmp_path):
    rows = "".join(json.dumps([[row["label"], row["genre"]], row["text"]]) for row in ROWS)
    summary = train_of(tmp_path, groups={"genre": {"column": "genre"}}).summary
    assert summary["fingerprint"] == hashlib.sha256(rows.encode()).hexdigest()[:20]


def test_the_fingerprint_ignores_other_columns_and_how_sentences_are_listed(tmp_path):
    rows = [{"id": 1, "label": f" {row['label']} ", "text": row["text"].split(" ")} for row in ROWS]
    assert train_of(tmp_path, rows).summary == train_of(tmp_path).summary


@pytest.mark.parametrize("change", [{"text": "other"}, {"label": "a"}, {"genre": "y"}])
def test_the_fingerprint_follows_texts_labels_and_attributes(tmp_path, change):
    def fingerprint(rows):
        return train_of(tmp_path, rows, groups={"genre": {"column": "genre"}}).summary["fingerprint"]

    assert fingerprint(ROWS) != fingerprint([*ROWS[:2], ROWS[2] | change])


@pytest.mark.parametrize(
    ("written", "options", "labels", "kept"),
    [
        ([10, -1, 2.0, "-", None, "", "2"], {}, ["2", "10"], [0, 2, 6]),
        ([-1, 1, None], {}, ["-1", "1"], [0, 1]),
        ([-1, 0, 1, "?"], {"unlabelled": ["?"]}, ["-1", "0", "1"], [0, 1, 2]),
        ([True, "FALSE", "1.0", "1"], {}, ["1", "false", "true"], [0, 1, 2, 3]),
        (["NA", "null", "007", "7", " "], {}, ["007", "7", "NA", "null"], [0, 1, 2, 3]),
        ([0, "no", 1, -1, 2], {"label_map": {0: "no", 1: "yes", 2: None}}, ["no", "yes"], [0, 1, 2]),
        ([-1, 0, 1], {"label_map": {-1: "bad"}}, ["0", "1", "bad"], [0, 1, 2]),
        (["A", "a"], {"label_map": {"A": "major", "a": "minor"}}, ["major", "minor"], [0, 1]),
        ([0.5, 0.2, -1, None], {"label_threshold": 0.5}, ["0", "1"], [0, 1]),
        ([0.5, -0.2, -1], {"label_threshold": 0}, ["0", "1"], [0, 1, 2]),
    ],
)
def test_unlabelled_rows_are_dropped_and_counted(tmp_path, written, options, labels, kept):
    rows = [{"text": "t", "label": label} for label in written]
    corpus = read_files(tmp_path, rows, rows, **options)
    assert corpus.labels == labels
    assert corpus.split("train").rows.tolist() == kept
    assert corpus.splits["train"].summary["dropped"] == len(written) - len(kept)


@pytest.mark.parametrize(
    ("splits", "message"),
    [
        (
            {"train": [{"sentence": "a", "label": 1}]},
            "no column 'text' (data.text); its columns are 'sentence', 'label'",
        ),
        ({"train": [row | {"text": None} for row in ROWS]}, "'text' is missing or null in every row"),
        (
            {"train": [*ROWS, {"text": [[1, None]], "label": "a"}]},
            "line 4: 'text' holds [[1, None]], which is not text",
        ),
        ({"train": [*ROWS, {"text": "\ud83d", "label": "a"}]}, "line 4: 'text' holds half of a Unicode character"),
        ({"train": [*ROWS, {"text": "t", "label": {"a": "b"}}]}, "not a single name or number"),
        ({"train": ROWS[1:]}, "needs two labels or more"),
        (
            {"train": [{"text": "t", "label": n} for n in range(1001)]},
            "1,001 different values, and the limit for labels is 1,000",
        ),
        ({"validation": [{"text": "t", "label": -1}]}, "no row has a label"),
        ({"validation": [*ROWS, {"text": "t", "label": "c"}]}, "line 4: no training row has the label 'c'"),
        ({"groups": {"g": {"column": "topic"}}}, "validation.jsonl has no column 'topic' (groups.g.column)"),
    ],
)
def test_bad_data_is_refused_with_its_place_and_cause(tmp_path, splits, message):
    with pytest.raises(InputError, match=re.escape(message)):
        read_files(tmp_path, **splits)


def test_equivalent_labels_are_merged_and_similar_ones_get_a_warning(tmp_path):
    rows = [{"text": "t", "label": label} for label in ("caf\u00e9 noir", "cafe\u0301\u00a0noir", "Yes", "yes.")]
    corpus = read_files(tmp_path, rows, rows)
    assert corpus.splits["train"].summary["groups"] == {"Yes": 1, "café noir": 2, "yes.": 1}
    assert (
        "these labels look alike but are separate classes: 'Yes', 'yes.'; "
        "if they mean the same, merge them with data.label_map"
    ) in corpus_warnings(corpus)


def test_groups_that_look_alike_get_a_warning(tmp_path):
    rows = [ROWS[0] | {"genre": "misc"}, ROWS[1] | {"genre": "misc."}]
    warnings = "\n".join(corpus_warnings(read_files(tmp_path, rows, rows, groups={"genre": {"column": "genre"}})))
    assert "these groups look alike but are scored separately: 'a/misc', 'a/misc.', 'b/misc', 'b/misc.'" in warnings


def test_a_split_whose_rows_are_all_training_rows_gets_the_first_warning(tmp_path):
    first_warning = next(corpus_warnings(read_files(tmp_path, ROWS, ROWS[:2])))
    assert first_warning.startswith("validation: data.keep_shared_rows keeps the rows whose text is also in train (2)")


def test_spellings_of_a_label_are_merged_into_the_commonest_of_training_with_a_warning(tmp_path):
    train = [{"text": "t", "label": label} for label in ("Yes", "no", "yes ", "yes")]
    validation = [{"text": "t", "label": label} for label in ("NO", "YES")]
    corpus = read_files(tmp_path, train, validation, label_map={"maybe": "no"})
    assert corpus.labels == ["no", "yes"]
    assert corpus.split("validation").labels.tolist() == [0, 1]
    assert corpus.warnings == [
        "labels that differ only in case or spaces were merged: 'Yes' and 'yes ' and 'YES' as 'yes', 'NO' as 'no'; "
        "use data.label_map to keep them apart",
        "data.label_map: no row has the label 'maybe'; check the spelling",
    ]


def test_the_warning_about_dropped_rows_gives_the_first_line(tmp_path):
    rows = [{"text": "t", "label": label} for label in ("a", "b", -1, None)]
    assert read_files(tmp_path, rows, rows[:2]).warnings == [
        "train: rows without a label were dropped: 2, the first in line 3"
    ]


def test_fever_tokens_become_punctuation(tmp_path):
    assert clean_fever("Ed -LRB- 1950 -- 2000 -RRB- -COLON- ``hi''") == 'Ed ( 1950 - 2000 ) : "hi"'
    rows = [row | {"text": "-LSB-1-RSB-"} for row in ROWS]
    assert train_of(tmp_path, rows, clean="fever").rows.texts == [["[1]"] * 3]
    assert train_of(tmp_path, rows).rows.texts == [["-LSB-1-RSB-"] * 3]


def test_hub_splits_read_as_their_files_do(tmp_path, monkeypatch):
    import datasets

    monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", tmp_path / "cache")
    features = datasets.Features(text=datasets.Value("string"), label=datasets.ClassLabel(names=["b", "a"]))
    rows = datasets.Dataset.from_dict({"text": [row["text"] for row in ROWS] + ["?"], "label": [1, 0, 0, -1]}, features)
    for split in ("train", "validation_matched"):
        rows.to_parquet(tmp_path / "set" / "data" / f"{split}-00000-of-00001.parquet")
    data = {"dataset": tmp_path / "set", "train": "train", "validation": "validation_matched"}

    corpus = corpus_of({"data": data, "groups": NEGATION})
    assert corpus.splits["validation"].summary == train_of(tmp_path, groups=NEGATION).summary | {"dropped": 1}
    with pytest.raises(InputError, match=r"split dev.*validation_matched"):
        corpus_of({"data": data | {"validation": "dev"}})
