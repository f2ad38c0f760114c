"""Files that exceed a limit, and files damaged at random."""

import csv
import gzip
import io
import json
import os
import random
import re
import subprocess
import sys
import zipfile

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pyarrow import parquet

import jttm
from jttm.study.io.columns import read_columns
from jttm.study.io.limits import MAX_CHARACTERS, MAX_NESTING
from tests.support.studies import corpus_of
from tests.support.table_forms import FORMS, cells, delimited, saved, workbook, zipped

ROWS = [{"text": f'row {n}, "é"\n{n}', "label": "ab"[n % 2], "genre": "xy"[n // 2 % 2]} for n in range(16)]
MAX_SECONDS = 15
MAX_BYTES = 2**30

# The caps are on processor time and on allocated memory, so that a busy machine does not matter.
CAPPED = f"""
import json, resource, sys, time
import jttm, jttm.study.commands.check

resource.setrlimit(resource.RLIMIT_DATA, ({MAX_BYTES}, {MAX_BYTES}))
for study in sys.argv[1:]:
    started = time.process_time()
    try:
        jttm.check(study if study.endswith(("yaml", "zero")) else {{"data": {{"train": study}}}})
    except jttm.InputError as error:
        print(json.dumps([str(error), time.process_time() - started]))
"""


def repeated_text(text, rows):
    """Return a Parquet file that stores one text once and uses it in every row."""
    file = io.BytesIO()
    indices = pa.repeat(pa.scalar(0, pa.int32()), rows)
    table = pa.table({"text": pa.DictionaryArray.from_arrays(indices, [text]), "label": indices})
    parquet.write_table(table, file, compression="zstd", dictionary_pagesize_limit=2**30, store_schema=False)
    return file.getvalue()


def padded_workbook():
    book = zipfile.ZipFile(io.BytesIO(workbook(data=cells(ROWS))))
    return zipped(**{name: book.read(name) + b" " * (2**28 if "sheet1" in name else 0) for name in book.namelist()})


def oversized_files():
    """Map each file's name to its content and a phrase of the expected error."""
    huge = "x" * (MAX_CHARACTERS + 1)
    ids = "".join(f"a text,{number}\n" for number in range(300_000))
    aliases = "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(12))
    return {
        "line.csv": (f"text,label\n{huge},a\n", "line 2: the line is longer than the limit of 10,000,000"),
        "quote.csv": ('text,label\n"' + "never closed,a\n" * 800_000, "line 2: a field, perhaps from a quote"),
        "row.json": (f'[{{"text": "{huge * 3}"}}]', "line 1: a row is longer than the limit"),
        "cell.parquet": (repeated_text(huge, 1), "row 0: 'text' is longer than the limit"),
        "deep.jsonl": ('{"text": ' + "[" * 1_000_000, "line 1 is nested too deeply"),
        "deeper.jsonl": ('{"a": ' * (MAX_NESTING + 1) + "1" + "}" * (MAX_NESTING + 1), "nested too deeply"),
        "zeros.csv": (bytes(2**26), "is not text, Parquet or xlsx"),
        "wide.csv": ("text,label" + ",c" * 1_000_000 + "\na,b", "more columns than the limit of 20,000"),
        "keys.jsonl": ("".join(f'{{"k{n}": 1}}\n' for n in range(50_000)), "more columns than the limit"),
        "bomb.csv.gz": (gzip.compress(b"text,label\n" * 2**20) * 1000, "unpacks to more than the limit"),
        "bomb.parquet": (repeated_text("x" * 1_000_000, 100_000), "unpacks to more than the limit"),
        "bomb.xlsx": (padded_workbook(), "unpacks to more than the limit"),
        "ids.csv": (f"text,label\n{ids}", "'label' has 300,000 different values, and the limit for labels is 1,000"),
        "groups.yaml": ("data: {train: named.csv}\ngroups: {g: {column: id}}", "the limit for groups is 2,000"),
        "large.yaml": ("# " + "x" * 2**20, "larger than the limit of 512 KiB"),
        "deep.yaml": ("data: " + "[" * 100_000, "nested too deeply"),
        "aliases.yaml": (f"a0: &a0 [x]\n{aliases}", "more than 100,000 values"),
    }


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux caps allocated memory")
@pytest.mark.slow
def test_what_is_past_a_limit_is_refused_within_caps_on_memory_and_time(tmp_path):
    saved(tmp_path / "named.csv", "text,label,id\n" + "".join(f"t,{n % 2},{n}\n" for n in range(300_000)))
    expected = {saved(tmp_path / name, content): message for name, (content, message) in oversized_files().items()}
    with (tmp_path / "sparse.csv").open("wb") as sparse:
        sparse.truncate(2 * MAX_BYTES)
    expected[tmp_path / "sparse.csv"] = "is not text, Parquet or xlsx"
    expected["/dev/zero"] = "larger than the limit"
    env = {**os.environ, "OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}  # each thread's buffers count
    output = subprocess.check_output([sys.executable, "-c", CAPPED, *expected], text=True, timeout=600, env=env)
    for (file, message), line in zip(expected.items(), output.splitlines(), strict=True):
        refusal, seconds = json.loads(line)
        assert message in refusal and len(refusal) < 1000 and seconds < MAX_SECONDS, (file, refusal, seconds)


def read_or_refuse(file):
    """Return the corpus and None, or None and the InputError's message. Any other error fails the test."""
    try:
        corpus = corpus_of({"data": {"train": file}, "groups": {"genre": {"column": "genre"}}})
        study = jttm.init(file)
    except jttm.InputError as error:
        assert str(error)
        return None, str(error)
    assert study.startswith("# Guessed")
    for split in corpus.splits.values():
        assert sum(split.summary["groups"].values()) >= split.summary["rows"] > 0  # a list gives several groups
    return corpus, None


def outcome(file):
    corpus, _ = read_or_refuse(file)
    return "refused" if corpus is None else "read"


def texts_by_row(corpus):
    """Map the index of each row that was kept, in any split, to its text."""
    splits = [split.rows for split in corpus.splits.values()]
    return {index: text for rows in splits for index, text in zip(rows.rows.tolist(), rows.texts[0], strict=True)}


def damaged(content, generator):
    pieces = [b"", b'"', b",", b";", b"\t", b"\n", b"\r", b"\0", b"\xff", b"[", b"]", b"{", b"}", b"\\", b"-1", b"null"]
    for _ in range(generator.randint(1, 3)):
        start = generator.randrange(len(content) + 1)
        end = start + generator.choice([0, 1, 1, 5, len(content)])
        content = content[:start] + generator.choice([*pieces, generator.randbytes(1), content[:start]]) + content[end:]
    return content


@pytest.mark.parametrize("name", FORMS)
def test_a_file_damaged_at_random_is_read_or_refused(tmp_path, name, rounds=40):
    content = saved(tmp_path / name, FORMS[name](ROWS)).read_bytes()
    generator = random.Random(name)
    assert outcome(tmp_path / name) == "read"
    assert "refused" in {outcome(saved(tmp_path / name, damaged(content, generator))) for _ in range(rounds)}


PIECES = ["text", "label", "genre", "a", "b", "1", *',;\t|"\n\r {}[]:\x1a\ufeff', "sep=", "\n\n", '{"text":', "null"]
JUMBLES = st.lists(st.sampled_from(PIECES), max_size=30).map("".join)


def assert_points_into_file(message, file, text):
    """The message is one line that starts with the file, and any line that it cites exists."""
    assert message.startswith(str(file))
    assert len(message.splitlines()) == 1
    line_count = len(re.split(r"\r\n|\r|\n", text))
    assert all(1 <= int(line) <= line_count for line in re.findall(r"\bline (\d+)", message))


@settings(max_examples=400)
@given(JUMBLES, st.sampled_from(["csv", "json"]))
def test_a_jumble_too_short_for_three_splits_is_refused_with_its_place(tmp_path_factory, text, suffix):
    file = saved(tmp_path_factory.getbasetemp() / f"jumble.{suffix}", text)
    corpus, message = read_or_refuse(file)
    assert corpus is None
    assert_points_into_file(message, file, text)


@settings(max_examples=200)
@given(JUMBLES)
def test_a_jumble_in_a_last_row_is_read_as_the_csv_module_reads_it_or_refused(tmp_path_factory, jumble):
    text = delimited(ROWS) + f"last {jumble},a,x\r\n"
    file = saved(tmp_path_factory.getbasetemp() / "tail.csv", text)
    try:
        _, *rows = csv.reader(io.StringIO(text, newline=""), strict=True)
    except csv.Error:
        rows = None
    try:
        texts = read_columns(str(file), {"text": "", "label": "", "genre": ""}, (), []).values["text"]
    except jttm.InputError as error:
        assert rows is None or {len(row) for row in rows} != {3}
        assert_points_into_file(str(error), file, text)
    else:
        assert texts == [row[0] for row in rows if any(cell.strip().strip("\x1a") for cell in row)]


VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(st.characters(), max_size=3),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from("ab"), inner, max_size=2),
    max_leaves=3,
)


@settings(max_examples=150)
@given(st.lists(st.tuples(st.sampled_from(["text", "label", "genre", "other"]), VALUES), max_size=3))
def test_any_json_value_in_any_column_is_read_as_written_or_refused_by_its_column(tmp_path_factory, changes):
    rows = [dict(row) for row in ROWS]
    for row, (column, value) in zip(rows, changes, strict=False):
        row[column] = value
    corpus, message = read_or_refuse(saved(tmp_path_factory.getbasetemp() / "values.json", json.dumps(rows)))

    if corpus is None:
        assert any(f"line 1: {column!r}" in message for column, _ in changes if column != "other")
        return
    assert not any(isinstance(row[column], dict) for row in rows for column in ("text", "genre"))
    texts = texts_by_row(corpus)
    assert len(texts) + corpus.splits["train"].summary["dropped"] == len(rows)
    for index, row in enumerate(rows):
        if row["label"] in ("a", "b") and isinstance(row["text"], str):
            assert texts[index] == row["text"]
