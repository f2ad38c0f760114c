"""`jttm init`: its guesses, and the study file that it prints."""

import os
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

import jttm
from jttm.study.config.paths import name_from_path
from jttm.study.config.yaml_text import parse_yaml
from jttm.study.config.yaml_writing import format_setting, format_value
from tests.support.commands import run_jttm
from tests.support.data import WORDS
from tests.support.studies import corpus_of, spec_of
from tests.support.table_forms import FORMS, delimited, saved, table


def guessed(tmp_path, rows, **options):
    """Return the parsed study file for these rows, with its raw text under "text"."""
    text = jttm.init(saved(tmp_path / "rows.csv", delimited(rows)), **options)
    return parse_yaml(text, "study") | {"text": text}


def test_the_command_prints_a_study_that_check_takes_and_says_what_it_guessed(tmp_path, tiny_bert):
    rows = table(**{"Nr.": range(120), "Äußerung: #1": str, "Art": "x", "Urteil": ["wahr", "falsch"]})
    saved(tmp_path / "März 2024.csv", ("Export;;;\r\n\r\n" + delimited(rows, ";")).encode("cp1252"))
    command = run_jttm("init", "März 2024.csv", cwd=tmp_path, env={**os.environ, "LC_ALL": "C.UTF-8"})
    assert "Guessed: text ['Äußerung: #1'], label Urteil." in command.stderr
    checked = jttm.check(
        saved(tmp_path / "study.yaml", command.stdout), overrides={"model": {"name": tiny_bert, "max_length": 16}}
    )
    assert checked["labels"] == ["falsch", "wahr"] and checked["splits"]["test"]["groups"]["wahr"] == 9


@pytest.mark.parametrize("name", FORMS)
def test_every_format_gives_the_same_guesses(tmp_path, name):
    rows = table(satz=str, klasse="ab", seite=range(120))
    text = jttm.init(saved(tmp_path / name, FORMS[name](rows)))
    assert text.lower().splitlines()[:2] == guessed(tmp_path, rows)["text"].lower().splitlines()[:2]
    assert text.lower().startswith("# guessed: text [satz], label klasse.")


@pytest.mark.parametrize(
    ("columns", "data"),
    [
        ({"hypothesis": str, "premise": str, "notes": str, "label": "ab"}, {"text": ["premise", "hypothesis"]}),
        ({"s1": str, "s2": str, "outcome": [0, 1]}, {"text": ["s1", "s2"], "label": "outcome"}),
        ({"Review": str, "stars": "123", "Region": "ns"}, {"text": ["Review"], "label": "stars"}),
        ({"text": str, "label": "ab", "label2": "ba", "copy": "xy", "site": "pqr"}, {"label": "label"}),
        ({"text": str, "rating": "ab", "part": ["train", "train", "dev"]}, {"split": {"column": "part"}}),
        (
            {
                "comment_text": str,
                "toxicity": [step / 10 for step in range(11)],
                "male": [0, 0.6],
                "black": [0, 0, "", 1, 1],
            },
            {"label": "toxicity", "label_threshold": 0.5},
        ),
    ],
)
def test_guesses(tmp_path, columns, data):
    study = guessed(tmp_path, table(**columns))
    assert study["data"].items() >= data.items()
    assert study.keys() == {"data", "groups", "search", "text"}


def test_every_offer_works_once_its_comment_mark_is_removed(tmp_path):
    text = guessed(tmp_path, table(text=str, label=[-1, 0, 1]))["text"]
    file = saved(tmp_path / "study.yaml", re.sub(r"(?m)^( *)# ([a-z_]+:)", r"\1\2", text))
    assert (list(spec_of(file).groups), spec_of(file).data.limit["train"]) == (["negation"], 2000)
    assert corpus_of(file).labels == ["-1", "0", "1"]


def test_a_table_in_memory_gives_keys_that_check_takes(tiny_bert):
    rows = table(satz=str, klasse="ab")
    study = jttm.init(rows)
    assert (study["data"]["train"], study["data"]["text"], study["data"]["label"]) == (rows, ["satz"], "klasse")
    assert jttm.check(study | {"model": {"name": tiny_bert, "max_length": 16}})["labels"] == ["a", "b"]


def test_a_table_without_a_header_gets_names_for_its_columns(tmp_path):
    lines = "".join(f"{row['label']},{row['text']}\n" for row in table(text=str, label="ab"))
    text = jttm.init(saved(tmp_path / "rows.csv", lines), header=False)
    assert parse_yaml(text, "study")["data"]["columns"] == ["label", "text"]
    assert sum(len(split.rows) for split in corpus_of(saved(tmp_path / "study.yaml", text)).splits.values()) == 120


@pytest.mark.parametrize(
    ("path", "name"),
    [
        ("/a/claims.csv.gz", "claims"),
        ("/a/fever/data/train-*.jsonl", "fever"),
        ("/2024.csv", "2024"),
        ("/train", None),
    ],
)
def test_a_study_is_named_after_its_data(path, name):
    assert name_from_path(path) == name


def test_a_saved_dataset_dict_gives_a_path_for_each_split(tmp_path):
    import datasets

    rows = datasets.Dataset.from_list(table(text=str, label="ab"))
    datasets.DatasetDict(train=rows.select(range(80)), validation_matched=rows.select(range(80, 120))).save_to_disk(
        tmp_path
    )
    assert parse_yaml(jttm.init(tmp_path), "study")["data"]["validation"] == str(tmp_path / "validation_matched")


def test_what_cannot_be_guessed_is_asked_for_and_then_taken(tmp_path):
    rows = table(word=WORDS, genre="xy")
    with pytest.raises(jttm.InputError, match=r"data\.text must name one\. Its columns are 'word', 'genre'"):
        guessed(tmp_path, rows)
    with pytest.raises(jttm.InputError, match=r"which column is the label\. It could be .*'genre'"):
        guessed(tmp_path, rows, text="Word")
    assert guessed(tmp_path, table(word=range(120), genre="xy"), text="Word", label="genre")["data"]["text"] == ["Word"]
    with pytest.raises(jttm.InputError, match=r"the list in data\.train has no column that looks like text"):
        jttm.init(rows)


LOOK_LIKE_OTHER_TYPES = ["no", "null", "True", "1e3", ".5", ".inf", "007", "~", "2024-01-01"]
LOOK_LIKE_SYNTAX = ["a: b", "a #b", ":a", "?a", "<<", "---", "two\nlines", "a\x85", "\u202e", "long " * 40]


def assert_name_survives(name):
    setting = format_setting(name, {"column": [name]}, comment=name)
    assert parse_yaml(setting, "study") == {name: {"column": [name]}}
    assert setting.replace("\n", "").isprintable()
    assert parse_yaml(f"[{format_value(name)}]", "study") == [name]

    offer = "groups:\n" + format_setting(name, {"column": name}, comment=name, depth=1, is_used=False)
    assert parse_yaml(offer, "study") == {"groups": None}
    assert parse_yaml(offer.replace("\n  # ", "\n  "), "study") == {"groups": {name: {"column": name}}}


@pytest.mark.parametrize("name", LOOK_LIKE_OTHER_TYPES + LOOK_LIKE_SYNTAX, ids=lambda name: ascii(name[:20]))
def test_a_name_that_looks_like_yaml_stays_text(name):
    assert_name_survives(name)


@given(st.text())
def test_any_name_comes_back_from_the_study_file_as_it_was(name):
    assert_name_survives(name)
