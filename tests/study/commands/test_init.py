"""`jttm init`: its guesses, and the study file that it prints."""

import json
import os
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

import jttm
from jttm.study.config.loading import load_settings
from jttm.study.config.naming import study_name
from jttm.study.config.yaml_text import parse_yaml
from jttm.study.config.yaml_writing import format_setting, format_value
from jttm.study.data.corpus import read_corpus
from tests.support.commands import run_jttm
from tests.support.data import WORDS
from tests.support.table_forms import FORMS, delimited, saved, table


def guessed(tmp_path, rows, **options):
    """Return the parsed study file for these rows, with its raw text under "text"."""
    text = jttm.init(saved(tmp_path / "rows.csv", delimited(rows)), **options)
    return parse_yaml(text, "study") | {"text": text}


def test_the_command_prints_a_study_that_check_takes_and_says_what_it_guessed(tmp_path, tiny_bert):
    rows = table(**{"Nr.": range(120), "Äußerung: #1": str, "Art": "xyz", "Urteil": ["wahr", "falsch"]})
    saved(tmp_path / "März 2024.csv", ("Export;;;\r\n\r\n" + delimited(rows, ";")).encode("cp1252"))
    command = run_jttm("init", "März 2024.csv", cwd=tmp_path, env={**os.environ, "LC_ALL": "C.UTF-8"})
    assert "Guessed: text ['Äußerung: #1'], label Urteil, groups by label and Art." in command.stderr
    assert "Unsure: the label may be 'Art' and not 'Urteil'; name it with --label." in command.stderr
    checked = jttm.check(
        saved(tmp_path / "study.yaml", command.stdout), overrides={"model": {"name": tiny_bert, "max_length": 16}}
    )
    assert checked["labels"] == ["falsch", "wahr"] and checked["splits"]["test"]["groups"]["wahr/z"] == 5


@pytest.mark.parametrize("name", FORMS)
def test_every_format_gives_the_same_guesses(tmp_path, name):
    rows = table(satz=str, klasse="ab", genre="xyz")
    text = jttm.init(saved(tmp_path / name, FORMS[name](rows)))
    assert text.lower().splitlines()[:2] == guessed(tmp_path, rows)["text"].lower().splitlines()[:2]
    assert text.lower().startswith("# guessed: text [satz], label klasse, groups by label and genre.")


@pytest.mark.parametrize(
    ("columns", "data", "groups"),
    [
        ({"hypothesis": str, "premise": str, "notes": str, "label": "ab"}, {"text": ["premise", "hypothesis"]}, None),
        ({"first": str, "second": str, "outcome": [0, 1]}, {"text": ["first", "second"], "label": "outcome"}, None),
        (
            {"notes": str, "Review": str, "stars": "123", "Region": "ns"},
            {"text": ["Review"], "label": "stars"},
            "Region",
        ),
        ({"text": str, "label": "ab", "label2": "ba", "copy": "xy", "site": "pqr"}, {"label": "label"}, "site"),
        ({"text": str, "rating": "ab", "part": ["train", "train", "dev"]}, {"split": {"column": "part"}}, None),
        (
            {"comment_text": str, "toxicity": [0, 0.3, 0.9], "male": [0, 0.6], "black": [0, 0, "", 1, 1]},
            {"label": "toxicity", "label_threshold": 0.5},
            "identity",
        ),
    ],
)
def test_guesses(tmp_path, columns, data, groups):
    study = guessed(tmp_path, table(**columns))
    assert study["data"].items() >= data.items()
    assert list(study["groups"] or []) == ([groups] if groups else [])


def test_every_offer_works_once_its_comment_mark_is_removed(tmp_path):
    text = guessed(tmp_path, table(text=str, label=[-1, 0, 1], genre="xy", site="pqrst"))["text"]
    opened = re.sub(r"(?m)^( *)# ([a-z_]+:)", r"\1\2", text).replace("min_group_size: 10", "min_group_size: 1")
    settings = load_settings(saved(tmp_path / "study.yaml", opened))
    assert (list(settings.groups), settings.data.limit["train"]) == (["genre", "site", "negation"], 2000)
    assert read_corpus(settings).labels == ["-1", "0", "1"]


def test_attributes_come_from_validation_and_must_be_in_test(tmp_path):
    files = {
        "train": table(text=str, label="ab"),
        "validation": table(text=str, label="ab", genre="xyz", site="pqrst"),
        "test": table(text=str, label="ab", site="pqrst"),
    }
    paths = {name: saved(tmp_path / f"{name}.json", json.dumps(rows)) for name, rows in files.items()}
    text = jttm.init(paths["train"], validation=paths["validation"], test=paths["test"])
    study = parse_yaml(text, "study")
    assert study["groups"] == {"site": {"column": "site"}} and "split" not in study["data"]


def test_tiny_groups_beside_large_ones_switch_min_group_size_on(tmp_path):
    assert guessed(tmp_path, table(600, text=str, label="ab", genre=["rare", *"x" * 20]))["min_group_size"] == 10
    assert "min_group_size" not in guessed(tmp_path, table(600, text=str, label="ab", genre="xyz"))
    assert guessed(tmp_path, table(3000, text=str, label="ab", genre=["rare", *"x" * 20]))["min_group_size"] == 30


@pytest.mark.parametrize(
    ("path", "name"),
    [
        ("/a/claims.csv.gz", "claims"),
        ("/a/fever/data/train-*.jsonl", "fever"),
        ("/2024.csv", "2024"),
        ("/train", "study"),
    ],
)
def test_a_study_is_named_after_its_data(path, name):
    assert study_name(path) == name


def test_a_saved_dataset_dict_gives_a_path_for_each_split(tmp_path):
    import datasets

    rows = datasets.Dataset.from_list(table(text=str, label="ab"))
    datasets.DatasetDict(train=rows, validation_matched=rows).save_to_disk(tmp_path)
    assert parse_yaml(jttm.init(tmp_path), "study")["data"]["validation"] == str(tmp_path / "validation_matched")


def test_what_cannot_be_guessed_is_asked_for_and_then_taken(tmp_path):
    rows = table(word=WORDS, genre="xy")
    with pytest.raises(jttm.InputError, match=r"name it with --text\. Its columns are 'word', 'genre'"):
        guessed(tmp_path, rows)
    with pytest.raises(jttm.InputError, match="name it with --label"):
        guessed(tmp_path, rows, text="Word")
    assert guessed(tmp_path, table(word=range(120), genre="xy"), text="Word", label="genre")["data"]["text"] == ["word"]
    with pytest.raises(jttm.InputError, match="the train table has no column that looks like text"):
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
