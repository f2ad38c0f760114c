"""A clean table, written again as spreadsheets, surveys and annotation tools write it, gives its rows or a refusal."""

import io
import itertools
import json
import random
import re
from collections import Counter

import openpyxl
import pandas as pd
import pytest

import jttm
from jttm.study.io.chunks import ReadOptions
from jttm.study.io.reading import read_chunks
from tests.study.io.test_layouts import corpus_after_init, rows_of
from tests.support.studies import corpus_of
from tests.support.table_forms import TICKETS, cells, delimited, json_lines, parquet, saved, workbook

WORDS = [word for row in TICKETS for word in row["text"].split()]
CLASSES = [("billing", "delivery", "repair"), ("0", "1"), ("1", "2", "3", "4"), ("not spam", "spam")]


def clean_rows(generator):
    labels = generator.choice(CLASSES)
    rows = [
        {"text": " ".join(generator.choices(WORDS, k=generator.randint(6, 12))), "label": labels[index % len(labels)]}
        for index in range(generator.choice([48, 90, 240]))
    ]
    generator.shuffle(rows)
    return sorted(rows, key=lambda row: row["label"]) if generator.random() < 0.3 else rows


def sheet(table, generator):
    """Write lists of cells as xlsx or as CSV."""
    if generator.random() < 0.2:
        return workbook(a=table)
    return pd.DataFrame(table).to_csv(header=False, index=False, sep=generator.choice(",;\t"))


def objects(rows, generator):
    return generator.choice([json_lines, json.dumps, parquet])(rows)


def with_others(rows, generator, changes):
    """Return the rows, and among them further rows that each have one of the changes."""
    rows = list(rows)
    for other in clean_rows(generator)[: generator.randint(1, 20)]:
        added = generator.choice(rows) | {"text": other["text"]} | generator.choice(changes)
        rows.insert(generator.randint(0, len(rows)), added)
    return rows


def survey(rows, generator):
    header = [
        ["StartDate", "Progress", "Q1", "Q2"],
        ["Start Date", "Progress", "Please tell us what happened in your own words.", "Which team should answer?"],
        [json.dumps({"ImportId": name}) for name in ("startDate", "progress", "QID1_TEXT", "QID2")],
    ]
    body = [[f"2024-03-01 10:{index // 60:02}:{index % 60:02}", 100, *row.values()] for index, row in enumerate(rows)]
    return sheet(header[: generator.randint(2, 3)] + body, generator)


def second_header(rows, generator):
    header, *body = cells(rows)
    second = [["Nachricht", "Thema"], ["string", "category"], ["What went wrong with it?", "Who should answer this?"]]
    return sheet([header, generator.choice(second), *body], generator)


def moved_header(rows, generator):
    _, *body = cells(rows)
    body.insert(
        generator.randint(1, len(body)), generator.choice([["text", "label"], ["message", "topic"], ["a", "b"]])
    )
    return sheet(body, generator)


def totals(rows, generator):
    last = [
        ["Total", len(rows)],
        ["Total:", rows[0]["label"]],
        ["", "Grand Total"],
        ["Yhteensä", 999],
        [len(rows), "n"],
    ]
    return sheet([*cells(rows), generator.choice(last)], generator)


def error_values(rows, generator):
    changes = [{"label": "#N/A"}, {"label": "#REF!"}, {"label": "#NV"}, {"text": "#VALUE!"}]
    return sheet(cells(with_others(rows, generator, changes)), generator)


def merged_labels(rows, generator):
    titles = [["Tickets"], []] * generator.randint(0, 1)
    book = openpyxl.load_workbook(io.BytesIO(workbook(a=[*titles, *cells(rows)])))
    if titles:
        book.active.merge_cells("A1:B2")
    first = len(titles) + 2
    for _, run in itertools.groupby(row["label"] for row in rows):
        last = first + len(list(run)) - 1
        book.active.merge_cells(f"B{first}:B{last}")
        first = last + 1
    file = io.BytesIO()
    book.save(file)
    return file.getvalue()


def unmerged_labels(rows, generator):
    rows.sort(key=lambda row: row["label"])
    repeats = [index % 4 and rows[index - 1]["label"] == row["label"] for index, row in enumerate(rows)]
    return delimited([row | {"label": ""} if is_repeat else row for row, is_repeat in zip(rows, repeats, strict=True)])


def rejected(rows, generator):
    name, kept, others = generator.choice(
        [("answer", "accept", ["reject", "ignore"]), ("AssignmentStatus", "Approved", ["Rejected"])]
    )
    rows = with_others([row | {name: kept} for row in rows], generator, [{name: other} for other in others])
    return generator.choice([json_lines, delimited, parquet])(rows)


def cats(rows, generator):
    labels = sorted({row["label"] for row in rows})
    kind = generator.choice([float, int, bool])
    flags = [{"text": row["text"], "cats": {label: kind(label == row["label"]) for label in labels}} for row in rows]
    return objects(flags, generator)


def splits_as_keys(rows, generator):
    forms = [lambda part: part, lambda part: cells(part)[1:], lambda part: pd.DataFrame(part).to_dict("list")]
    form = generator.choice(forms)
    parts = {"train": rows[:-6], generator.choice(["validation", "dev", "val"]): rows[-6:]}
    return json.dumps({"version": 2} | {name: form(part) for name, part in parts.items()}, indent=1)


def chat(rows, generator):
    column, role, content, roles = generator.choice(
        [
            ("messages", "role", "content", ["system", "user", "assistant"]),
            ("conversations", "from", "value", ["system", "human", "gpt"]),
        ]
    )
    wrap = generator.choice([str, lambda text: [{"type": "text", "text": text}]])
    turns = [zip(roles, ["Name the topic of the message.", *row.values()], strict=True) for row in rows]
    return objects([{column: [{role: who, content: wrap(text)} for who, text in each]} for each in turns], generator)


def unquoted_commas(rows, generator):
    """Put commas into some texts, and pad every line to one width, as a spreadsheet does that opens the file."""
    for row in generator.sample(rows, generator.randint(1, 8)):
        row["text"] += generator.choice([", so call me", ",so call me"])
    names = generator.choice([["text", "label"], ["label", "text"]])
    last = generator.choice(["", "", "notes"])
    if last:  # Without the space, the rest of a text cannot be told from a note.
        for row in rows:
            row["text"] = row["text"].replace(",so", ", so")
    lines = [",".join([*names, last]), *(",".join(map(row.get, names)) for row in rows)]
    return "".join(line + "," * (2 - line.count(",")) + "\n" for line in lines)


READ = [survey, error_values, merged_labels, rejected, cats, splits_as_keys, chat]
READ_OR_REFUSED = [second_header, moved_header, totals, unquoted_commas, unmerged_labels]


@pytest.mark.parametrize("write", READ + READ_OR_REFUSED)
def test_a_clean_table_written_again_gives_its_rows_or_a_refusal_with_the_line(tmp_path, write, seeds=range(10)):
    for seed in seeds:
        generator = random.Random(seed)
        rows = clean_rows(generator)
        file = saved(tmp_path / "rows.txt", write(rows, generator))
        try:
            study = saved(tmp_path / "study.yaml", jttm.init(file))
        except jttm.InputError as error:
            assert write in READ_OR_REFUSED, (seed, error)
            assert re.search(r"(line|row) \d+", str(error)) or error.key in ("data.text", "data.label"), (seed, error)
        else:
            assert rows_of(corpus_of(study)) == [(row["text"], row["label"]) for row in rows], seed


def label_counts(corpus):
    return Counter(label for _, label in rows_of(corpus))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (delimited([*TICKETS, {"text": "Total", "label": 30}]), "line 32 looks like a row of totals"),
        (delimited([{"text": "Satz", "label": "Thema"}, *TICKETS]), "line 2 looks like a header"),
        (delimited([*TICKETS[:9], {"text": "Text", "label": "Label"}, *TICKETS[9:]]), "line 11 looks like a header"),
        (
            "one of the first rows,billing\n" + delimited(TICKETS),
            "line 2: the header is below rows that look like data",
        ),
        (delimited([row | {"status": "Rejected"} for row in TICKETS]), "line 2: 'status' is 'rejected'"),
    ],
    ids=["totals", "second header", "joined files", "sorted", "status"],
)
def test_a_doubtful_row_is_refused_with_its_line_and_verbatim_settles_it(tmp_path, content, message):
    data = {"train": saved(tmp_path / "rows.csv", content)}
    with pytest.raises(jttm.InputError, match=message) as raised:
        corpus_of({"data": data})
    assert raised.value.key == "data.verbatim"
    assert label_counts(corpus_of({"data": data | {"verbatim": True}}))["repair"] == 10


def test_verbatim_reads_cells_as_earlier_releases_did(tmp_path):
    def labels(content):
        return label_counts(corpus_of({"data": {"train": saved(tmp_path / "rows.txt", content), "verbatim": True}}))

    assert labels(delimited([*TICKETS, {"text": "a text", "label": "#N/A"}]))["#N/A"] == 1
    assert labels(json_lines([row | {"answer": "reject"} for row in TICKETS])).total() == 30
    assert labels(merged_labels([row for row in TICKETS for _ in range(2)], random.Random(0))).total() == 30


@pytest.mark.parametrize(
    "rows",
    [
        [{"text": "Help", "label": "BILLING "}, *TICKETS],
        [*TICKETS, {"text": "a class of a single row", "label": "other"}],
        [{"text": "Help", "label": f"rare{number}"} for number in range(5)] + TICKETS,
        [row | {"answer": f"answer {index}" if index else "reject"} for index, row in enumerate(TICKETS)],
        [row | {"loan status": "rejected"} for row in TICKETS],
    ],
    ids=["another spelling", "a rare class", "a long tail", "free answers", "another status"],
)
def test_unusual_rows_that_are_data_are_kept(tmp_path, rows):
    assert label_counts(corpus_of({"data": {"train": saved(tmp_path / "t.csv", delimited(rows))}})).total() == len(rows)


def test_a_rejected_row_loses_its_one_hot_label(tmp_path):
    names = ["billing", "delivery", "repair"]
    rows = [
        {"text": row["text"], "answer": ["accept", "reject"][index % 2]}
        | {name: int(name == row["label"]) for name in names}
        for index, row in enumerate(TICKETS)
    ]
    data = {"train": saved(tmp_path / "rows.jsonl", json_lines(rows)), "label": f"one-hot:{','.join(names)}"}
    assert label_counts(corpus_of({"data": data})) == dict.fromkeys(names, 5)


def test_rejected_rows_and_error_values_are_counted_in_warnings_and_the_answer_may_be_the_label(tmp_path):
    rows = [row | {"answer": ["accept", "reject"][index % 2]} for index, row in enumerate(TICKETS)]
    rows[0]["label"] = "#N/A"
    file = saved(tmp_path / "rows.jsonl", json_lines(rows))
    assert corpus_of({"data": {"train": file}}).warnings[:3] == [
        "rows.jsonl: the error value #N/A in 'label' is read as missing",
        "rows.jsonl: rows that 'answer' marks as rejected lose their label: 15",
        "train: rows without a label were dropped: 16, the first in line 1",
    ]
    assert label_counts(corpus_of({"data": {"train": file, "label": "answer"}})) == {"accept": 15, "reject": 15}


def test_the_keys_of_a_json_file_give_each_split_its_rows_beyond_the_limit_for_a_row(tmp_path, monkeypatch):
    monkeypatch.setattr("jttm.study.io.json_rows.MAX_CHARACTERS", 100)
    pairs = cells(TICKETS)[1:]
    file = saved(tmp_path / "set.json", json.dumps({"test": pairs[:3], "train": pairs[9:], "validation": pairs[3:9]}))
    splits = corpus_after_init(tmp_path, file).splits
    assert {name: split.rows.texts[0] for name, split in splits.items()} == {
        name: [text for text, _ in part]
        for name, part in {"train": pairs[9:], "validation": pairs[3:9], "test": pairs[:3]}.items()
    }


def test_several_true_flags_and_several_user_messages_are_refused(tmp_path):
    rows = [{"text": row["text"], "cats": {"a": 1, "b": index % 2}} for index, row in enumerate(TICKETS)]
    with pytest.raises(jttm.InputError, match="several labels"):
        corpus_of({"data": {"train": rows, "label": "cats"}})
    turns = [{"role": role, "content": "some words"} for role in ("user", "assistant") * 2]
    with pytest.raises(jttm.InputError, match="line 1: the user has 2 messages"):
        corpus_of({"data": {"train": saved(tmp_path / "chat.jsonl", json_lines([{"messages": turns}] * 9))}})


def test_a_chat_without_an_answer_has_a_text_to_predict(tmp_path):
    row = {"messages": [{"role": "user", "content": "my lamp broke"}]}
    options = ReadOptions(["text"], text_column="text", keeps_everything=True)
    [chunk] = read_chunks(str(saved(tmp_path / "chat.jsonl", json_lines([row] * 2))), options)
    assert chunk.records() == [row | {"text": "my lamp broke"}] * 2
