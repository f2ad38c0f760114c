"""One command parses each source once, and gets the rows that a fresh reading gives."""

from collections import Counter
from pathlib import Path

import pytest

import jttm
from jttm.study.data import tables
from jttm.study.data.tables import Tables
from jttm.study.io.chunks import ReadOptions, TableFormat
from jttm.study.io.reading import read_chunks
from tests.support.data import generated_rows
from tests.support.studies import prepare_folder, spec_of
from tests.support.table_forms import FORMS, TICKETS, cells, delimited, saved, workbook

DATA = spec_of({}).data
ROWS = [row | {"genre": "xy"[index % 3 == 0]} for index, row in enumerate(generated_rows(300, 0))]


@pytest.fixture
def parses(monkeypatch):
    """The number of times that each source is parsed, by its name."""
    counts = Counter()
    parse_source = tables.parse_source

    def counting(source, options):
        counts[Path(str(source)).name] += 1
        return parse_source(source, options)

    monkeypatch.setattr(tables, "parse_source", counting)
    monkeypatch.setattr("jttm.study.io.reading.parse_source", counting)
    return counts


@pytest.mark.parametrize("name", ["comma.csv", "titled.csv", "lines.jsonl", "table.parquet", "rows.csv.gz"])
def test_guessing_the_corpus_and_discovery_share_one_reading(tmp_path, tiny_bert, parses, name):
    file = saved(tmp_path / name, FORMS[name](ROWS))
    _, manifest = prepare_folder(file, tmp_path / "out", {"model.name": tiny_bert, "model.max_length": 32})
    assert manifest.spec.discovery.found_groups
    assert parses == {name: 1}


def test_a_study_reads_each_of_its_sources_once(tmp_path, tiny_bert, parses):
    parts = [row | {"part": ["train", "dev"][index % 5 == 0]} for index, row in enumerate(ROWS)]
    data = {"train": parts, "test": saved(tmp_path / "test.csv", delimited(ROWS)), "split": {"column": "part"}}
    jttm.check({"data": data, "groups": "auto", "model": {"name": tiny_bert, "max_length": 32}})
    assert parses == {"the list in data.train": 1, "test.csv": 1}


def outcome(read, options):
    """Return the rows and the warnings, or the message of the InputError."""
    options = ReadOptions(**{"expected": ["text", "label"]} | options)
    try:
        return [row for chunk in read(options) for row in chunk.records()], options.warnings
    except jttm.InputError as error:
        return str(error)


MORE_NAMES = {"expected": ["text", "label", "topic"]}


@pytest.mark.parametrize(
    ("content", "first", "second"),
    [
        ("text,label\ncrème brûlée à emporter,a\n".encode("cp1252"), {}, {}),
        ("text,label\ncafé,a\n", {}, {"encoding": "cp1252"}),
        ("one,1\ntwo,2\n", {}, {"column_names": ["text", "label"]}),
        ("text,label\none, two,a\n", {"text_column": "text", "extra_fields": "join"}, {}),
        ("label,text,\na,one, two\n", {}, {"text_column": "text", "extra_fields": "join"}),
        ("Exported by,Support\nbody,label\none,a\n", {}, {"expected": ["body", "label"]}),
        ("Exported by,Support\nbody,label\none,a\n", {"expected": ["label"]}, {"expected": ["body", "label"]}),
        ("word@topic\n" + "some words@a\nmore words@b\n" * 4, MORE_NAMES, {}),
        (workbook(a=cells([row | {"topic": 1} for row in TICKETS]), b=cells(TICKETS)), MORE_NAMES, {}),
    ],
    ids=["warning", "encoding", "names", "long row", "join", "other names", "title", "first line", "sheets"],
)
def test_an_earlier_reading_with_other_options_changes_nothing(tmp_path, content, first, second):
    file = str(saved(tmp_path / "table.txt", content))
    kept = Tables()
    assert not isinstance(outcome(lambda options: kept.chunks(DATA, file, options), first), str)
    fresh = outcome(lambda options: read_chunks(file, options), second)
    assert outcome(lambda options: kept.chunks(DATA, file, options), second) == fresh


def test_a_reading_that_stopped_early_is_not_kept(tmp_path, monkeypatch):
    monkeypatch.setattr("jttm.study.io.chunks.ROWS_AT_A_TIME", 4)
    file = str(saved(tmp_path / "table.csv", delimited(TICKETS)))
    kept = Tables()
    next(kept.chunks(DATA, file, ReadOptions(["text", "label"])))
    assert len(kept.columns(DATA, file, {"text": "", "label": ""}, (), [])) == len(TICKETS)


@pytest.mark.parametrize("name", ["comma.csv", "lines.jsonl"])
def test_streaming_yields_rows_before_it_reaches_the_end_of_the_file(tmp_path, monkeypatch, name):
    monkeypatch.setattr("jttm.study.io.chunks.ROWS_AT_A_TIME", 4)
    content = FORMS[name](TICKETS * 1000).replace("\n", "\n\n", 3).encode() + b"\xff"
    chunks = read_chunks(str(saved(tmp_path / name, content)), ReadOptions(["text", "label"], encoding="utf-8"))
    assert next(chunks).records()[0] == TICKETS[0]
    with pytest.raises(jttm.InputError, match="the bytes are not UTF-8"):
        list(chunks)


def test_a_chunk_has_its_files_format(tmp_path):
    file = saved(tmp_path / "table.txt", 'A title\n\ntext\tlabel\n5" nail\ta\n'.encode("utf-16"))
    [chunk] = read_chunks(str(file), ReadOptions(["text", "label"], encoding="utf-16", decimal=","))
    assert chunk.format == TableFormat("utf-16", delimiter="\t", header_row=2, quoting=False, decimal=",")
