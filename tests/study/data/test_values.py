"""Values that are easy to misread: several labels in a cell, null texts, separators in numbers, and word breaks."""

from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from jttm import InputError
from jttm.study.config.draft import draft_study
from jttm.study.config.loading import read_study
from jttm.study.data.words import unicode_words_of, words_of
from tests.support.studies import corpus_of, prepare_folder, spec_of


def read_rows(rows, groups=None, **data):
    return corpus_of({"data": {"train": rows, "validation": rows, **data}, "groups": groups})


def labelled(labels):
    return [{"text": "t", "label": label} for label in labels]


def has_attribute(corpus, level):
    attribute = corpus.splits["train"].rows.parts[1]
    return attribute.where(lambda value: value in (level, (level,))).tolist()


@pytest.mark.parametrize(
    "labels",
    [
        ["joy", "anger", "joy,anger", "fear, joy"],
        ["3", "17", "3,17", "3,8"],
        ["joy", "anger", "joy;fear", "anger;fear"],
        ["joy", "anger", "Joy|Anger", "anger|joy"],
        ["['joy']", "['anger']", "['joy', 'anger']", "['joy', 'fear']"],
        ["joy", "anger", "joy anger", "anger joy"],
        ["joy", "anger", "joy,fear", "anger,pride"],
        ["[1, 0]", "[0, 1]", "[1, 1]", "[1 1]"],
    ],
)
def test_labels_joined_in_one_cell_are_refused_unless_the_label_map_names_them(labels):
    with pytest.raises(InputError, match=r"row 2: 'label' holds several labels in 2 of 4 rows.*data\.label_map"):
        read_rows(labelled(labels))
    assert read_rows(labelled(labels), label_map=dict.fromkeys(labels[2:], labels[0])).warnings == []


@pytest.mark.parametrize(
    "labels",
    [
        ["Sci/Tech", "World", "Arts, Culture"],
        ["positive", "very positive", "negative", "very negative"],
        ["Yes", "Yes, mostly", "No"],
        ["1", "1,5", "2", "2,5", "5"],
        ["C", "C#", "C++"],
    ],
)
def test_a_separator_inside_a_name_is_part_of_it(labels):
    assert set(read_rows(labelled(labels)).labels) == set(labels)


def test_a_list_of_one_label_is_that_label_and_a_longer_list_is_refused():
    corpus = read_rows(labelled([["a"], [], "b", [1]]))
    assert (corpus.labels, corpus.splits["train"].summary["dropped"]) == (["1", "a", "b"], 1)
    with pytest.raises(InputError, match="row 1: 'label' holds several labels in 1 of 3 rows"):
        read_rows(labelled([["a"], ["a", "b"], ["b"]]))


def test_a_row_with_a_null_text_is_dropped_with_a_warning():
    rows = [{"text": None, "label": "a"}, *labelled(["a", None, "b"]), {"label": "b"}]
    corpus = read_rows(rows)
    assert (corpus.split("train").rows.tolist(), corpus.splits["train"].summary["dropped"]) == ([1, 3], 3)
    assert corpus.warnings[0] == "train: rows in which 'text' is missing or null were dropped: 2, the first in row 0"


def with_numbers(numbers):
    return [{"text": "t", "label": index % 2, "n": number} for index, number in enumerate(numbers)]


def reach(threshold):
    return {"reach": {"columns": ["n"], "threshold": threshold}}


@pytest.mark.parametrize(
    ("numbers", "threshold", "reached"),
    [
        (["1,250", "1,000,000", "999"], 1000, [True, True, False]),
        (["1,250", "1,250.5", "0.5"], 1000, [True, True, False]),
        (["1.250", "1.250,5", "0,5"], 1000, [True, True, False]),
        (["1 250", "1'250", "1\u202f250,5", "1,25,000", "7"], 1000, [True, True, True, True, False]),
        (["1,250", "0,125", "3"], 2, [False, False, True]),
        (["1.250", "3"], 2, [False, True]),
        ([1.125, "0,5", 3], 2, [False, False, True]),
    ],
)
def test_other_numbers_of_the_column_tell_thousands_from_decimals(numbers, threshold, reached):
    assert has_attribute(read_rows(with_numbers(numbers), reach(threshold)), "n") == reached


@pytest.mark.parametrize(
    ("numbers", "groups"),
    [
        (["85", "1,250", "12,400"], reach(1000)),
        (["85", "1.250", "12.400"], reach(1000)),
        (["2", "1,250"], reach(2)),
        (["0.5", "1,250", "0,5"], reach(2)),
        (["85", "1.250"], {"n": {"column": "n", "ranges": [100, 5000]}}),
    ],
)
def test_a_number_with_two_sensible_readings_is_refused(numbers, groups):
    with pytest.raises(InputError, match=r"row 1: 'n' holds '1.250', which may be 1250 or 1\.25; set data\.decimal"):
        read_rows(with_numbers(numbers), groups)


def test_the_decimal_mark_settles_groups_and_scores():
    rows = with_numbers(["85", "1,250", "640"])
    assert has_attribute(read_rows(rows, reach(100), decimal="."), "n") == [False, True, True]
    assert has_attribute(read_rows(rows, reach(100), decimal=","), "n") == [False, False, True]
    scored = read_rows(labelled(["85", "1,250"]), label_threshold=1000, decimal=".")
    assert scored.split("train").labels.tolist() == [0, 1]


def test_a_stored_study_keeps_the_readings_on_which_a_new_one_stops():
    cells = zip([0, 1, -1, "0,1"], ["85", "1,250", "7", "12,400"], strict=True)
    rows = [{"text": "t", "label": label, "n": number} for label, number in cells]
    study = {"data": {"train": rows, "validation": rows, "keep_shared_rows": True}, "groups": reach(1000)}
    with pytest.raises(InputError, match=r"data\.unlabelled"):
        corpus_of(study)
    corpus = draft_study(read_study(study), stored=spec_of(study)).corpus
    assert (corpus.labels, has_attribute(corpus, "n")) == (["0", "1", "0,1"], [False, True, True])


BREAKS = ["is\nnot so", "is\tnot", "is “not” so", "No—never", "so\u2013not", "so--not", "so...not", "not…", "not😀"]
BREAKS += ["is\xa0not", "¿no?", "\u2018not\u2019"]
WHOLE_WORDS = ["isn\u2019t", "knot", "not-yet", "no-one", "noël", "nothing\u2019s"]


def test_words_end_at_any_white_space_and_at_typographic_punctuation():
    rows = [{"text": text, "label": index % 2} for index, text in enumerate(["not", *BREAKS, *WHOLE_WORDS])]
    corpus = read_rows(rows, {"negation": {"words": "negation"}})
    assert has_attribute(corpus, "negation") == [True] * 13 + [False] * 6
    assert corpus.warnings == []
    paper = read_rows(rows, {"negation": {"words": "negation", "rule": "paper"}})
    assert has_attribute(paper, "negation") == [True] + [False] * 18
    assert paper.warnings[0].startswith("groups.negation: the paper's rule misses 24 of the 26 rows")


@pytest.mark.parametrize("word", ["isn't", "isn\u2019t"])
def test_a_listed_word_matches_with_either_apostrophe_and_in_any_script(word):
    texts = ["it isn't", "it isn\u2019t", "यह नहीं।", "it is"]
    corpus = read_rows([{"text": text, "label": len(text) % 2} for text in texts], {"g": {"words": [word, "नहीं"]}})
    assert has_attribute(corpus, "g") == [True, True, True, False]


@given(st.text())
def test_the_default_rule_finds_every_word_that_the_papers_rule_finds(text):
    assert set(words_of(text)) <= set(unicode_words_of(text))


@pytest.mark.parametrize("preset", ["fever", "multinli"])
def test_the_presets_keep_the_papers_rule(preset):
    assert spec_of(preset).groups["negation"].rule == "paper"


def test_a_study_folder_keeps_the_groups_that_it_began_with(toy, tmp_path):
    rows = [
        {"claim": claim, "evidence": "a", "label": label, "n": number}
        for label in ("bad", "good")
        for claim, number in (("is\nnot", "1,250"), ("not", "2000.5"), ("is", "3"))
    ]
    data = {"train": rows, "validation": rows, "text": ["claim", "evidence"], "keep_shared_rows": True}
    study = toy | {"data": data, "methods": ["erm"]}
    study["groups"] |= reach(1000)

    def group_size(folder, overrides=()):
        _, manifest = prepare_folder(study, tmp_path / folder, overrides)
        return manifest.splits["train"]["groups"]["bad/negation/n"]

    assert [group_size("new"), group_size("new")] == [2, 2]

    store, manifest = prepare_folder(study, tmp_path / "old", {"groups.negation.rule": "paper", "data.decimal": ","})
    migrated = replace(manifest.spec, data=replace(manifest.spec.data, decimal="either"))
    store.write_manifest(replace(manifest, spec=migrated))
    assert [group_size("old"), group_size("old")] == [1, 1]  # The first run rewrites the manifest.
    assert store.manifest().spec.data.decimal == "either"
    with pytest.raises(InputError, match=r"decimal should be '\.' or ','"):
        group_size("new", {"data.decimal": "either"})
    with pytest.raises(InputError, match="holds another study"):
        group_size("old", {"groups.negation.rule": "unicode"})
