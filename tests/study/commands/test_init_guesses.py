"""Tables that invite a wrong guess, and the promise that `check` accepts what `init` prints."""

import random

import pytest

import jttm
from jttm.study.config import encoder
from jttm.study.config.guess import profile
from jttm.study.config.yaml_text import parse_yaml
from tests.support.data import WORDS
from tests.support.studies import corpus_of, spec_of
from tests.support.table_forms import ITEMS, TICKETS, delimited, json_lines, saved, table


def init(tmp_path, rows, **options):
    """Return the parsed study file, its opening comments, and its corpus."""
    text = jttm.init(saved(tmp_path / "rows.csv", delimited(rows)), **options)
    corpus = corpus_of(saved(tmp_path / "study.yaml", text))
    return parse_yaml(text, "study"), text.partition("\n\n")[0], corpus


def total(corpus, key):
    return sum(split.summary[key] for split in corpus.splits.values())


@pytest.mark.parametrize(
    ("columns", "label", "alternative"),
    [
        ({"toxic": [0, 1], "severe_toxic": [0] * 5 + [1], "insult": [0, 0, 0, 1]}, "toxic", "insult"),
        ({"toxic": [0, 1], "obscene": [0, 0, 0, 1] * 5 + [1, 1]}, "toxic", "obscene"),
        ({"count": [3], "hate": [2, 1, 0], "neither": [1, 2, 3, 0], "class": [0, 1, 2]}, "class", "hate"),
        ({"label1": "ab", "majority": "ab", "label2": "abb", "annotator": "pqrst"}, "majority", "label2"),
        ({"target": "pqr", "label_gold": "ab", "label_annot_maj": "aab"}, "label_gold", "target"),
        ({"label": "ab", "emotion": "pqr", "subtask": "xyxz"}, "label", None),
        (
            {"shop_sentiment": "abc", "why": ["late", "", "", "lost", "", ""], "shop": "pqrs"},
            "shop_sentiment",
            "shop",
        ),
        ({"y": "ab", "spurious": [0, 1] * 4 + [1, 0]}, "y", None),
    ],
)
def test_related_labels_and_votes_are_not_the_label(tmp_path, columns, label, alternative):
    study, comments, _ = init(tmp_path, table(240, text=str, **columns))
    assert study["data"]["label"] == label
    doubts = [line for line in comments.splitlines() if line.startswith("# Unsure: the label may be")]
    assert [f"'{alternative}'" in doubt for doubt in doubts] == ([True] if alternative else [])


def sentence(index):
    return f"I really like the {ITEMS[index % 10]} and the {ITEMS[index // 10 % 10]}"


@pytest.mark.parametrize(
    ("columns", "text", "doubt"),
    [
        ({"case": sentence, "form": lambda index: sentence(index // 3) + " [ITEM]"}, ["case"], None),
        ({"case_templ": str, "case": str}, ["case"], None),
        ({"record": lambda index: f"Batch 1 Row {index}", "said": str}, ["said"], None),
        ({"when": lambda index: f"Mon Apr 06 22:{index} PDT 2009", "said": str}, ["said"], None),
        (
            {"raw": lambda index: sentence(index) + " a lot!", "cleaned": lambda index: sentence(index).lower()},
            ["raw"],
            "'cleaned'",
        ),
        ({"evidence_sentence": str, "notes": str, "claim": str}, ["claim", "evidence_sentence"], "'notes'"),
        ({"claim": str, "source_passage": str}, ["claim", "source_passage"], None),
        ({"questionText": str, "answerText": str, "notes": str}, ["questionText", "answerText"], "'notes'"),
        ({"question": str, "answer": "yn"}, ["question"], None),
        ({"title": str, "text": str}, ["text"], "'title'"),
    ],
)
def test_ids_templates_and_copies_are_not_text_and_a_second_text_is_used_or_named(tmp_path, columns, text, doubt):
    study, comments, _ = init(tmp_path, table(**columns, label="abc"))
    assert study["data"]["text"] == text
    assert f"will not read the sentences in {doubt}" in comments if doubt else "the model will" not in comments


@pytest.mark.parametrize(
    ("values", "labels", "dropped"),
    [
        ([-2, -1, 0, 1, 2], ["-2", "-1", "0", "1", "2"], 0),
        ([-1, 0, 1], ["-1", "0", "1"], 0),
        ([-1, *[0, 1] * 30], ["0", "1"], 2),
        ([-1, 0, 1, 2], ["0", "1", "2"], 30),
        (["pos", "neg", "unsup"], ["neg", "pos"], 40),
        ([number / 10 for number in range(51)], ["0", "1"], 0),
    ],
)
def test_minus_one_is_a_class_on_a_scale_and_a_score_gets_a_threshold(tmp_path, values, labels, dropped):
    _, _, corpus = init(tmp_path, table(text=str, label=values))
    assert (corpus.labels, total(corpus, "dropped")) == (labels, dropped)


def test_every_value_of_a_split_column_is_mapped_even_if_the_sample_misses_it(tmp_path, monkeypatch):
    monkeypatch.setattr(profile, "ROWS_SAMPLED", 20)
    rows = table(text=str, label="ab", split=["train", "dev_matched", "test"])
    rows = [row | {"label": ""} if row["split"] == "test" else row for row in rows]
    rows[0]["split"] = "extra"
    study, comments, corpus = init(tmp_path, rows)
    assert study["data"]["split"]["values"] == {"extra": None, "dev_matched": "validation", "test": None}
    assert "Unsure: rows with 'extra', 'test' in 'split' are left out" in comments
    assert [len(split.rows) for split in corpus.splits.values()] == [39, 40]


def test_a_rare_label_that_training_lacks_is_dropped_and_other_labels_altogether_are_refused(tmp_path):
    others = [row | {"text": f"{row['text']} again"} for row in TICKETS]
    validation = saved(tmp_path / "dev.csv", delimited([*others, {"text": "hello", "label": "greeting"}]))
    study, comments, _ = init(tmp_path, TICKETS, validation=validation)
    assert study["data"]["label_map"] == {"greeting": None}
    assert "Unsure: rows labelled 'greeting' are dropped" in comments
    with pytest.raises(jttm.InputError, match="no training row has the label 'billing'"):
        init(tmp_path, table(text=str, label="ab"), validation=validation)


def test_a_guessed_split_column_that_cannot_be_used_is_withdrawn(tmp_path):
    rows = table(text=str, label="ab", split=["train", "test"])
    study, comments, corpus = init(tmp_path, rows)
    assert "split" not in study["data"] and len(corpus.splits) == 3
    assert "Unsure: the guessed split could not be used" in comments and "training needs two labels" in comments


def awkward_table(generator):
    """Return rows with a random choice of columns, sizes and faults."""
    classes = generator.choice([2, 3, 12])
    pools = {
        "label": [*range(-generator.randrange(3), classes)],
        "split": ["train", "train", "train", "dev", "test", generator.choice(["train", "extra", ""])],
        "genre": ["x", "y", "Y "],
        "male": [0, 0.6],
        "black": [0, 1],
        "a: #b": ["p", "q"],
    }
    faults = [None, "", "-", "rare", "1,250", ["a"], ["a", "b"]]
    texts = generator.choice([["text"], ["premise", "hypothesis"]])
    names = [name for name in pools if name == "label" or generator.random() < 0.4]
    rows = []
    for _ in range(generator.choice([6, 15, 40, 150])):
        row = {name: " ".join(generator.choices(WORDS, k=generator.randint(3, 6))) for name in texts}
        rows.append(row | {name: generator.choice(pools[name]) for name in names})
    for _ in range(generator.randrange(4)):
        generator.choice(rows)[generator.choice([*texts, *names])] = generator.choice(faults)
    return rows


def test_check_accepts_every_study_file_that_init_prints(tmp_path, tiny_bert, monkeypatch):
    model = {"name": tiny_bert, "max_length": 16}
    opened = encoder.open_encoder(spec_of({"model": model}).model, ["a", "b"], 1)
    monkeypatch.setattr(encoder, "open_encoder", lambda *arguments: opened)  # loading it each time takes too long
    monkeypatch.setattr(profile, "ROWS_SAMPLED", 30)
    printed = 0
    for seed in range(80):
        generator = random.Random(seed)
        rows = awkward_table(generator)
        form = generator.choice([delimited, json_lines])
        others = {}
        if split := generator.choice([None, None, "validation", "test"]):
            others[split] = saved(tmp_path / "other.txt", form(rows[::3]))
            del rows[::3]
        try:
            text = jttm.init(saved(tmp_path / "train.txt", form(rows)), **others)
        except jttm.InputError:
            continue
        printed += 1
        checked = jttm.check(saved(tmp_path / "study.yaml", text), overrides={"model": model})
        assert f"Rows: train {checked['splits']['train']['rows']}," in text, seed
    assert printed >= 60
