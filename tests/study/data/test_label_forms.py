"""A clean table, with its labels written again in other ways, gives the same rows or a refusal."""

import random

import pytest

import jttm
from jttm.study.config.draft import draft_study
from jttm.study.config.loading import read_table_study
from jttm.study.config.yaml_text import parse_yaml
from tests.support.studies import corpus_of
from tests.support.table_forms import delimited, json_lines, saved

CLASSES = ["billing", "delivery", "repair", "refund, late", "other"]
SEEDS = range(12)


def sentence(generator):
    return " ".join("".join(generator.choices("abcdefghijklmnop", k=5)) for _ in range(7))


def clean_rows(generator, classes):
    """Return (text, class) pairs. The first class may be rare."""
    counts = [generator.choice([4, 20]), *(generator.randint(20, 30) for _ in range(classes - 1))]
    rows = [(sentence(generator), label) for label, count in enumerate(counts) for _ in range(count)]
    generator.shuffle(rows)
    return rows


def read(tmp_path, rows, form=delimited, **overrides):
    """Return the texts and the label of each row that the one command reads, in the file's order."""
    file = saved(tmp_path / "rows.txt", form(rows))
    found = {}
    for split in draft_study(read_table_study(file, overrides)).corpus.splits.values():
        labels = split.rows.parts[0]
        for row, code, *texts in zip(split.rows.rows, labels.codes, *split.rows.texts, strict=True):
            found[row] = (*texts, labels.values[code])
    return [found[row] for row in sorted(found)]


def assert_same_or_refused(tmp_path, generator, rows, expected, settings):
    """A refusal must name a key of `settings`, and with them the rows must be the expected ones."""
    form = generator.choice([delimited, json_lines])
    names = generator.sample(list(rows[0]), len(rows[0]))
    rows = [{name: row[name] for name in names} for row in rows]
    try:
        found = read(tmp_path, rows, form)
    except jttm.InputError as error:
        refusal = error
    else:
        assert found == expected
        return
    assert refusal.key in settings or any(key in str(refusal) for key in settings)
    assert read(tmp_path, rows, form, **settings) == expected


@pytest.mark.parametrize("seed", SEEDS)
def test_one_hot_columns_and_lists_give_the_clean_rows(tmp_path, seed):
    generator = random.Random(seed)
    names = CLASSES[: generator.randint(2, 5)]
    clean = clean_rows(generator, len(names))
    off, on = generator.choice([(0, 1), (0.0, 1.0), (False, True), ("no", "yes"), ("", "x"), (None, 1)])
    form = [delimited, json_lines][seed % 2]
    columns = [{"text": text} | {name: on if name == names[label] else off for name in names} for text, label in clean]
    assert read(tmp_path, columns, form) == [(text, names[label]) for text, label in clean]
    number = generator.choice([int, float])
    lists = [{"text": text, "y": [number(name == names[label]) for name in names]} for text, label in clean]
    assert read(tmp_path, lists, form) == [(text, str(label)) for text, label in clean]

    row = generator.randrange(1, len(clean) - 1)
    columns[row] |= dict.fromkeys(names, on)
    lists[row]["y"] = [number(1)] * len(names)
    for rows in (columns, lists):
        with pytest.raises(jttm.InputError, match=r"several labels|which column is the label"):
            read(tmp_path, rows, form)


@pytest.mark.parametrize("seed", SEEDS)
def test_numbers_as_labels_stay_the_same_classes(tmp_path, seed):
    generator = random.Random(seed)
    scales = [[-1, 0, 1], [-1, 0, 1, 2], [-1, -2, 0], [0, 0.5, 1], [0, 0.25, 0.5, 1], [0.1, 0.5, 0.9]]
    scale = scales[seed % len(scales)]
    clean = clean_rows(generator, len(scale))
    rows = [{"text": text, "label": scale[label]} for text, label in clean]
    expected = [(text, str(scale[label])) for text, label in clean]
    assert_same_or_refused(tmp_path, generator, rows, expected, {"data.unlabelled": [], "data.label_map": {}})


@pytest.mark.parametrize("seed", SEEDS)
def test_other_columns_never_replace_the_label_or_hide_a_text(tmp_path, seed):
    generator = random.Random(seed)
    label_name = generator.choice(["label", "overall", "team", "genre", "Stance"])
    other_name = generator.choice(["verified", "target", "category", "label_source", "class"])
    texts = generator.choice([["asked", "said"], ["question", "answer"], ["text", "reply"], ["text"]])
    questions = [sentence(generator) + "?" for _ in range(generator.choice([12, 200]))]
    rows, expected = [], []
    for text, label in clean_rows(generator, 3):
        cells = [generator.choice(questions), text][-len(texts) :]
        others = {label_name: CLASSES[label], other_name: generator.choice(["p", "q"])}
        rows.append(dict(zip(texts, cells, strict=True)) | others)
        expected.append((*cells, CLASSES[label]))
    assert_same_or_refused(tmp_path, generator, rows, expected, {"data.text": texts, "data.label": label_name})


@pytest.mark.parametrize("seed", SEEDS)
def test_a_split_column_loses_no_row(tmp_path, seed):
    generator = random.Random(seed)
    other = ["dev", "holdout", "extra", "", "test_hard", "2"][seed % 6]
    clean = [(sentence(generator), CLASSES[index % 3]) for index in range(60)]
    marks = generator.choice([["train", "train", "train", other], ["train", "train", "val", other]])
    rows = [{"text": text, "label": label, "split": marks[row % 4]} for row, (text, label) in enumerate(clean)]
    assert_same_or_refused(tmp_path, generator, rows, clean, {"data.split.values": {other: "validation"}})


@pytest.mark.parametrize("seed", SEEDS)
def test_thousands_are_never_read_as_decimals(tmp_path, seed):
    generator = random.Random(seed)
    mark, threshold = ",."[seed % 2], generator.choice([100, 1000, 5000])
    clean = [
        (sentence(generator), generator.choice([85, 640, 1250, 12400, *[2_000_000][: seed % 3]])) for _ in range(60)
    ]
    rows = [{"text": text, "label": f"{number:,}".replace(",", mark)} for text, number in clean]
    expected = [(text, str(int(number >= threshold))) for text, number in clean]
    settings = {"data.label_threshold": threshold}
    if not seed % 3:
        with pytest.raises(jttm.InputError, match=r"line \d+.*data\.decimal"):
            read(tmp_path, rows, **settings)
        settings["data.decimal"] = ".,"[seed % 2]
    assert read(tmp_path, rows, **settings) == expected


@pytest.mark.parametrize("seed", SEEDS)
def test_rows_with_several_labels_never_become_classes(tmp_path, seed):
    generator = random.Random(seed)
    join = [",".join, ", ".join, ";".join, "|".join, str, list][seed % 6]
    rows = [{"text": text, "tags": join([CLASSES[label]])} for text, label in clean_rows(generator, 3)]
    for row in generator.sample(rows, generator.choice([2, len(rows)])):
        row["tags"] = join(generator.sample(CLASSES[:3], 2))
    with pytest.raises(jttm.InputError, match=r"line \d+: 'tags' holds several labels .* one label for each row"):
        read(tmp_path, rows, json_lines)


def test_init_names_one_hot_columns_so_that_its_file_reads_them_and_no_group_is_found_in_them(tmp_path):
    generator = random.Random(0)
    rows = [
        {"text": sentence(generator)} | {name: int(index % 3 == label) for label, name in enumerate(CLASSES[:3])}
        for index in range(90)
    ]
    text = jttm.init(saved(tmp_path / "rows.csv", delimited(rows)))
    assert parse_yaml(text, "study")["data"]["label"] == "one-hot:billing,delivery,repair"
    splits = corpus_of(saved(tmp_path / "study.yaml", text)).splits.values()
    assert [sum(split.summary["groups"][name] for split in splits) for name in CLASSES[:3]] == [30, 30, 30]
    assert all(split.rows.columns == ["text"] for split in splits)

    rows[3]["billing"] = 0
    with pytest.raises(jttm.InputError, match=r"line 5: no flag .* is set in 1 rows; set data\.label_map"):
        read(tmp_path, rows)
    assert len(read(tmp_path, rows, **{"data.label_map": {"none": None}})) == 89
    rows[3] |= {"billing": 1, "repair": 1}
    with pytest.raises(jttm.InputError, match="has several labels to a row, and jttm trains on one label for each row"):
        read(tmp_path, rows)


@pytest.mark.parametrize(
    ("text", "cell", "is_same"),
    [
        ("the parcel with the kettle went missing in May", "the parcel with the kettle went missing in June", False),
        ("order 1", "order 2", False),
        ("很好", "很差", False),
        ("great 😀", "great 😡", False),
        ("great 😀", "great ??", True),
        ("=1+1 is two", "'=1+1 is two", True),
        ("two\r\nlines ", "two\nlines", True),
        ("007", 7, True),
    ],
)
def test_a_correction_applies_only_to_a_row_with_the_same_whole_text(tmp_path, text, cell, is_same):
    rows = [{"text": text, "label": "a"}, {"text": "one", "label": "a"}, {"text": "two", "label": "b"}]
    sheet = saved(tmp_path / "sheet.csv", delimited([{"row": 0, "text": cell, "label": "b"}]))
    study = {"data": {"train": rows, "validation": rows, "corrections": sheet}}
    if is_same:
        assert corpus_of(study).split("train").labels.tolist() == [1, 0, 1]
    else:
        with pytest.raises(jttm.InputError, match="line 2: 'text' differs from that of row 0"):
            corpus_of(study)
