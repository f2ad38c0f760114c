"""Reading tables in every format, including the quirks of spreadsheets and other writers."""

import csv
import datetime
import gzip
import json
import re

import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from jttm import InputError
from jttm.study.io import chunks, json_rows
from jttm.study.io.columns import read_columns
from tests.support.studies import corpus_of
from tests.support.table_forms import FORMS, cells, delimited, json_lines, parquet, saved, workbook, zipped

TEXTS = [
    "NA",
    "null",
    "007",
    'He said "no", twice; then left',
    "two\nlines\r\nand\ta tab",
    " café\u2019s €5 ",
    "=1+1",
    "1.0",
]
ROWS = [{"text": text, "label": index % 2, "genre": "xy"[index // 4]} for index, text in enumerate(TEXTS)]
REQUIRED = {"text": "data.text", "label": "data.label"}


def summary_of(source, **data):
    """Read a source as a study's training split. Return its summary, texts and row indices."""
    study = {"data": {"train": source, "validation": source, **data}, "groups": {"genre": {"column": "genre"}}}
    part = corpus_of(study).splits["train"]
    return part.summary, part.rows.texts, part.rows.rows.tolist()


def read(tmp_path, content, name="table.csv", required=REQUIRED):
    """Save the content and read it. Return the rows as tuples, and the warnings."""
    saved(tmp_path / name.partition("#")[0], content)
    warnings = []
    columns = read_columns(str(tmp_path / name), required, (), warnings)
    return list(zip(*columns.values.values(), strict=True)), warnings


AWKWARD = st.sampled_from([*"\"',;|\t\n\r \\#{[é\u2028😀", "\r\n", '""', "NA", "null", "007", "text", "label", "sep=;"])
TEXT = st.lists(AWKWARD | st.text(st.characters(categories=["L", "N", "P", "S", "Zs"]), max_size=4), max_size=6)
LABELS = st.sampled_from([("yes", "no"), (0, 1), (-1, 1), (True, False), ("NA", "007"), ('a "b"', "c;d,e")])


@settings(max_examples=25)
@given(st.lists(st.tuples(TEXT.map("".join), st.sampled_from(["x", "null", 3])), min_size=2, max_size=6), LABELS)
def test_one_table_in_every_format_has_one_fingerprint(tmp_path_factory, drawn, labels):
    import datasets

    rows = [{"text": text, "label": labels[n % 2], "genre": str(genre)} for n, (text, genre) in enumerate(drawn)]
    folder = tmp_path_factory.mktemp("forms")
    expected = summary_of(rows)
    assert expected[1:] == ([[row["text"] for row in rows]], list(range(len(rows))))
    for name, form in FORMS.items():
        assert summary_of(saved(folder / name, form(rows))) == expected, name
    datasets.Dataset.from_list(rows).save_to_disk(folder / "saved")
    for table in (pd.DataFrame(rows), pa.Table.from_pylist(rows), datasets.Dataset.from_list(rows), folder / "saved"):
        assert summary_of(table) == expected, type(table)


@pytest.mark.parametrize("name", FORMS)
def test_texts_stay_as_they_are_across_chunks_and_blocks(tmp_path, monkeypatch, name):
    monkeypatch.setattr(chunks, "ROWS_AT_A_TIME", 3)
    monkeypatch.setattr(json_rows, "BLOCK", 16)
    assert summary_of(saved(tmp_path / name, FORMS[name](ROWS))) == (summary_of(ROWS)[0], [TEXTS], list(range(8)))


@pytest.mark.parametrize("block", [16, 100, 10_000])
@pytest.mark.parametrize("gap", ["\n", "\n\n"])
def test_a_json_row_is_known_by_its_line_whatever_the_block(tmp_path, monkeypatch, block, gap):
    monkeypatch.setattr(json_rows, "BLOCK", block)
    columns = read_columns(str(saved(tmp_path / "t.jsonl", json_lines(ROWS).replace("\n", gap))), REQUIRED, (), [])
    assert list(columns.place.numbers) == [1 + len(gap) * row for row in range(8)]


@pytest.mark.parametrize("at_a_time", [1, 2, 3, 100])
def test_a_csv_row_is_known_by_its_first_line_whatever_the_chunk(tmp_path, monkeypatch, at_a_time):
    monkeypatch.setattr(chunks, "ROWS_AT_A_TIME", at_a_time)
    file = saved(tmp_path / "t.csv", 'Title\ntext,label\na,x\nb,x\n"c\n\nd",x\ne,x\n,\ntext,label\nf,x\ng,x\n')
    assert list(read_columns(str(file), REQUIRED, (), []).place.numbers) == [3, 4, 5, 8, 11, 12]


@pytest.mark.parametrize(
    ("content", "texts"),
    [
        ('text\tlabel\n"Stop\ta\nhe said\tb\n', ['"Stop', "he said"]),
        ('text\tlabel\nStop"\ta\n"he said"\tb\n', ['Stop"', '"he said"']),
        ('text\tlabel\n"No," he said\ta\n5" nail\tb\n"Quoted"\ta\n', ['"No," he said', '5" nail', '"Quoted"']),
        ('text\tlabel\n"He said ""no"""\ta\nplain\tb\n', ['He said "no"', "plain"]),
        ('text\tlabel\n"two\nlines"\ta\n"a\ttab"\tb\n', ["two\nlines", "a\ttab"]),
        ('text\tlabel\r\n"as Excel, wraps"\ta\r\nplain\tb\r\n', ["as Excel, wraps", "plain"]),
        ('text\tlabel\n"all"\ta\n"wrapped"\tb\n', ["all", "wrapped"]),
        ('label, text\na, "typed, by hand"\nb, plain\n', ["typed, by hand", "plain"]),
        ('"text" "label"\n'.replace(" ", "\t") + '"1"\t"from R"\t"a"\n"2"\t"too"\t"b"\n', ["from R", "too"]),
        ("text,label\none,a\n\ufefftext,label\ntwo,b\n\x1a", ["one", "two"]),
        ("\n\n# exported\ntext,label,,\none,a,,\n , ,,\ntwo,b\n", ["one", "two"]),
        ("sep=^\r\r\ntext^label\r\r\none, two^a\r\r\n", ["one, two"]),
        ('{"Text": "one", "label": 1}\n{"text ": "two", "LABEL": 2},\n', ["one", "two"]),
        ("Text,text,label\nno,yes,a\n", ["yes"]),
    ],
)
def test_quotes_and_layouts(tmp_path, content, texts):
    rows, warnings = read(tmp_path, content)
    assert ([text for text, _ in rows], warnings) == (texts, [])


@given(st.lists(st.text('a ,"\t\n', max_size=5).map(lambda text: f'{text}"'), min_size=1, max_size=4))
@settings(max_examples=300)
def test_a_tsv_from_a_csv_writer_reads_back(tmp_path_factory, texts):
    rows = [{"id": index, "text": text, "label": "a"} for index, text in enumerate(texts)]
    assert read(tmp_path_factory.getbasetemp(), delimited(rows, "\t"))[0] == [(text, "a") for text in texts]


@pytest.mark.parametrize(
    "texts", [["plain", '"Hello"'], ["plain", '"Yes, sir."'], ["plain", '"Stop', "he said", 'now."']]
)
def test_quotes_that_may_be_either_are_kept_and_pointed_out(tmp_path, texts):
    rows, [warning] = read(tmp_path, "text\tlabel\n" + "".join(f"{text}\ta\n" for text in texts))
    assert [text for text, _ in rows] == texts and "table.csv, line 3: quotes are kept" in warning


def test_a_file_of_one_column_is_not_divided_at_its_commas(tmp_path):
    content = 'text\n One, two; three\n"Two\nlines"\n\nlast, one\n'
    assert read(tmp_path, content, required={"text": ""})[0] == [(" One, two; three",), ("Two\nlines",), ("last, one",)]


def test_a_long_field_is_read_and_the_callers_csv_limit_is_left_alone(tmp_path):
    before = csv.field_size_limit()
    assert read(tmp_path, f"text,label\n{'x' * 500_000},a\n")[0] == [("x" * 500_000, "a")]
    assert csv.field_size_limit() == before


def test_a_workbooks_numbers_dates_and_sheets(tmp_path):
    rows = [["text", "label", "genre"], [1984, 1.0, "x", "a note"], [3.5, True], [datetime.date(2024, 2, 1), 0, "x"]]
    book = saved(tmp_path / "b.xlsx", workbook(train=rows, test=cells(ROWS)))
    assert summary_of(f"{book}#train")[1] == [["1984", "3.5", "2024-02-01"]]
    assert summary_of(f"{book}#test") == summary_of(ROWS)


def test_a_glob_joins_its_files_in_natural_order_and_an_existing_name_is_taken_literally(tmp_path):
    folder = tmp_path / "a [1] #2*"
    folder.mkdir()
    saved(folder / "part-10.parquet", parquet(ROWS[5:]))
    saved(folder / "part-9.csv", delimited(ROWS[:5]))
    saved(folder / "part-1.csv", "text,label,genre\n")
    assert summary_of(folder / "part-*") == summary_of(saved(folder / "[all].csv", delimited(ROWS))) == summary_of(ROWS)
    saved(folder / "part-1.csv", "text,label,genre\nunlabelled,,x\n")
    warning = corpus_of({"data": {"train": folder / "part-*"}}).warnings[0]
    assert warning == "train: rows without a label were dropped: 1, the first in part-1.csv, line 2"
    saved(folder / "part-11.jsonl", json_lines([{"text": "unlabelled"}]))
    with pytest.raises(InputError, match=r"part-11\.jsonl has no column 'label'"):
        summary_of(folder / "part-*")
    with pytest.raises(InputError, match="no file matches"):
        summary_of(folder / "*.tsv")
    with pytest.raises(InputError, match="is a folder that `save_to_disk` did not write"):
        summary_of(folder)


def test_a_data_sets_class_names_and_order_count_in_memory_on_disk_and_in_parquet(tmp_path):
    import datasets

    rows = datasets.Dataset.from_list(ROWS[::-1]).cast_column("label", datasets.ClassLabel(names=["b", "a"]))
    rows = rows.select(range(7, -1, -1))
    datasets.DatasetDict(train=rows, dev=rows).save_to_disk(tmp_path / "set")
    rows.to_parquet(tmp_path / "rows.parquet")
    expected = summary_of(ROWS, label_map=["b", "a"])
    assert summary_of(rows) == summary_of(tmp_path / "rows.parquet") == summary_of(tmp_path / "set/dev") == expected
    assert summary_of("train", dataset=tmp_path / "set") == summary_of(rows.to_iterable_dataset()) == expected
    assert summary_of(rows.to_iterable_dataset().map(dict, features=None), label_map=["b", "a"]) == expected
    with pytest.raises(InputError, match="holds the splits train, dev"):
        summary_of(tmp_path / "set")
    with pytest.raises(InputError, match="unknown split 'valid'"):
        summary_of("valid", dataset=tmp_path / "set")


def test_a_frame_may_mix_types_and_hold_arrays_and_missing_values():
    frame = pd.read_parquet(pa.BufferReader(parquet([{"text": ["a", "b"]}] * 3)))
    frame = frame.assign(label=[1, "0", pd.NA], genre=pd.Categorical(["x", None, "x"])).set_axis([7, 5, 3])
    summary, texts, _ = summary_of(frame)
    assert (summary["dropped"], texts) == (1, [["a b"] * 2])
    assert [name for name, size in summary["groups"].items() if size] == ["0/(missing)", "1/x"]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("t.csv", "", "t.csv holds no rows"),
        ("t.csv", "text,label\n,\n", "t.csv holds no rows"),
        ("t.csv", 'text,label\n"a\nb",x\nc, d,x\n', "t.csv, line 4: the header has 2 fields, this row 3"),
        ("t.csv", "Title\n\ntext,label\na,x\ncut o", "t.csv, line 5: the header has 2 fields, this row 1"),
        ("t.tsv", 'text\tlabel\n5" nail\tx\na\tb\tx\n', "t.tsv, line 3: the header has 2 fields, this row 3"),
        ("t.csv", 'text,label\na,x\n"b,x\nc,x\n', "t.csv, line 3: a quote is opened and never closed"),
        (
            "t.csv",
            'text,label\n"a,x\n"b",x\n',
            "t.csv, line 2: a quoted field goes on after its closing quote in line 3",
        ),
        (
            "t.csv",
            "Title;;\n;Satz;Klasse\n0;a;x\n1;b;y\n",
            "no column 'text' (data.text); its columns are '', 'Satz', ",
        ),
        ("t.csv", "text;class\na, b;label\n", "no column 'label' (data.label); its columns are 'text', 'class'"),
        ("t.csv", "text,label,label\na,x,y\n", "several columns named 'label'"),
        ("t.csv", "text,label\né,x\ny,café".encode()[:-1], "t.csv, line 3: the bytes are not UTF-8"),
        ("t.csv", "text,label\na,x\nb,y".encode("utf-16")[:-1], "t.csv, line 3: the bytes are not UTF-16"),
        ("t.csv", bytes(range(256)), "t.csv is not text, Parquet or xlsx"),
        (
            "t.json",
            '[{"text": "a", "label": 1},\n {"text": "b" "label": 2}]',
            "t.json, line 2, character 15: Expecting",
        ),
        ("t.json", '[{"text": "a", "label": 1},\n', "t.json, line 2: the array is never closed"),
        ("t.jsonl", '{"text": "a"\n{"text": "b"}', "line 2, character 1, in the row that starts in line 1"),
        ("t.jsonl", '{"text": "a", "label": 1}\n\n{"text": "cut', "t.jsonl, line 3, character 10"),
        ("t.jsonl", "text,label\na,1", "should be JSON Lines or a JSON array"),
        ("t.json", "[1, 2]", "line 1 holds '1'"),
        ("t.gz", gzip.compress(json.dumps(ROWS).encode())[:-9], "t.gz is a damaged or cut-off gzip file"),
        ("t.zst", FORMS["rows.json.zst"](ROWS)[:-9], "t.zst is a damaged or cut-off zstd file"),
        ("t.parquet", parquet(ROWS)[:-9], "t.parquet is damaged or cut off"),
        ("t.xlsx", workbook(a=cells(ROWS))[:-30], "t.xlsx is a damaged or cut-off zip file"),
        ("t.xlsx", workbook(a=cells(ROWS), b=cells(ROWS)), "could be meant: a, b; name one as FILE.xlsx#SHEET"),
        ("t.xlsx#c", workbook(a=cells(ROWS)), "no such sheet; the sheets are a"),
        ("t.xls", b"\xd0\xcf\x11\xe0\xa1\xb1", "is an xls workbook"),
        ("t.zip", zipped(a="x", b="y"), "holds a, b; name one of them as FILE.zip#NAME"),
        ("t.csv#a", "text,label\na,x", "only a workbook or a zip archive"),
    ],
    ids=lambda value: value[:40] if isinstance(value, str) else "",
)
def test_a_broken_or_ambiguous_file_is_refused_with_its_place_and_cause(tmp_path, name, content, message):
    with pytest.raises(InputError, match=re.escape(message)):
        read(tmp_path, content, name)
