"""`jttm export`, and `jttm predict` with the exported model."""

import csv
import datetime
import errno
import json
import shutil
import tracemalloc
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, logit

import jttm
from jttm.analysis.report.model_card import ModelFacts
from jttm.study.cli import main
from jttm.study.config.loading import table_spec
from jttm.study.io import chunks
from jttm.study.results import export
from jttm.trainables.data.split import GroupKey, Groups, Split
from jttm.trainables.data.tokens import Tokens
from jttm.trainables.metrics.scores import score
from jttm.trainables.models.loading import load_classifier, load_tokenizer
from jttm.trainables.models.saving import save_classifier
from jttm.trainables.runtime import Runtime
from jttm.trainables.training.prediction import predict
from tests.support.data import generated_rows, toy_study, write_jsonl
from tests.support.exports import by_plain_transformers, read_jsonl
from tests.support.models import save_tiny_model
from tests.support.studies import prepare_folder, work_through
from tests.support.table_forms import FORMS, delimited, saved, workbook

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def model(tiny_bert, tmp_path_factory):
    root = tmp_path_factory.mktemp("export")
    store, _ = prepare_folder(toy_study(root / "data", tiny_bert, methods=["erm"]), root / "out")
    work_through(store)
    jttm.export(store.folder, root / "model")
    return root / "model"


def export_without_a_study(target, encoder, rows, labels, name="mine"):
    """Export an untrained classifier with its scores on `rows`. Return its description and its probabilities."""
    spec = table_spec({"name": name, "data": {"text": ["claim", "evidence"]}, "model": {"name": str(encoder)}})
    model = load_classifier(spec.model, labels, seed=0)
    tokenizer = load_tokenizer(spec.model)
    texts = [[row[column] for row in rows] for column in spec.data.text]
    predictions = predict(model, Tokens.from_texts(tokenizer, texts, 32), Runtime.choose("cpu", "fp32"))
    classes = np.array([labels.index(row["label"]) for row in rows])
    groups = Groups([GroupKey(label, ()) for label in labels], labels, np.eye(2, dtype=bool)[classes], min_size=1)
    scores = {"validation": score(Split(np.arange(len(rows)), classes, groups), predictions.labels)}
    facts = ModelFacts(
        spec=spec,
        method=name,
        method_description=name,
        is_cross_fitted=False,
        trial=0,
        params={"kind": name},
        seed=0,
        epoch=0,
        refit_share=None,
        has_pooling_layer=False,
        calibration=None,
        against_erm=None,
        version="1.0",
        fingerprints={"validation": "abc"},
    )
    save_model = partial(save_classifier, model)
    return export.write_export(target, save_model, tokenizer.save_pretrained, labels, scores, facts), predictions


def test_a_model_is_exported_without_a_study_folder(tiny_bert, model, tmp_path):
    rows = generated_rows(20, 0)
    description, predictions = export_without_a_study(tmp_path / "model", tiny_bert, rows, ["bad", "good"])
    assert [path.name for path in tmp_path.iterdir()] == ["model"]
    assert {path.name for path in (tmp_path / "model").iterdir()} == {path.name for path in model.iterdir()}
    assert description.keys() == json.loads((model / "jttm.json").read_text()).keys()
    labelled = jttm.predict(tmp_path / "model", rows, probabilities=True, as_dataframe=True, progress=False)
    np.testing.assert_allclose(labelled["probability_good"], predictions.probabilities[:, 1], atol=1e-5)
    assert jttm.evaluate(tmp_path / "model", rows)["groups"] == description["validation"]["groups"]
    assert "It has not been evaluated on a test split." in (tmp_path / "model" / "README.md").read_text()


def test_users_text_stays_text_in_the_model_card(tiny_bert, tmp_path):
    text = "{{ 6 * 7 }} <b>[a](b)|\n# c"
    labels = [text, "good"]
    export_without_a_study(tmp_path / "model", tiny_bert, generated_rows(4, 0, labels), labels, name=text)
    card = (tmp_path / "model" / "README.md").read_text()
    # It is the title, the method (twice), its description and parameter, a label and a group.
    assert card.count(r"{{ 6 \* 7 }} \<b\>\[a\](b)\|\\n\# c") == card.count("{{") == 7
    assert str(tiny_bert.parent) not in card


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
    for folder, rows, answers in zip(folders, rows_by_model, answers_by_model, strict=True):
        assert [row["prediction"] for row in rows] == [answer["label"] for answer in answers]
        calibration = json.loads((folder / "jttm.json").read_text())["calibration"]
        for row, answer in zip(rows, answers, strict=True):
            margin = 2 * calibration["offsets"][answer["label"]] - sum(calibration["offsets"].values())
            expected = expit(logit(answer["score"]) / calibration["temperature"] + margin)
            assert row["prediction_probability"] == pytest.approx(expected, abs=1e-4)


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


def test_memory_does_not_grow_with_the_file(model, tmp_path, monkeypatch):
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
        ({"claim": "a", "evidence": {"b": 1}}, "out.jsonl", "line 2: 'evidence' holds .* which is not text"),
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


def with_description(model, folder, **changes):
    """Copy the model with other keys in its jttm.json. None removes a key."""
    path = shutil.copytree(model, folder) / "jttm.json"
    description = json.loads(path.read_text()) | changes
    path.write_text(json.dumps({key: value for key, value in description.items() if value is not None}))
    return folder


@pytest.fixture(scope="module")
def text_model(model, tmp_path_factory):
    """A model that reads one column, `text`, and whose jttm.json has no `clean`."""
    return with_description(model, tmp_path_factory.mktemp("text") / "model", text=["text"], clean=None)


def predicted_rows(model, tmp_path, content, *flags):
    """Run the command, and return its rows without the columns that it adds."""
    out = tmp_path / "out.jsonl"
    assert main(["predict", str(model), str(saved(tmp_path / "new", content)), "--out", str(out), *flags]) == 0
    return [dict(list(row.items())[:-2]) for row in read_jsonl(out)]


@pytest.mark.parametrize("at_a_time", [1, 100])
@pytest.mark.parametrize(
    ("content", "texts", "first_empty"),
    [
        ('text\ngood\n""\nbad\n""\n', ["good", "", "bad", ""], "line 3"),
        ("text\r\ngood\r\n\r\nbad\r\n\r\n", ["good", "", "bad"], "line 3"),
        ("text\r\r\ngood\r\r\nbad\r\r\n", ["good", "bad"], None),
        ("id,text\n1,good\n\n2,\n3,bad\n,\n", ["good", "", "bad"], "line 4"),
        (workbook(a=[["text"], ["good"], [], ["bad"]]), ["good", "", "bad"], "row 3"),
        ('{"text": "good"}\n{"text": null}\n{"id": 3}\n', ["good", None, None], "line 2"),
    ],
    ids=["quoted", "blank line", "doubled line ends", "with an id", "xlsx", "json"],
)
def test_rows_with_empty_texts_come_out_in_their_places(
    text_model, tmp_path, capsys, monkeypatch, at_a_time, content, texts, first_empty
):
    monkeypatch.setattr(chunks, "ROWS_AT_A_TIME", at_a_time)
    assert [row.get("text") for row in predicted_rows(text_model, tmp_path, content)] == texts
    shown = capsys.readouterr().err
    assert f"the first in {first_empty};" in shown if first_empty else "Warning" not in shown


@pytest.mark.parametrize(
    "content",
    [
        "id,text,,\n1,good,shelf 1,\n2,bad,shelf 2,\n",
        workbook(a=[["id", "text"], ["1", "good", "shelf 1"], ["2", "bad", "shelf 2"]]),
    ],
    ids=["csv", "xlsx"],
)
def test_a_filled_column_without_a_name_comes_out(text_model, tmp_path, capsys, content):
    assert predicted_rows(text_model, tmp_path, content) == [
        {"id": "1", "text": "good", "": "shelf 1"},
        {"id": "2", "text": "bad", "": "shelf 2"},
    ]
    assert "Warning" not in capsys.readouterr().err


def test_predict_names_the_columns_of_a_file_that_lacks_its_text_column(text_model, tmp_path, capsys):
    rows = [{"id": number, "kind": "text" if number == 3 else "voice", "body": "a good film"} for number in range(9)]
    assert main(["predict", str(text_model), str(saved(tmp_path / "new.csv", delimited(rows)))]) == 2
    assert "no column 'text' (the model reads it); its columns are 'id', 'kind', 'body'" in capsys.readouterr().err


def test_predict_takes_column_names_and_an_encoding(text_model, tmp_path):
    lines = ['"good", he said', "très bad, très long"]
    flags = ["--columns", "text", "--encoding", "mac-roman"]
    content = "\n".join(lines).encode("mac-roman")
    assert predicted_rows(text_model, tmp_path, content, *flags) == [{"text": line} for line in lines]
    with pytest.raises(jttm.InputError, match="should be a text encoding"):
        jttm.predict(text_model, tmp_path / "new", encoding="klingon")


def test_predict_warns_of_text_that_the_model_cannot_read(text_model, tmp_path, capsys):
    predicted_rows(text_model, tmp_path, "text\ngood 🍕 🍔 🚚\n")
    assert "the share of unknown tokens is 75%" in capsys.readouterr().err


def test_predict_replaces_its_earlier_output_and_another_file_only_when_told(text_model, tmp_path):
    out = saved(tmp_path / "out.csv", "text,label\nmine,a\n")
    with pytest.raises(jttm.InputError, match="add --overwrite"):
        jttm.predict(text_model, [{"text": "good"}], out)
    assert out.read_text() == "text,label\nmine,a\n"
    jttm.predict(text_model, [{"text": "good"}], out, overwrite=True)
    jttm.predict(text_model, [{"text": "bad"}], out)
    assert out.read_text().splitlines()[1].startswith("bad,")


@pytest.mark.parametrize(
    "changes",
    [
        {"text": None},
        {"max_length": "long"},
        {"clean": "all"},
        {"calibration": {"temperature": 0, "offsets": {"bad": 0, "good": 0}}},
        {"calibration": {"temperature": 1, "offsets": {"bad": 0, "good": float("nan")}}},
        {"calibration": {"temperature": 1, "offsets": {"bad": 0}}},
    ],
)
def test_a_wrong_key_in_the_description_is_named(model, tmp_path, changes):
    with pytest.raises(jttm.InputError, match=rf"jttm\.json: {next(iter(changes))}: .* export the model again"):
        jttm.predict(with_description(model, tmp_path / "model", **changes), generated_rows(1, 0))


def test_export_fills_an_empty_folder_without_replacing_it_as_a_mount_point_needs(model, tmp_path):
    (tmp_path / "lost+found").mkdir()
    inode = tmp_path.stat().st_ino
    jttm.export(model.with_name("out"), tmp_path)
    assert tmp_path.stat().st_ino == inode
    assert {path.name for path in tmp_path.iterdir()} == {"lost+found", *(path.name for path in model.iterdir())}
    assert jttm.predict(tmp_path, generated_rows(2, 0), progress=False) == 2


def test_a_failed_export_leaves_an_existing_folder_empty(model, tmp_path, monkeypatch):
    rename = Path.rename

    def fail_on_description(path, target):
        if path.name == export.DESCRIPTION:
            raise OSError(errno.EIO, "input/output error")
        return rename(path, target)

    monkeypatch.setattr(Path, "rename", fail_on_description)
    with pytest.raises(OSError, match="input/output"):
        jttm.export(model.with_name("out"), tmp_path)
    assert list(tmp_path.iterdir()) == []
