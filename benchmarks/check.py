"""Measure the time and peak memory of `jttm check` on large files: `python -m benchmarks.check ROWS.jsonl.gz`.

ROWS has MultiNLI's texts and labels. They get a generated genre, and are repeated with a number added to each copy.
"""

import argparse
import csv
import gzip
import itertools
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa
from pyarrow import parquet

from benchmarks.settings import DRAWN_SPLITS, as_measured

COLUMNS = ("premise", "hypothesis", "label", "genre")
FORMATS = ("csv", "jsonl.gz", "parquet")
SIZES = (100, 100_000, 1_000_000)  # the first measures start-up


def repeat_rows(source: Path, count: int) -> Iterator[dict[str, str]]:
    with gzip.open(source, "rt", encoding="utf-8") as lines:
        rows = [{name: row[name] for name in COLUMNS[:3]} for row in map(json.loads, lines)]
    rows = [row | {"genre": f"genre {len(row['premise']) % 5}"} for row in rows]
    copies = (row | {"premise": f"{row['premise']} {copy}"} for copy in itertools.count() for row in rows)
    return itertools.islice(copies, count)


def write(rows: Iterator[dict[str, str]], path: Path) -> None:
    if path.suffix == ".parquet":
        with parquet.ParquetWriter(path, pa.schema(dict.fromkeys(COLUMNS, pa.string()))) as writer:
            while batch := list(itertools.islice(rows, 50_000)):
                writer.write_table(pa.Table.from_pylist(batch))
    elif path.suffix == ".gz":
        with gzip.open(path, "wt", compresslevel=1, encoding="utf-8") as file:
            file.writelines(json.dumps(row) + "\n" for row in rows)
    else:
        with path.open("w", encoding="utf-8", newline="") as file:
            table = csv.DictWriter(file, COLUMNS)
            table.writeheader()
            table.writerows(rows)


def measure(data: Path) -> tuple[float, float]:
    """Return the seconds and peak GB of the whole command, which also splits the rows."""
    study = {
        "data": {"train": data.name, "text": COLUMNS[:2], "split": DRAWN_SPLITS | {"keep_together": "premise"}},
        "groups": {"genre": {"column": "genre"}, "negation": {"words": "negation", "in": "hypothesis"}},
    }
    file = data.with_name("study.yaml")
    file.write_text(json.dumps(as_measured(study)))
    started = time.perf_counter()
    command = subprocess.Popen([sys.executable, "-m", "jttm", "check", file], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(command.pid, 0)
    if status:
        raise SystemExit(f"check failed on {data.name}")
    return time.perf_counter() - started, usage.ru_maxrss * 1024 / 1e9


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", type=Path)
    source = parser.parse_args().rows
    with tempfile.TemporaryDirectory() as folder:
        for suffix, size in itertools.product(FORMATS, SIZES):
            data = Path(folder, f"rows.{suffix}")
            write(repeat_rows(source, size), data)
            seconds, gigabytes = measure(data)
            print(f"{suffix:9} {size:9,} rows  {seconds:5.1f} s  {gigabytes:.2f} GB", flush=True)


if __name__ == "__main__":
    main()
