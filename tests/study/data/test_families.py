"""Families of near-duplicates, on generated rows."""

import string

import numpy as np
import pytest

from jttm.analysis.significance.guessing import against_guessing
from jttm.study.data.families import find_families
from tests.support.data import BERT_TINY, write_jsonl
from tests.support.studies import corpus_of, prepare_folder, work_through

HANZI = [chr(code) for code in range(0x4E00, 0x5200)]


def words(generator, count, letters=tuple(string.ascii_lowercase), space=" "):
    return space.join("".join(generator.choice(letters, 5)) for _ in range(count))


def templated(generator, templates=60, rows=300, **script):
    """Return texts that differ from their template in one word of eleven, and the template of each."""
    parts = [(words(generator, 5, **script), words(generator, 5, **script)) for _ in range(templates)]
    chosen = generator.integers(templates, size=rows)
    return [words(generator, 1, **script).join(parts[index]) for index in chosen], chosen


def together(codes):
    return np.equal.outer(codes, codes)


@pytest.mark.parametrize("script", [{}, {"letters": HANZI, "space": ""}], ids=["latin", "chinese"])
@pytest.mark.parametrize("seed", range(3))
def test_the_families_are_the_templates_in_any_order_of_the_rows(seed, script):
    generator = np.random.default_rng(seed)
    texts, template = templated(generator, **script)
    order = generator.permutation(len(texts))
    found = find_families([[texts[row] for row in order]], template[order] % 2)
    np.testing.assert_array_equal(together(found), together(template[order]))


def test_rows_are_linked_as_their_exact_jaccard_similarity_says():
    generator = np.random.default_rng(0)
    pairs = []
    for kept in generator.integers(21, size=300):
        start = words(generator, kept)
        pairs.append([f"{start} {words(generator, 20 - kept)}".strip() for _ in range(2)])
    shingles = [[{text[at : at + 5] for at in range(len(text) - 4)} for text in pair] for pair in pairs]
    similarity = np.array([len(a & b) / len(a | b) for a, b in shingles])
    first, second = find_families([np.ravel(pairs).tolist()], np.zeros(600, int)).reshape(-1, 2).T
    assert (first == second)[similarity > 0.68].all() and not (first == second)[similarity < 0.32].any()


def test_pairs_that_share_a_text_are_a_family_unless_it_is_blank():
    generator = np.random.default_rng(0)
    premises = np.repeat(["", *(words(generator, 2) for _ in range(39))], 3).tolist()
    found = find_families([premises, [words(generator, 12) for _ in premises]], np.arange(120) % 3)
    np.testing.assert_array_equal(together(found), together([-1, -2, *np.arange(2, 120) // 3]))


def test_a_few_templates_are_the_kind_of_text_and_no_families():
    texts, template = templated(np.random.default_rng(0), templates=3)
    found = find_families([[*texts, texts[0].upper()]], np.append(template, template[0]))
    assert np.bincount(found).max() <= 2 and found[-1] == found[0]


def test_one_template_with_several_slots_makes_no_long_chains():
    generator = np.random.default_rng(0)
    slots = [
        "sponsored review",
        "film book plot ending cast music story acting",
        "great lovely superb awful poor worst",
    ]
    texts = [
        "{1} {0}: the {2} was {3}".format(row, *(generator.choice(slot.split()) for slot in slots))
        for row in range(1500)
    ]
    assert np.bincount(find_families([texts], np.arange(1500) % 2)).max() < 100


@pytest.mark.parametrize("texts", [[""], ["a", "b", "A"], ["", " ", "x" * 100_000]])
def test_short_empty_and_long_texts_have_families(texts):
    assert len(set(find_families([texts], np.zeros(len(texts), int)))) == min(2, len(texts))


def templated_rows(seed, rows=600):
    texts, template = templated(np.random.default_rng(seed), 100, rows)
    return [{"text": text, "label": "ab"[each % 2]} for text, each in zip(texts, template, strict=True)], template


def test_a_family_stays_in_one_drawn_split_by_default(toy, tmp_path):
    rows, template = templated_rows(0)
    data = {"train": str(write_jsonl(tmp_path / "rows.jsonl", rows)), "text": ["text"], "label": "label"}
    store, _ = prepare_folder(toy | {"data": data, "groups": {}}, tmp_path / "out")
    splits = [store.split(name) for name in ("train", "validation", "test")]
    assert sum(len(set(template[split.rows])) for split in splits) == len(set(template))
    for split in splits:
        np.testing.assert_array_equal(together(split.families), together(template[split.rows]))


def test_a_given_split_of_few_templates_keeps_them_as_families(tmp_path):
    texts, template = templated(np.random.default_rng(1), templates=6, rows=60)
    given = [{"text": text, "label": "ab"[each % 2]} for text, each in zip(texts, template, strict=True)]
    data = {"train": templated_rows(0)[0], "validation": given, "find_families": True}
    found = corpus_of({"data": data}).split("validation").families
    np.testing.assert_array_equal(together(found), together(template))


def test_rows_that_are_kept_together_are_a_family():
    generator = np.random.default_rng(0)
    rows = [{"text": words(generator, 8), "label": "ab"[row % 2], "author": row // 4} for row in range(200)]
    data = {"train": rows, "find_families": True, "split": {"keep_together": ["author"]}}
    test = corpus_of({"data": data}).split("test")
    np.testing.assert_array_equal(together(test.families), together(test.rows // 4))


def test_guesses_that_go_by_family_do_not_beat_guessing(monkeypatch):
    monkeypatch.setattr("jttm.analysis.significance.guessing.DRAWS", 199)
    generator = np.random.default_rng(0)
    families = np.arange(300) // 10
    passed = []
    for _ in range(200):
        labels, guesses = generator.integers(2, size=(2, 30))[:, families]
        passed.append([against_guessing(guesses[None], labels, families=each)["learnt"] for each in (families, None)])
    by_family, by_row = np.mean(passed, axis=0)
    assert by_family < 0.075 and by_row > 0.15


def test_a_refit_gets_no_credit_for_remembering_a_family(toy, tmp_path):
    """The labels go by template at random, so no layer can score above chance on other templates."""
    data = {
        "train": templated_rows(0, 200)[0],
        "validation": templated_rows(1, 600)[0],
        "text": "text",
        "label": "label",
    }
    study = toy | {"groups": {}, "methods": ["group-refit"], "model": {"name": BERT_TINY, "freeze": True}}
    scores = []
    for finds in (True, False):
        keys = study | {"data": data | {"find_families": finds}}
        store, _ = prepare_folder(keys, tmp_path / str(finds), {"search.trials": 1})
        work_through(store)
        scores.append(store.trials()[0]["validation"]["average"])
    assert scores[0] < 0.62 < 0.68 < scores[1]
