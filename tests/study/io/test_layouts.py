"""Tables without a header, labelled lines, annotation tools' exports and class folders."""

import json

import pytest

import jttm
from jttm.study.io.columns import read_columns
from tests.support.studies import corpus_of
from tests.support.table_forms import TICKETS, cells, delimited, json_lines, saved, workbook


def lines(template, rows=TICKETS):
    return "".join(template.format(**row) + "\n" for row in rows)


def annotation(*labels, **keys):
    return {"result": [{"from_name": "topic", "type": "choices", "value": {"choices": list(labels)}}], **keys}


def tasks(*first_annotations):
    """Return a Label Studio export of the tickets, in which the first tasks have the given annotations."""
    rows = [{"id": 1, "data": {"text": row["text"]}, "annotations": [annotation(row["label"])]} for row in TICKETS]
    for row, annotations in zip(rows, first_annotations, strict=False):
        row["annotations"] = annotations
    return json.dumps(rows)


def corpus_after_init(tmp_path, source, **options):
    return corpus_of(saved(tmp_path / "study.yaml", jttm.init(source, **options)))


def summaries(corpus):
    return [split.summary for split in corpus.splits.values()]


def rows_of(corpus):
    """Return the texts and label of every row, in the file's order."""
    rows = {}
    for split in corpus.splits.values():
        labels = split.rows.parts[0]
        for row, code, *texts in zip(split.rows.rows, labels.codes, *split.rows.texts, strict=True):
            rows[row] = (*texts, labels.values[code])
    return [rows[row] for row in sorted(rows)]


CLEAN = summaries(corpus_of({"data": {"train": TICKETS}}))
LINE_LAYOUTS = {
    "text, label": "{text},{label}",
    "label, tab": "{label}\t{text}",
    "semicolon": "{text};{label}",
    "quoted, with an id": '"17","{label}","{text}"',
    "empty columns": "{label}|{text}||",
    "at": "{text}@{label}",
    "fastText": "__label__{label} {text}",
    "fastText, comma": "__label__{label} , {text}",
    "fastText, label last": "{text} __label__{label}",
    "colon": "{label}: {text}",
    "sublabel": "{label}:other {text}",
}
LAYOUTS = {name: lines(template) for name, template in LINE_LAYOUTS.items()} | {
    "at, with a header": "sentence@label\n" + lines("{text}@{label}"),
    "sheet": workbook(a=cells(TICKETS)[1:]),
    "doccano": json_lines([{"id": 1, "text": row["text"], "label": [row["label"]], "Comments": []} for row in TICKETS]),
    "Label Studio": tasks(),
}


@pytest.mark.parametrize("name", LAYOUTS)
def test_each_layout_gives_the_clean_tables_fingerprints(tmp_path, name):
    corpus = corpus_after_init(tmp_path, saved(tmp_path / "rows.txt", LAYOUTS[name]))
    assert (summaries(corpus), corpus.warnings) == (CLEAN, [])


@pytest.mark.parametrize("name", LINE_LAYOUTS)
def test_empty_lines_change_nothing_and_a_title_is_skipped_with_a_warning(tmp_path, name):
    content = "Tickets of May\r\n\r\n" + LAYOUTS[name].replace("\n", "\r\n\r\n", 4)
    corpus = corpus_after_init(tmp_path, saved(tmp_path / "rows.txt", content))
    assert summaries(corpus) == CLEAN
    assert [warning.partition(";")[0] for warning in corpus.warnings] == [
        "rows.txt: the top of the file, from 'Tickets of May', was skipped as a title"
    ]


@pytest.mark.parametrize(
    "template", ["{text}@{label}", "__label__{label} {text}", "{label}:x {text}", "{label}\t{text}"]
)
def test_delimiters_and_quotes_in_a_labelled_line_stay_in_its_text(tmp_path, template):
    rows = [row | {"text": f'"Hello" @shop, {row["text"]}; me@home'} for row in TICKETS]
    corpus = corpus_after_init(tmp_path, saved(tmp_path / "rows.txt", lines(template, rows)))
    assert rows_of(corpus) == [(row["text"], row["label"]) for row in rows]


def test_a_line_that_does_not_fit_is_refused_and_a_table_that_happens_to_fit_stays_a_table(tmp_path):
    with pytest.raises(jttm.InputError, match="line 31: 'no label' does not have the form `text@label`"):
        jttm.init(saved(tmp_path / "rows.txt", LAYOUTS["at"] + "no label\n"))
    table = saved(tmp_path / "rows.csv", "art,satz\n" + lines("{label},{text} me@home"))
    assert rows_of(corpus_after_init(tmp_path, table))[0] == (TICKETS[0]["text"] + " me@home", "billing")


def test_a_table_without_a_header_may_have_numbers_as_labels_and_two_texts(tmp_path):
    rows = [(f"Ticket about {row['text']}"[::-1], row["text"], str(index % 3)) for index, row in enumerate(TICKETS)]
    content = "".join(f'"{label}","{title}","{text}"\n' for title, text, label in rows)
    file = saved(tmp_path / "rows.csv", content)
    assert rows_of(corpus_after_init(tmp_path, file, text=["column 2", "column 3"])) == rows


@pytest.mark.parametrize("header", ["0,1", "What went wrong with it?,label", "text,billing", "column 1,column 2"])
def test_an_unusual_header_is_still_a_header(tmp_path, header):
    file = saved(tmp_path / "rows.csv", f"{header}\n" + LAYOUTS["text, label"])
    assert summaries(corpus_after_init(tmp_path, file)) == CLEAN


def test_the_user_can_say_that_there_is_no_header(tmp_path):
    file = saved(tmp_path / "rows.csv", "Help,other\n" + LAYOUTS["text, label"])
    assert rows_of(corpus_after_init(tmp_path, file, header=False))[0] == ("Help", "other")


def test_a_study_names_the_columns_of_files_without_a_header_and_other_files_keep_theirs(tmp_path):
    data = {
        "train": saved(tmp_path / "train.tsv", LAYOUTS["label, tab"]),
        "validation": saved(tmp_path / "dev.csv", delimited(TICKETS)),
    }
    with pytest.raises(jttm.InputError, match=r"'column 2', as it seems to have no header; name them in data\.columns"):
        corpus_of({"data": data})
    train, validation = summaries(corpus_of({"data": data | {"columns": ["label", "text"]}}))
    assert train == validation


@pytest.mark.parametrize(
    ("content", "columns"),
    [
        ("id,kind,body\n1,voice,one\n2,text,two\n3,voice,three\n", "'id', 'kind', 'body'"),
        ("kind;body\ntext;one\nvoice;two\ntext;three\n", "'kind', 'body'"),
        ("body\none\ntext\ntwo\n", "'body'"),
    ],
)
def test_a_data_row_with_a_wanted_name_is_not_the_header(tmp_path, content, columns):
    with pytest.raises(jttm.InputError, match=f"has no column 'text' .*; its columns are {columns}$"):
        read_columns(str(saved(tmp_path / "rows.csv", content)), {"text": ""}, (), [])


def test_a_title_as_wide_as_the_table_is_skipped_with_a_warning_where_one_name_finds_the_header(tmp_path):
    warnings = []
    file = saved(tmp_path / "rows.csv", "Exported by,Support\nid,text\n1,one\n2,two\n")
    assert read_columns(str(file), {"text": ""}, (), warnings).values == {"text": ["one", "two"]}
    assert "from 'Exported by', was skipped as a title" in warnings[0]


def test_label_studio_tasks_get_their_annotators_majority(tmp_path):
    billing, repair = annotation("billing"), annotation("repair")
    content = tasks(
        [billing, repair, repair],
        [billing, billing, annotation("repair", ground_truth=True)],
        [annotation("billing", was_cancelled=True), repair],
        [billing, repair],
        [],
    )
    corpus = corpus_after_init(tmp_path, saved(tmp_path / "export.json", content))
    assert [label for _, label in rows_of(corpus)[:3]] == ["repair"] * 3
    assert corpus.splits["train"].summary["dropped"] == 2
    assert corpus.warnings[0].startswith("export.json: annotators disagree in 2 of the tasks")
    with pytest.raises(jttm.InputError, match="'topic' holds several labels in 1 of 30 rows"):
        jttm.init(saved(tmp_path / "export.json", tasks([annotation("billing", "repair")])))


def write_class_folders(folder):
    for number, row in enumerate(TICKETS):
        (folder / row["label"]).mkdir(parents=True, exist_ok=True)
        saved(folder / row["label"] / f"{number}.txt", (row["text"] + "\r\n").encode("utf-16" if number else "utf-8"))
    saved(folder / "billing" / ".DS_Store", b"\0\1")
    saved(folder / "README", "not a row")
    return folder


def test_a_folder_for_each_class_is_read_in_natural_order(tmp_path):
    corpus = corpus_after_init(tmp_path, write_class_folders(tmp_path / "tickets"))
    assert rows_of(corpus) == [(row["text"], row["label"]) for row in sorted(TICKETS, key=lambda row: row["label"])]


def test_split_folders_hold_class_folders_and_a_class_folder_holds_no_tables(tmp_path):
    for split in ("train", "test"):
        write_class_folders(tmp_path / "set" / split)
    assert [split["rows"] for split in summaries(corpus_after_init(tmp_path, tmp_path / "set"))] == [24, 6, 30]
    with pytest.raises(jttm.InputError, match="if it is a split, name it"):
        corpus_of({"data": {"train": tmp_path / "set", "validation": tmp_path / "set/test"}})
    saved(tmp_path / "set/train/repair/more.csv", delimited(TICKETS))
    with pytest.raises(jttm.InputError, match=r"more\.csv is not one text"):
        jttm.init(tmp_path / "set")


SPILLED = [row | {"text": row["text"] + ", so call me, today" * (index % 5 == 4)} for index, row in enumerate(TICKETS)]


def spilled(header, template):
    """Write the rows without quotes, and pad each line to four fields, as a spreadsheet does."""
    return "".join(
        line + "," * (3 - line.count(",")) + "\n" for line in [header, *lines(template, SPILLED).splitlines()]
    )


@pytest.mark.parametrize(
    "content",
    [
        spilled("v1,v2", "{label},{text}"),
        spilled("text,label", "{text},{label}"),
        spilled("label,text,Unnamed: 2,Unnamed: 3", "{label},{text}"),
        spilled("", "{label},{text}"),
        spilled("label,text", "{label},{text}").replace("\n", ",note\n"),
        workbook(a=[line.split(",") for line in spilled("label,text", "{label},{text}").splitlines()]),
    ],
    ids=["text last", "text first", "saved by pandas", "no header", "a named column after", "xlsx"],
)
def test_init_joins_texts_that_spill_into_unnamed_columns(tmp_path, content):
    corpus = corpus_after_init(tmp_path, saved(tmp_path / "rows.csv", content))
    assert (rows_of(corpus), corpus.warnings) == ([(row["text"], row["label"]) for row in SPILLED], [])


def test_without_the_setting_spilled_texts_are_refused(tmp_path):
    data = {"train": saved(tmp_path / "rows.csv", spilled("label,text", "{label},{text}"))}
    message = r"rows.csv, line 6 has ' so call me, today' in unnamed columns, which 6 of 30 .*data\.extra_fields"
    with pytest.raises(jttm.InputError, match=message):
        corpus_of({"data": data})
    ignored = corpus_of({"data": data | {"extra_fields": "ignore"}})
    assert (summaries(ignored), ignored.warnings) == (CLEAN, [])


def test_join_also_takes_rows_that_are_longer_than_the_header(tmp_path):
    file = saved(tmp_path / "rows.csv", "text,label\n" + lines("{text},{label}", SPILLED))
    corpus = corpus_of({"data": {"train": file, "extra_fields": "join"}})
    assert rows_of(corpus) == [(row["text"], row["label"]) for row in SPILLED]


def test_an_unnamed_column_that_every_row_fills_is_not_a_spilled_text(tmp_path):
    corpus = corpus_after_init(tmp_path, saved(tmp_path / "rows.csv", "text,label,\n" + lines("{text},{label},shelf")))
    assert (summaries(corpus), corpus.warnings) == (CLEAN, [])
