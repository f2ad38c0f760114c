"""Tables that invite a wrong guess, and the promise that `check` accepts what `init` prints."""

import random

import pytest

import jttm
from jttm.study.cli import main
from jttm.study.commands.init import starter_study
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
    ("columns", "label"),
    [
        ({"count": [3], "hate": [2, 1, 0], "neither": [1, 2, 3, 0], "class": [0, 1, 2]}, "class"),
        ({"label": "ab", "emotion": "pqr", "subtask": "xyxz"}, "label"),
        ({"y": [0, 1], "spurious": [0, 1] * 4 + [1, 0]}, "y"),
        ({"sentiment": "ab", "cuisine": "pqr", "region": "ns"}, "sentiment"),
        ({"day": ["2024-05-01", "2024-05-02"], "team": "abc", "number": range(240)}, "team"),
    ],
)
def test_a_clear_label_needs_no_flag(tmp_path, columns, label):
    assert init(tmp_path, table(240, text=str, **columns))[0]["data"]["label"] == label


@pytest.mark.parametrize(
    "columns",
    [
        {"toxic": [0, 1], "obscene": [0, 0, 0, 1] * 5 + [1, 1]},
        {"label1": "ab", "majority": "ab", "label2": "aab", "annotator": "pqrst"},
        {"target": "pqr", "label_gold": "ab", "label_annot_maj": "aab"},
        {"shop_sentiment": "abc", "why": ["late", "", "", "lost", "", ""], "shop": "pqrs"},
        {"label": "ab", "gold_label": "aab"},
        {"predicted_label": "ab", "truth": "aab"},
        {"sentiment": "ab", "category": "pqr"},
        {"genre": "pqr", "explicit": ["yes", "no"]},
        {"genre": "pqr"},
        {"valence": [step / 240 for step in range(240)], "verified": ["yes", "no"]},
        {"Target": ["Longer Library Hours", "New Cycle Lanes"], "Stance": ["AGAINST", "FAVOR", "NONE"]},
        {"correctLabelA0orB1": [0, 0, 1], "swapped": [True, False]},
        {"overall": [1.0, 2.0, 3.0, 4.0, 5.0], "verified": [True, False]},
    ],
    ids=", ".join,
)
def test_a_doubtful_label_stops_with_the_candidates_and_is_then_taken_as_named(tmp_path, columns):
    rows = table(240, text=str, **columns)
    with pytest.raises(jttm.InputError, match="does not show which column is the label") as stop:
        init(tmp_path, rows)
    assert stop.value.key == "data.label"
    assert all(f"{name!r} ('{values[0]}'" in str(stop.value) for name, values in columns.items())
    assert init(tmp_path, rows, label=[*columns][-1])[0]["data"]["label"] == [*columns][-1]


def test_the_commands_exit_with_2_and_give_the_flag(tmp_path, capsys):
    file = str(saved(tmp_path / "rows.csv", delimited(table(text=str, team="abc", urgent=["yes", "no"]))))
    assert [main(["init", file]), main(["run", file, "--out", str(tmp_path / "out")])] == [2, 2]
    output = capsys.readouterr()
    assert output.err.count("'team' ('a', 'b', 'c'), 'urgent' ('yes', 'no')") == 2
    assert "add --label COLUMN" in output.err and "add --set data.label=COLUMN" in output.err
    assert not (tmp_path / "out").exists()


def sentence(index):
    return f"I really like the {ITEMS[index % 10]} and the {ITEMS[index // 10 % 10]}"


@pytest.mark.parametrize(
    ("columns", "text"),
    [
        ({"case": sentence, "form": lambda index: sentence(index // 3) + " [ITEM]"}, ["case"]),
        ({"case_templ": str, "case": str}, ["case"]),
        ({"record": lambda index: f"Batch 1 Row {index}", "said": str}, ["said"]),
        ({"when": lambda index: f"Mon Apr 06 22:{index} PDT 2009", "said": str}, ["said"]),
        ({"raw": lambda index: sentence(index) + " a lot!", "cleaned": lambda index: sentence(index).lower()}, ["raw"]),
        ({"claim": str, "source_passage": str}, ["claim", "source_passage"]),
        ({"answerText": str, "questionText": str}, ["questionText", "answerText"]),
        ({"text_b": str, "text_a": str}, ["text_a", "text_b"]),
        ({"question": str, "answer": "yn"}, ["question"]),
        ({"question": ["Is it in stock?", "When will it come?"], "answer": str}, ["question", "answer"]),
    ],
)
def test_ids_templates_and_copies_are_not_text_and_a_named_pair_is_used(tmp_path, columns, text):
    assert init(tmp_path, table(**columns, label="abc"))[0]["data"]["text"] == text


@pytest.mark.parametrize(
    "columns",
    [
        {"qtext": [f"When will the {item} be back in the shop?" for item in ITEMS], "atext": str},
        {"asked": ["who wrote it", "where is it"], "said": str},
        {"asked": ["Is it new?", "Is it old?"], "text": str},
        {"query": lambda index: f"{ITEMS[index % 10]} {WORDS[index % 13]}", "product": str},
        {"title": str, "text": str},
        {"first": str, "second": str},
        {"evidence_sentence": str, "notes": str, "claim": str},
        {"context": str, "question": str, "answer": str},
    ],
    ids=", ".join,
)
def test_a_second_text_is_never_left_out_on_a_guess(tmp_path, columns):
    rows = table(**columns, label=[0, 1])
    with pytest.raises(jttm.InputError, match="has several columns of text") as stop:
        init(tmp_path, rows)
    assert stop.value.key == "data.text" and all(f"{name!r} ('" in str(stop.value) for name in columns)
    study, _, corpus = init(tmp_path, rows, text=[*columns][:2])
    assert (study["data"]["text"], total(corpus, "rows")) == ([*columns][:2], 120)


def test_a_word_that_decides_the_label_of_a_repeated_text_is_not_left_out(tmp_path):
    reviews = [f"The {item} was fine, but order {number} came late" for number, item in enumerate(ITEMS * 6)]
    aspects = {"quality": "good", "delivery": "bad"}
    rows = [{"text": text, "about": about, "label": label} for text in reviews for about, label in aspects.items()]
    with pytest.raises(jttm.InputError, match=r"several columns of text.*'about' \('quality', 'delivery'\)"):
        init(tmp_path, rows)
    votes = [{"text": row["text"], "worker id": row["about"], "label": row["label"]} for row in rows]
    assert init(tmp_path, votes)[0]["data"]["text"] == ["text"]


def test_a_subject_of_a_few_words_is_no_second_text(tmp_path):
    rows = table(Target=["Longer Library Hours", "New Cycle Lanes"], Tweet=str, Stance=["AGAINST", "FAVOR", "NONE"])
    study, _, corpus = init(tmp_path, rows, label="Stance")
    assert (study["data"]["text"], corpus.labels) == (["Tweet"], ["AGAINST", "FAVOR", "NONE"])


def test_a_first_label_in_capitals_is_no_sign_of_a_header(tmp_path):
    first, *lines = [f"{row['text']},{row['label']}\n" for row in TICKETS]
    assert "Labels: billing, delivery, repair." in jttm.init(
        saved(tmp_path / "rows.csv", first.upper() + "".join(lines))
    )


def test_a_first_row_that_may_be_a_header_is_not_read_as_data(tmp_path):
    lines = "".join(f"{row['text']},{row['label']}\n" for row in TICKETS)
    with pytest.raises(jttm.InputError, match="header"):
        jttm.init(saved(tmp_path / "rows.csv", "what did they write to us,team\n" + lines))


def test_long_names_of_classes_are_no_second_text(tmp_path):
    study, _, _ = init(tmp_path, table(said=str, team=["Problem with a bill or a payment", "The parcel did not come"]))
    assert (study["data"]["text"], study["data"]["label"]) == (["said"], "team")


@pytest.mark.parametrize(
    ("values", "labels", "dropped"),
    [
        ([-2, -1, 0, 1, 2], ["-2", "-1", "0", "1", "2"], 0),
        ([-1, 0, 1], ["-1", "0", "1"], 0),
        ([-1, 1, 2, 3], ["1", "2", "3"], 30),
        ([0, 0.5, 1], ["0", "1", "0.5"], 0),
        (["pos", "neg", "unsup"], ["neg", "pos"], 40),
        ([number / 50 for number in range(51)], ["0", "1"], 0),
    ],
)
def test_the_steps_of_a_scale_are_classes_and_a_probability_gets_a_threshold(tmp_path, values, labels, dropped):
    _, _, corpus = init(tmp_path, table(text=str, label=values))
    assert (corpus.labels, total(corpus, "dropped")) == (labels, dropped)


@pytest.mark.parametrize(
    ("values", "key", "settings"),
    [
        ([-1, *[0, 0, 1] * 10], "data.unlabelled", [([], 3), ([-1], 2)]),
        ([-1, 0, 1, 2], "data.unlabelled", [([], 4), ([-1], 3)]),
        ([number / 10 for number in range(51)], "data.label_threshold", [(2.5, 2)]),
        ([0, 0.25, 0.5, 0.75, 1], "data.label_map", [({}, 5)]),
    ],
)
def test_labels_with_two_readings_stop_until_the_key_is_set(tmp_path, values, key, settings):
    file = saved(tmp_path / "rows.csv", delimited(table(text=str, sentiment_value=values)))
    with pytest.raises(jttm.InputError, match=key):
        jttm.init(file)
    for value, classes in settings:
        text = starter_study({"train": file}, True, {key: value})
        assert len(corpus_of(saved(tmp_path / "study.yaml", text)).labels) == classes


def test_a_split_column_loses_only_rows_without_labels_even_if_the_sample_misses_a_value(tmp_path, monkeypatch):
    monkeypatch.setattr(profile, "ROWS_SAMPLED", 20)
    rows = table(text=str, label="ab", split=["train", "dev_matched", "test"])
    rows = [row | {"label": ""} if row["split"] == "test" else row for row in rows]
    study, _, corpus = init(tmp_path, rows)
    assert study["data"]["split"]["values"] == {"dev_matched": "validation", "test": None}
    assert [len(split.rows) for split in corpus.splits.values()] == [40, 40]
    rows[99]["split"] = "extra"
    with pytest.raises(jttm.InputError, match=r"line 101: 'split' holds 'extra'.*data\.split\.values"):
        init(tmp_path, rows)


def test_a_label_that_training_lacks_is_refused(tmp_path):
    others = [row | {"text": f"{row['text']} again"} for row in TICKETS]
    validation = saved(tmp_path / "dev.csv", delimited([*others, {"text": "hello there you", "label": "greeting"}]))
    with pytest.raises(jttm.InputError, match=r"line 32: no training row has the label 'greeting'.*data\.label_map"):
        init(tmp_path, TICKETS, validation=validation)


def test_a_guessed_split_column_that_cannot_be_used_is_not_ignored(tmp_path):
    with pytest.raises(jttm.InputError, match=r"its train rows.*training needs two labels"):
        init(tmp_path, table(text=str, label="ab", split=["train", "test"]))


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
    assert printed >= 25
