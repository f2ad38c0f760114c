"""`jttm compare` on tables from other trainers."""

import csv
import gzip
import json
import re

import numpy as np
import pandas as pd
import pytest

import jttm
from benchmarks.verdicts import World, generate
from jttm.analysis.significance.comparison import compare
from jttm.study.io.chunks import ROWS_AT_A_TIME
from tests.support.commands import run_jttm
from tests.support.data import write_jsonl
from tests.support.table_forms import FORMS, delimited, saved

RESULTS = generate(World(sizes=(12, 20), accuracies=(0.3, 0.8), seeds=3), [0, 0.4], np.random.default_rng(0))
LINES = [
    {
        "method": result.method,
        "seed": seed,
        "row": row,
        "group": result.rows.groups[0 if row < 12 else 1],
        "correct": int(is_correct),
    }
    for result in RESULTS
    for seed, outcomes in enumerate(result.correct)
    for row, is_correct in enumerate(outcomes)
]
METRICS = "method,seed,worst_group,average\na,0,0.41,0.8\na,1,0.45,0.82\nb,1,0.61,0.79\nb,0,0.52,0.785\n"


def compare_text(tmp_path, text, name="table.csv", **options):
    return jttm.compare(saved(tmp_path / name, text), **options)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("t.csv", delimited(LINES)),
        ("t.csv", ("sep=;\nResults\n\n" + delimited(LINES, ";", quoting=csv.QUOTE_ALL) + ";;;;\n").encode("utf-8-sig")),
        ("t.tsv", delimited([{key.title(): f" {value} " for key, value in line.items()} for line in LINES], "\t")),
        ("t.csv.gz", gzip.compress(delimited(LINES).encode(), mtime=0)),
        ("t.csv", pd.DataFrame(LINES).astype({"correct": bool, "seed": float}).to_csv()),
        (
            "t.csv",
            delimited(sorted(LINES, key=lambda line: (line["method"], line["group"], -line["seed"], -line["row"]))),
        ),
        ("t.jsonl", "".join(json.dumps(line) + "\n" for line in LINES)),
        (
            "t.jsonl",
            "".join(json.dumps(line | {"row": str(line["row"])} if line["seed"] else line) + "\n" for line in LINES),
        ),
        *((name, FORMS[name](LINES)) for name in ("table.parquet", "book.xlsx", "unicode.txt", "rows.json.zst")),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 12 else "",
)
def test_every_form_of_a_table_gives_the_result_of_its_arrays(tmp_path, name, content):
    assert compare_text(tmp_path, content, name) == compare(RESULTS) | {"warnings": []}


def test_tables_in_memory_work_too():
    assert jttm.compare([{}, *LINES]) == jttm.compare(pd.DataFrame(LINES)) == compare(RESULTS) | {"warnings": []}


def test_a_column_that_only_late_lines_have_is_empty_in_the_others():
    lines = [{"method": "ab"[seed % 2], "seed": seed, "average": 0.5} for seed in range(ROWS_AT_A_TIME + 1)]
    with pytest.raises(jttm.InputError, match="worst_group of a, seed 0 is ''"):
        jttm.compare([*lines[:-1], lines[-1] | {"worst_group": 0.5}])


def test_metric_tables_are_paired_by_seed_in_fractions_or_percentages(tmp_path):
    fractions = compare_text(tmp_path, METRICS)
    assert fractions["comparisons"][0]["difference"] == pytest.approx(0.135)
    assert fractions["comparisons"][0]["paired_t_p"] == pytest.approx(0.11657, abs=1e-4)
    assert "these very test rows" in fractions["warnings"][0]
    german = "method;seed;Worst group;average;notes\na;0;41;80;x\na;1;45;82;y\nb;1;61;79;z\nb;0;52;78,5;\n"
    percentages = compare_text(tmp_path, german)
    assert percentages["comparisons"] == fractions["comparisons"]
    assert "these columns were read as percentages: average, worst_group" in percentages["warnings"]


def test_a_row_may_be_in_several_groups_and_counts_once_in_the_average():
    extra_lines = [line | {"group": "average"} for line in LINES if line["row"] in (0, 12)]
    scores = jttm.compare(LINES + extra_lines)["scores"]["method 0"]
    assert scores["average"] == compare(RESULTS)["scores"]["method 0"]["average"]
    assert scores["average (group)"]["mean"] == pytest.approx(RESULTS[0].correct[:, [0, 12]].mean())


def test_sources_are_paired_on_the_same_rows_only(tmp_path):
    first = write_jsonl(tmp_path / "first.jsonl", [line for line in LINES if line["method"] == "method 0"])
    second = [line for line in LINES if line["method"] == "method 1"]
    assert jttm.compare(first, second[::-1])["comparisons"] == compare(RESULTS)["comparisons"]
    with pytest.raises(jttm.InputError, match="different rows or groups"):
        jttm.compare(first, [line for line in second if line["row"]])
    assert list(jttm.compare(first, LINES)["scores"]) == [
        "first.jsonl:method 0",
        "table 2:method 0",
        "table 2:method 1",
    ]


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("", {}, "holds no rows"),
        ("method,seed,worst_group\n", {}, "holds no rows"),
        ("method,seed,row,correct\na,0,0,1", {}, "no column 'group'; its columns are method, seed, row, correct"),
        (delimited(LINES[:-1]), {}, "method 1, seed 2 has 0 lines for row 31 of group group 1"),
        (delimited(LINES + LINES[:1]), {}, "method 0, seed 0 has 2 lines for row 0"),
        (
            delimited([*LINES, *(line | {"group": "all", "correct": 1 - line["correct"]} for line in LINES)]),
            {},
            "method 0, seed 0 marks row 0 as both correct and incorrect",
        ),
        (delimited([LINES[0] | {"correct": 0.7}, *LINES[1:]]), {}, "correct holds '0.7'"),
        (METRICS + "a,0,0.5,0.5", {}, "has a, seed 0 twice"),
        (METRICS + "a,2,nan,0.5", {}, "worst_group of a, seed 2 is 'nan'"),
        (METRICS + "a,,0.5,0.5", {}, "line 6: seed is empty"),
        (METRICS + "a,2,0.5", {}, "line 6: the header has 4 fields, this row 3"),
        (METRICS + "Total,2,1.99,3.195", {}, "line 6 looks like a row of totals"),
        (METRICS + "A,2,0.5,0.5", {}, "spelt differently: a, A"),
        (METRICS + "a,mean,0.43,0.81", {}, "the seed 'mean' is not a whole number"),
        (METRICS.replace("\nb,0", "\na,2").replace("\nb,1", "\na,3"), {}, "nothing to compare a with"),
        (METRICS, {"pairs": [("a", "bb")]}, "did you mean 'b'?"),
        (METRICS, {"pairs": ["ab"]}, "not a pair"),
        (METRICS, {"metrics": ["worst-group"]}, "did you mean 'worst_group'?"),
    ],
    ids=lambda value: value[-30:] if isinstance(value, str) else "",
)
def test_a_bad_table_is_refused_with_its_cause(tmp_path, text, options, message):
    with pytest.raises(jttm.InputError, match=re.escape(message)):
        compare_text(tmp_path, text, **options)


def test_the_command_prints_verdicts_and_the_papers_table(tmp_path):
    file = write_jsonl(tmp_path / "t.jsonl", LINES)
    text = run_jttm("compare", file).stdout
    assert text.startswith("Worst group: method 1") and "±" in text and "group 1" in text
    printed = run_jttm("compare", file, "--json", "--pair", "method 0", "method 1", "--metric", "group 0", "--seed", 3)
    assert json.loads(printed.stdout) == jttm.compare(
        file, pairs=[("method 0", "method 1")], metrics=["group 0"], seed=3
    )
