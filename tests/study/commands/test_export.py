"""`jttm export`, and `jttm predict` with the exported model."""

import csv
import datetime
import tracemalloc

import pandas as pd
import pytest

import jttm
from jttm.study.io import chunks, text_file
from tests.support.data import generated_rows, toy_study, write_jsonl
from tests.support.exports import by_plain_transformers, read_jsonl
from tests.support.models import save_tiny_model
from tests.support.studies import prepare_folder, work_through
from tests.support.table_forms import FORMS, saved


@pytest.fixture(scope="module")
def model(tiny_bert, tmp_path_factory):
    root = tmp_path_factory.mktemp("export")
    store, _ = prepare_folder(toy_study(root / "data", tiny_bert, methods=["erm"]), root / "out")
    work_through(store)
    jttm.export(store.folder, root / "model")
    return root / "model"


def test_other_encoders_and_the_authors_head_export_too(toy, tmp_path):
    kinds = [("bert", "relu"), ("distilbert", "stock"), ("roberta", "stock"), ("roberta", "relu")]
    folders = []
    rows_by_model = []
    for family, head in kinds:
        model = {"name": save_tiny_model(tmp_path / family, family), "head": head, "max_length": 10}
        overrides = {"model": model, "methods": "erm", "confirm.seeds": 1}
        store, _ = prepare_folder(toy, tmp_path / f"out {len(folders)}", overrides)
        work_through(store)
        folders.append(tmp_path / f"{family}-{head}")
        jttm.export(store.folder, folders[-1])
        jttm.predict(folders[-1], toy["data"]["test"], tmp_path / "labelled.jsonl", progress=False)
        rows_by_model.append(read_jsonl(tmp_path / "labelled.jsonl"))
        stored = jttm.predictions(store.folder)["predicted"].to_pylist()
        assert [row["prediction"] for row in rows_by_model[-1]] == stored
        assert ("trust_remote_code=True" in (folders[-1] / "README.md").read_text()) == (head == "relu")
    answers_by_model = by_plain_transformers(toy["data"]["test"], folders, tmp_path)
    for rows, answers in zip(rows_by_model, answers_by_model, strict=True):
        assert [row["prediction"] for row in rows] == [answer["label"] for answer in answers]
        assert [row["prediction_probability"] for row in rows] == pytest.approx([a["score"] for a in answers], abs=1e-4)


def test_predictions_keep_order_and_columns_and_texts_stay_text(model, tmp_path, monkeypatch):
    monkeypatch.setattr(chunks, "ROWS_AT_A_TIME", 2)
    claims = ["=1+1", '50%_& "quoted",\nline', "<script>", "-2+3", "é " * 500]
    rows = [{"id": -index, "claim": claim, "evidence": ["a", "b"]} for index, claim in enumerate(claims)]
    rows[-1]["@late"] = {"x": 1}
    file = write_jsonl(tmp_path / "new.jsonl", rows)
    for name in ("out.jsonl", "out.csv"):
        assert jttm.predict(model, file, tmp_path / name, progress=False) == 5
    labelled = read_jsonl(tmp_path / "out.jsonl")
    assert [{key: row[key] for key in row if not key.startswith("prediction")} for row in labelled] == rows
    with (tmp_path / "out.csv").open(encoding="utf-8-sig", newline="") as text:
        sheet = list(csv.DictReader(text))
    assert [row["claim"] for row in sheet] == ["'=1+1", claims[1], "<script>", "'-2+3", claims[4]]
    assert (sheet[4]["id"], sheet[4]["'@late"]) == ("-4", '{"x": 1}')


def test_predict_reads_any_table_and_keeps_its_other_columns(model, tmp_path):
    rows = [row | {"id": "007"} for row in generated_rows(5, 0)]
    out = tmp_path / "out.jsonl"
    jttm.predict(model, rows, out, progress=False)
    expected = read_jsonl(out)
    assert [{key: row[key] for key in rows[0]} for row in expected] == rows
    for name in ("excel.csv", "unicode.txt", "book.xlsx", "rows.parquet.xz", "indented.json"):
        jttm.predict(model, saved(tmp_path / name, FORMS[name](rows)), out, progress=False)
        assert read_jsonl(out) == expected, name
    frame = pd.DataFrame(
        [["a", "b", datetime.date(2024, 2, 1), float("nan")]], columns=["Claim ", "EVIDENCE", "x", "x"]
    )
    jttm.predict(model, frame, out, progress=False)
    assert list(read_jsonl(out)[0].items())[:4] == [
        ("Claim ", "a"),
        ("EVIDENCE", "b"),
        ("x", "2024-02-01"),
        ("x (4)", None),
    ]
    with pytest.raises(jttm.InputError, match="is the input file"):
        jttm.predict(model, tmp_path / "*.jsonl", out)


def test_once_its_encoding_is_known_memory_does_not_grow_with_the_file(model, tmp_path, monkeypatch):
    monkeypatch.setattr(text_file, "_detect_encoding", lambda path, source: "utf-8")  # it reads the whole file
    monkeypatch.setattr(chunks, "ROWS_AT_A_TIME", 50)

    def peak(count):
        rows = [row | {"ballast": "x" * 20_000} for row in generated_rows(count, 0)]
        file = write_jsonl(tmp_path / "rows.jsonl", rows)
        tracemalloc.start()
        try:
            jttm.predict(model, file, tmp_path / "out.jsonl", progress=False)
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak(200) > peak(2000) - 4_000_000  # the added rows hold 36 MB


@pytest.mark.parametrize(
    ("last_row", "out", "message"),
    [
        ({"claim": "a"}, "out.jsonl", "line 2: 'evidence' is missing"),
        ({"claim": "a", "evidence": "b", "prediction": "mine"}, "out.jsonl", "would overwrite"),
        ({"claim": "a", "evidence": "b"}, "out.xlsx", "a .jsonl or a .csv"),
        ({"claim": "a", "evidence": "b"}, "new.jsonl", "is the input file"),
    ],
)
def test_bad_input_stops_predict_before_any_output(model, tmp_path, last_row, out, message):
    file = write_jsonl(tmp_path / "new.jsonl", [{"claim": "a", "evidence": "b"}, last_row])
    with pytest.raises(jttm.InputError, match=message):
        jttm.predict(model, file, tmp_path / out)
    assert list(tmp_path.iterdir()) == [file]
