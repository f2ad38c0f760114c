"""One table, written in every form that jttm reads."""

import bz2
import csv
import gzip
import io
import json
import lzma
import random
import zipfile

import openpyxl
import pandas as pd
import pyarrow as pa

from tests.support.data import WORDS

ITEMS = ("kettle", "lamp", "toaster", "blender", "heater", "radio", "clock", "printer", "camera", "fan")
COMPLAINTS = {
    "billing": "I paid twice for the {}",
    "delivery": "the {} came a week late",
    "repair": "my {} broke on the first day",
}
TICKETS = [{"text": text.format(item), "label": label} for item in ITEMS for label, text in COMPLAINTS.items()]


def table(count=120, /, **columns):
    """Return rows. Each column is a list to cycle through, a function of the row's index, or `str` for sentences."""
    generator = random.Random(0)

    def cell(kind, index):
        if kind is str:
            return " ".join(generator.choices(WORDS[1:], k=7))
        return kind(index) if callable(kind) else kind[index % len(kind)]

    return [{name: cell(kind, index) for name, kind in columns.items()} for index in range(count)]


def delimited(rows, delimiter=",", **options):
    text = io.StringIO()
    writer = csv.DictWriter(text, rows[0], delimiter=delimiter, **options)
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue()


def json_lines(rows, **options):
    return "".join(json.dumps(row, **options) + "\n" for row in rows)


def workbook(**sheets):
    """Return the bytes of an xlsx file with these sheets, each a list of rows."""
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for number, row in enumerate(rows, start=1):
            for column, value in enumerate(row, start=1):
                if isinstance(value, str):  # as Excel stores a text, even one that looks like a formula
                    sheet.cell(number, column, value.replace("\r", "_x000D_")).data_type = "s"
                else:
                    sheet.cell(number, column, value)
    file = io.BytesIO()
    book.save(file)
    return file.getvalue()


def cells(rows):
    """Turn dicts into a header and lists of values."""
    return [list(rows[0]), *(list(row.values()) for row in rows)]


def zipped(**members):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return file.getvalue()


def parquet(rows):
    return pd.DataFrame(rows).to_parquet()


# A file name, and the function that turns rows into that file's content.
FORMS = {
    "comma.csv": delimited,
    "unix.csv": lambda rows: delimited(rows, lineterminator="\n", quoting=csv.QUOTE_NONNUMERIC),
    "mac.csv": lambda rows: delimited(rows, lineterminator="\r", quoting=csv.QUOTE_ALL),
    "excel.csv": lambda rows: ("sep=;\r\n" + delimited(rows, ";") + ";;\r\n\r\n").encode("utf-8-sig"),
    "titled.csv": lambda rows: "Claims; a sample;\r\n;;\r\n" + delimited(rows, ";"),
    "indexed.csv": lambda rows: pd.DataFrame(rows).to_csv(lineterminator="\r\n"),
    "capitals.csv": lambda rows: delimited([{f" {key.upper()} ": row[key] for key in row} for row in rows]),
    "pipes.psv": lambda rows: delimited(rows, "|"),
    "tabs.tsv": lambda rows: delimited(rows, "\t", quoting=csv.QUOTE_ALL),
    "unicode.txt": lambda rows: delimited(rows, "\t", quoting=csv.QUOTE_NONNUMERIC).encode("utf-16"),
    "unmarked.csv": lambda rows: delimited(rows).encode("utf-16-be"),
    "lines.jsonl": json_lines,
    "lines.txt": lambda rows: json_lines(rows, ensure_ascii=False).encode("utf-16"),
    "array.json": json.dumps,
    "indented.json": lambda rows: json.dumps(rows, indent=2, ensure_ascii=False),
    "wrapped.json": lambda rows: json.dumps({"version": 1, "data": rows}),
    "columns.json": lambda rows: pd.DataFrame(rows).to_json(),
    "table.parquet": parquet,
    "book.xlsx": lambda rows: workbook(notes=[["About"], ["these rows"]], data=[["A title"], [], *cells(rows)]),
    "rows.csv.gz": lambda rows: gzip.compress(delimited(rows).encode(), mtime=0),
    "rows.jsonl.bz2": lambda rows: bz2.compress(json_lines(rows).encode()),
    "rows.parquet.xz": lambda rows: lzma.compress(parquet(rows), preset=0),
    "rows.json.zst": lambda rows: pa.compress(json.dumps(rows).encode(), "zstd", asbytes=True),
    "rows.zip": lambda rows: zipped(**{"rows.csv": delimited(rows), "__MACOSX/._rows.csv": "x"}),
}


def saved(path, content):
    """Write bytes, or text as UTF-8, and return the path."""
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path
