"""`jttm discover`, `groups: auto`, and the study that `jttm run DATA` guesses."""

import json
from collections import Counter

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import jttm
from benchmarks.discovery.finding import discover
from benchmarks.discovery.planting import KINDS, plant
from jttm.study.cli import main
from jttm.study.config.loading import is_table
from jttm.study.config.yaml_text import parse_yaml
from jttm.study.discovery.terms import frequent_terms
from tests.support.data import WORDS, generated_rows, write_jsonl, write_study
from tests.support.pages import Page
from tests.support.studies import prepare_folder, work_through

NOISE = [first + second for first in ("ka", "lo", "mi", "ne", "pu", "ra") for second in ("b", "d", "f", "g", "x")]


def plain_rows(count=1200, seed=0, words=NOISE, joint=" "):
    """Generated rows in which the label depends weakly on many words."""
    generator = np.random.default_rng(seed)
    rows = []
    for _ in range(count):
        indices = generator.integers(len(words), size=generator.integers(6, 12))
        is_good = generator.random() < 1 / (1 + np.exp(-0.35 * (2 * (indices % 2) - 1).sum()))
        rows.append({"text": joint.join(words[index] for index in indices), "label": "good" if is_good else "bad"})
    return rows


@given(st.lists(st.lists(st.sampled_from("abc"), max_size=7), min_size=1, max_size=12), st.integers(1, 3))
def test_terms_are_the_runs_that_enough_rows_have(rows, min_rows):
    runs = [{tuple(row[start : start + n]) for n in range(1, 5) for start in range(len(row) - n + 1)} for row in rows]
    counts = Counter(run for of_row in runs for run in of_row)
    expected = {run: [run in of_row for of_row in runs] for run, count in counts.items() if count >= min_rows}
    found = {
        tokens: column.tolist()
        for terms in frequent_terms(rows, min_rows)
        for tokens, column in zip(terms.tokens, terms.matrix.toarray().T, strict=True)
    }
    assert found == expected


@pytest.mark.parametrize("kind", KINDS)
def test_a_planted_shortcut_comes_first_and_its_rule_can_be_pasted(kind, vectors, tiny_bert):
    rows, is_marked = plant(plain_rows(), "text", kind, 0.2, seed=0)
    (first, has_rule), *_ = discover(rows, ["text"], vectors)
    assert (has_rule & is_marked).sum() == is_marked.sum() or kind == "length"
    assert np.corrcoef(has_rule, is_marked)[0, 1] > (0.6 if kind == "length" else 0.99)
    assert first["used"] == (kind != "column")  # No text tells that column, so no model can fail by it.
    assert first["label"] not in [each["label"] for each in first["examples"]]
    data = {"train": rows, "validation": rows, "keep_shared_rows": True}
    study = {"data": data, "model": {"name": tiny_bert, "max_length": 32}}
    sizes = jttm.check(study | {"groups": {first["key"]: first["attribute"]}})["splits"]["train"]["groups"]
    assert sizes[f"{first['label']}/{first['value']}"] == first["rows"] - first["against"]


def test_a_column_of_lists_written_as_text_is_searched_by_its_names(vectors):
    rows = plain_rows()
    for index, row in enumerate(rows):
        row["source"] = str(["web"] * (index % 2) + ["mail"] * (index % (3 if row["label"] == "good" else 40) == 0))
    (first, _), *_ = discover(rows, ["text"], vectors)
    assert first["attribute"] == {"column": "source", "several": True, "values": ["mail"]}


def test_text_without_spaces(vectors):
    rows = plain_rows(words=[chr(0x4E00 + index) for index in range(30)], joint="")
    for index, row in enumerate(rows):
        if index % (3 if row["label"] == "good" else 40) == 0:
            row["text"] = row["text"][:3] + "送料無料" + row["text"][3:]
    (first, _), *_ = discover(rows, ["text"], vectors)
    assert (first["attribute"]["contains"], first["label"]) == (["送料無料"], "good")


def test_shuffled_labels_seldom_give_anything_even_if_texts_repeat(vectors):
    reports = 0
    for seed in range(20):
        labels = np.random.default_rng(seed).choice(["a", "b"], 200).tolist()
        rows = [row | {"label": label} for row, label in zip(plain_rows(200, seed), labels, strict=True)]
        pairs = [row | {"other": other["text"]} for row in rows for other in plain_rows(3, len(row["text"]))]
        reports += bool(discover(pairs, ["text", "other"], vectors))
    assert reports <= 1


def test_words_with_a_family_and_a_second_label_are_doubtful(vectors):
    cues = {
        "bad": "awful terrible horrible dreadful poor worst",
        "good": "great excellent wonderful superb brilliant fine",
    }
    generator = np.random.default_rng(0)
    rows = [row | {"text": f"{row['text']} {generator.choice(cues[row['label']].split())}"} for row in plain_rows()]
    found = [shortcut for shortcut, _ in discover(rows, ["text"], vectors)]
    assert len(found[0]["attribute"]["words"]) > 3 and found[0]["doubt"] and not found[0]["used"]
    (first, _), *_ = discover([row | {"source": row["label"] * 2} for row in plain_rows()], ["text"], vectors)
    assert "another label" in first["doubt"]


def test_negation_is_found_in_fever(shared_data, capsys):
    assert main(["discover", str(shared_data / "fever-small" / "train.jsonl"), "--json"]) == 0
    first, *_ = json.loads(capsys.readouterr().out)["shortcuts"]
    assert {"not", "never", "only"} <= set(first["attribute"]["words"]) and first["attribute"]["in"] == "claim"
    assert (first["label"], first["used"]) == ("REFUTES", True)
    assert parse_yaml(first["yaml"], "") == {first["key"]: first["attribute"]}


@pytest.fixture
def auto(tmp_path, tiny_bert):
    rows = plain_rows(700, words=WORDS[3:13])
    for index, row in enumerate(rows):
        row["text"] += " not" * (index % (2 if row["label"] == "bad" else 12) == 0)
        row["kind"] = "xy"[index % 7 < 3]
    return {
        "data": {"train": str(write_jsonl(tmp_path / "rows.jsonl", rows)), "split": {"validation": 0.3, "test": 0.1}},
        "groups": "auto",
        "model": {"name": str(tiny_bert), "max_length": 16},
        "methods": ["erm"],
        "training": {"learning_rate": 3e-3, "epochs": 8, "evaluations_per_epoch": 1},
        "search": {"strategy": "single", "trials": 12, "objective": "average"},
        "min_group_size": 10,
        "confirm": {"seeds": 0},
    }


def test_found_groups_are_frozen_and_reach_the_report_and_evaluate(auto, tmp_path, monkeypatch):
    store, _ = prepare_folder(auto, tmp_path / "out")
    assert 'good/"not"' in store.split("test").groups.names
    plain, _ = prepare_folder(auto | {"groups": {}}, tmp_path / "plain")
    assert store.split("test").rows.tolist() == plain.split("test").rows.tolist()
    work_through(store)
    [rule] = jttm.report(store.folder)["reliance"]["rules"]
    assert rule["name"] == '"not"' and rule["accuracy"] < rule["others"] - 0.2
    assert "What the model relies on" in Page((store.folder / "report.html").read_text()).texts

    jttm.export(store.folder, tmp_path / "model")
    result = jttm.evaluate(tmp_path / "model", auto["data"]["train"])
    assert result["groups"].keys() == set(store.split("test").groups.names)
    assert result["reliance"]["rules"][0]["name"] == '"not"'

    monkeypatch.setattr("jttm.study.config.resolve.find_shortcuts", None)
    prepare_folder(auto, store.folder)
    assert work_through(store) == []
    with pytest.raises(jttm.InputError, match=r"holds another study: discovery\.ignore was \[\]"):
        prepare_folder(auto, store.folder, {"discovery.ignore": "not"})


def test_known_groups_beside_found_ones_and_a_struck_word(auto, tmp_path):
    both = jttm.check(auto, overrides={"groups.kind.column": "kind"})
    assert 'good/x/"not"' in both["splits"]["test"]["groups"]
    store, _ = prepare_folder(auto, tmp_path / "out", {"discovery.ignore": ["NOT", "length", *WORDS[3:13]]})
    assert store.split("test").groups.names == ["bad", "good"]


def test_the_guessed_study_is_kept_for_editing(auto, tmp_path):
    data, out = auto["data"]["train"], tmp_path / "out"
    studies = (data, pd.DataFrame(), auto, "fever", write_study(tmp_path / "s.json", auto))
    assert list(map(is_table, studies)) == [True, True, False, False, False]
    store, guessed = prepare_folder(data, out, {"confirm.seeds": 2, "model": auto["model"]})
    kept = store.folder / "study.yaml"
    assert guessed.spec.discovery.finds_groups and prepare_folder(kept, tmp_path / "other")[1].spec == guessed.spec
    kept.write_text(kept.read_text() + "seed: 7\n")
    assert prepare_folder(data, out)[1].spec.seed == 7
    with pytest.raises(jttm.InputError, match="holds a study of"):
        prepare_folder(write_jsonl(tmp_path / "other.jsonl", plain_rows(50)), out)


def test_advice_on_a_table_names_only_flags_that_the_command_has(tmp_path, capsys):
    table = write_jsonl(tmp_path / "rows.jsonl", [{"label": "ab"[index % 2]} for index in range(100)])
    assert main(["discover", str(table)]) == 2
    assert "To set data.text, add --set data.text=COLUMN" in capsys.readouterr().err


def test_a_rule_is_used_only_if_enough_rows_go_against_it(tiny_bert):
    def rows(count, exceptions):
        marked = {*range(0, count // 2, 2), *range(1, 2 * exceptions, 2)}  # The even rows have one label.
        made = enumerate(generated_rows(count, seed=count))
        return [row | {"claim": f"{number} {'sponsored' if number in marked else number}"} for number, row in made]

    def used(in_training, in_validation):
        data = {"train": rows(600, in_training), "validation": rows(100, in_validation), "text": ["claim", "evidence"]}
        data["keep_shared_rows"] = True
        study = {"data": data, "model": {"name": tiny_bert}, "discovery": {"ignore": ["good", "bad", "characters"]}}
        return [each["used"] for each in jttm.check(study)["shortcuts"] if '"sponsored"' in each["name"]]

    assert (used(6, 2), used(20, 2), used(6, 12)) == ([False], [True], [True])
