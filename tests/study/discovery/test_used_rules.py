"""Which found rules become groups: not evidence, a recoded label or a template, but a shortcut or an attribute."""

import numpy as np
import pytest

import jttm
from benchmarks.discovery.finding import discover
from benchmarks.discovery.planting import plant
from jttm.study.config import pilot
from jttm.study.config.loading import read_study
from jttm.study.config.resolve import resolve
from jttm.study.data.demo import write_demo
from jttm.study.discovery.searched_rows import SearchedRows
from jttm.study.discovery.shortcuts import HoldOut
from jttm.study.io.columns import Columns
from tests.study.discovery.generated import templated, with_attribute, with_evidence
from tests.support.data import BERT_TINY, write_jsonl
from tests.support.studies import prepare_folder, spec_of, summary, work_through


def shortcuts(rows, vectors, text=("text",)):
    return [shortcut for shortcut, _ in discover(rows, list(text), vectors)]


@pytest.mark.parametrize(("wrong", "reason"), [(0, "must go against it"), (0.15, "may be real evidence")])
def test_words_that_decide_the_label_are_not_used(vectors, wrong, reason):
    rows = with_evidence(1200, 0, wrong)
    pairs = [row | {"title": f"item {index}"} for index, row in enumerate(rows)]
    for found in (shortcuts(rows, vectors), shortcuts(pairs, vectors, ["title", "text"])):
        assert reason in found[0]["reason"]
        assert all(each["reason"] and not each["used"] for each in found)


def test_a_rule_whose_exceptions_are_spread_over_many_labels_is_not_used(vectors):
    rows = [row | {"label": f"intent {index % 20}"} for index, row in enumerate(with_attribute(2000, 0))]
    for index, row in enumerate(rows):
        row["text"] += " amount" * (index % 20 == 0 or index % 21 == 0)
    [first, *_] = shortcuts(rows, vectors)
    assert first["against"] > 50 and not first["used"] and "rows of one label must" in first["reason"]


def test_a_column_that_recodes_or_repeats_the_label_is_doubtful(vectors):
    rows = with_attribute(600, 0)
    ratings = [row | {"label": str(index % 5), "shop": int(index % 5 >= 2)} for index, row in enumerate(rows)]
    second_opinions = [row | {"shop": {"coast": "Bad", "inland": "Good"}[row["shop"]]} for row in rows]
    for table in (ratings, second_opinions):
        first, *_ = found = shortcuts(table, vectors)
        assert "another label" in first["doubt"] and first["reason"] == first["doubt"]
        assert not any(each["used"] for each in found if "column" in each["attribute"])


@pytest.mark.parametrize("aligned", [0.8, 0.9, 0.95])
def test_an_attribute_is_used_only_if_the_model_can_read_it_from_the_text(vectors, aligned):
    traced, blind = (shortcuts(with_attribute(1200, 0, aligned, has_trace), vectors)[0] for has_trace in (True, False))
    assert traced["key"] == blind["key"] == "shop"
    assert traced["used"] and not blind["used"] and "no clear failure" in blind["reason"]


def test_the_headline_names_the_small_group_that_goes_against_an_attribute(tmp_path):
    table = write_jsonl(tmp_path / "reviews.jsonl", with_attribute(1200, 0))
    quick = {"model": {"name": BERT_TINY, "freeze": True}, "methods": ["erm"], "confirm.seeds": 2, "training.epochs": 3}
    store, manifest = prepare_folder(table, tmp_path / "out", quick)
    assert manifest.shortcuts[0]["used"] and f"a pilot of {BERT_TINY}" in manifest.shortcuts[0]["reason"]
    for name in ("validation", "test"):
        groups = store.split(name).groups
        assert groups.names == ["bad/coast", "bad/inland", "good/coast", "good/inland"]
        assert groups.counted.tolist() == (groups.sizes >= 5).tolist() and groups.sizes.min() < 15
    work_through(store)
    report = summary(store)
    assert report["recommendation"]["worst_group_name"] in ("bad/inland", "good/coast")


def test_the_studys_own_model_decides_on_no_test_rows_and_only_if_a_rule_is_worth_testing(tiny_bert, monkeypatch):
    embedded = []
    embed = pilot._embedded
    monkeypatch.setattr(pilot, "_embedded", lambda *given: embedded.append(given[2]) or embed(*given))

    def resolved(rows, **named):
        return resolve(read_study({"data": {"train": rows}, "model": {"name": tiny_bert, "freeze": True}}), **named)

    # This model's vocabulary has none of the words that tell the shop, so it cannot fail by them.
    rows = [row | {"text": f"the film was a very old book {row['text']}"} for row in with_attribute(600, 0, 0.85)]
    assert resolved(rows, may_train=False).shortcuts[0]["used"] and embedded == []
    assert not resolved([row | {"shop": row["label"] * 2} for row in rows]).spec.discovery.found_groups
    assert embedded == []
    study = resolved(rows)
    assert "no clear failure" in study.shortcuts[0]["reason"] and not study.spec.discovery.found_groups
    assert embedded == ["train", "validation"]


def test_the_demos_negation_is_used(tmp_path):
    first, *_ = jttm.discover(write_demo(tmp_path / "demo").with_name("train.jsonl"))["shortcuts"]
    assert first["used"] and first["label"] == "REFUTES" and first["attribute"]["in"] == "claim"


def test_a_family_stays_on_one_side():
    texts = {"text": list(map(str, range(300)))}
    searched = SearchedRows(spec_of({}).data, Columns("table", texts, ["text"], None))
    families = np.random.default_rng(0).integers(40, size=300)
    hold_out = HoldOut.of(searched, families)
    assert not set(families[hold_out.forming]) & set(families[hold_out.testing])
    assert sorted([*hold_out.forming, *hold_out.testing]) == list(range(300)) and 130 < len(hold_out.forming) <= 150


def test_labels_that_go_by_template_seldom_give_a_rule(vectors):
    assert sum(bool(shortcuts(templated(seed, 6 + 2 * seed), vectors)) for seed in range(20)) <= 1


@pytest.mark.parametrize("seed", range(3))
def test_a_shortcut_across_templates_is_found(vectors, seed):
    rows, is_marked = plant(templated(seed), "text", "word", 0.25, seed)
    (_, has_rule), *_ = discover(rows, ["text"], vectors)
    assert has_rule.tolist() == is_marked.tolist()
