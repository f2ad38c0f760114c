"""`jttm audit`: the ranked errors, the blind sample and its review."""

import csv
import shutil
from math import comb
from pathlib import Path

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

import jttm
from jttm.analysis.audit import word_model
from jttm.analysis.audit.errors import Audit, AuditSettings, shortcut_odds
from jttm.study.cli import main
from jttm.study.commands.review_sheet import write_sheet
from jttm.trainables.data.split import GroupKey, Groups, Split
from jttm.trainables.data.stage1_rows import Stage1Rows
from jttm.trainables.keys import stage1_key
from jttm.trainables.store.store import Store
from tests.support.data import generated_rows, toy_study, write_jsonl
from tests.support.studies import prepare_folder

ROWS = 600
ODD_TEXT = '=HYPERLINK("x") <script>alert(1)</script> \x1b[31m'


@pytest.fixture(scope="module")
def audited(tmp_path_factory, tiny_bert):
    return study_with_errors(tmp_path_factory.mktemp("audit"), tiny_bert)


def study_with_errors(root, model, **sections):
    """The first 400 rows are errors. Distance grows with the row, and the label's probability falls."""
    study = toy_study(root / "data", model, groups={"negation": {"words": "negation", "in": "Group"}}, **sections)
    study["data"]["text"] = ["Group"]
    for split in ("train", "validation", "test"):
        rows = [{"Group": row["claim"], "label": row["label"]} for row in generated_rows(ROWS, len(split))]
        rows[399]["Group"] = ODD_TEXT
        write_jsonl(Path(study["data"][split]), [{"Group": "no label", "label": None}, *rows])
    store, manifest = prepare_folder(study, root / "out")
    indices = np.arange(ROWS)
    with store.stage1(stage1_key(manifest, 0), 2).draft() as draft:
        for epoch, errors in ((1, 0), (2, 400)):
            predicted = np.where(indices < errors, 1 - indices % 2, indices % 2)
            draft.write_stage1_rows(epoch, Stage1Rows(predicted, 1 - indices / ROWS, indices * 1.0, indices * 2.0))
        draft.write_run({"seed": 0, "seconds": 1, "device": "cpu", "precision": "fp32"})
    return store.folder


def read_csv(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def write_csv(path, rows):
    with path.open("w", newline="") as file:
        table = csv.DictWriter(file, rows[0], delimiter=";")
        table.writeheader()
        table.writerows(rows)
    return path


def test_errors_are_listed_least_plausible_first_and_text_stays_text(audited, tmp_path, capsys):
    assert main(["audit", str(audited), "--out", str(tmp_path / "errors.csv"), "--threshold", "0.5"]) == 0
    shown = capsys.readouterr().out
    assert "400 of 600" in shown and "Row 400: labelled good, predicted bad" in shown and "\x1b" not in shown
    rows = read_csv(tmp_path / "errors.csv")
    scores = [float(row.pop("score")) for row in rows]
    assert scores == sorted(scores) and scores[0] < scores[-1]
    assert rows[0] == {
        "row": "400",
        "Group (text 1)": f"'{ODD_TEXT}",
        "label": "good",
        "predicted": "bad",
        "group": "good/no negation",
        "distance": "399.0",
        "outlier": "true",
    }
    assert {int(row["row"]): row["outlier"] == "true" for row in rows} == {row: row > 300 for row in range(1, 401)}
    for group in {row["group"] for row in rows}:  # the adjustment for a shortcut is the same within a group
        numbers = [int(row["row"]) for row in rows if row["group"] == group]
        assert numbers == sorted(numbers, reverse=True)
    assert jttm.audit(audited, epoch=1)["errors"] == []
    jttm.report(audited)
    page = (audited / "report.html").read_text()
    assert "&lt;script&gt;alert(1)" in page and "<script>" not in page


def test_a_blind_sample_comes_back_as_two_rates_and_fishers_test(audited, tmp_path, capsys):
    assert jttm.audit(audited, threshold=0.4, sample=tmp_path / "sheet.csv")["sampled"] == 200
    rows = read_csv(tmp_path / "sheet.csv")
    assert list(rows[0]) == ["row", "Group (text 1)", "label", "wrong", "sample"]
    outlier_flags = [int(row["row"]) > 240 for row in rows]
    assert sum(outlier_flags) == 100
    assert 35 < sum(outlier_flags[:100]) < 65  # the order does not reveal the outliers
    assert len({row["sample"] for row in rows}) == 1

    wrong_left = {True: 24, False: 1}  # the paper's counts for FEVER
    for row, is_outlier in zip(rows, outlier_flags, strict=True):
        row["wrong"] = " Yes" if wrong_left[is_outlier] > 0 else "n"
        wrong_left[is_outlier] -= 1
    filled = write_csv(tmp_path / "filled.csv", sorted(rows, key=lambda row: row["label"]))
    review = jttm.audit(audited, review=filled)["review"]
    assert [review[kind]["rate"] for kind in ("outliers", "other_errors")] == [0.24, 0.01]
    tail = sum(comb(100, wrong) * comb(100, 25 - wrong) for wrong in (24, 25)) / comb(200, 25)
    assert review["p_value"] == pytest.approx(2 * tail)

    assert main(["audit", str(audited), "--review", str(write_csv(filled, rows[:1]))]) == 0
    assert "199 of the sample's 200 rows have no answer" in capsys.readouterr().out

    for changed, message in [
        ([rows[0] | {"wrong": "maybe"}], "line 2: `wrong` must be yes, no or empty, not 'maybe'"),
        ([rows[0] | {"wrong": ""}], "has no answers"),
        ([rows[0] | {"row": "599"}], "row '599' is not in the sample"),
        ([rows[0] | {"wrong": "y"}, rows[0] | {"wrong": "n"}], "opposite answer"),
        (
            [rows[0] | {"sample": rows[0]["sample"].replace("0.4", "0.5")}],
            "does not match this study's current stage 1",
        ),
        ([rows[0] | {"sample": rows[0]["sample"].replace("0.4", "7.0")}], "the threshold in `sample`"),
        ([rows[0] | {"sample": "mine"}], "is not as `jttm audit --sample` wrote it"),
        ([{"row": 1, "sample": ""}], "no column 'wrong'"),
    ]:
        with pytest.raises(jttm.InputError, match=message):
            jttm.audit(audited, review=write_csv(filled, changed))
    for options in ({"sample": filled}, {"out": filled, "review": filled}):
        with pytest.raises(jttm.InputError, match=r"needs a new file|is the input file"):
            jttm.audit(audited, **options)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"seed": 5}, "not one of the study's: 0"),
        ({"epoch": 3}, "at most 2"),
        ({"threshold": 7}, "at most 1"),
        ({"out": "errors.txt"}, "must name a .jsonl or a .csv"),
        ({"sample": "never.csv", "threshold": 1}, "no outliers to sample"),
        ({"review": "sheet.csv", "epoch": 1}, "from the sheet"),
        ({"sample": "never.csv", "out": "never.csv"}, "--sample and --out both name"),
    ],
)
def test_bad_arguments_are_refused(audited, options, message):
    with pytest.raises(jttm.InputError, match=message):
        jttm.audit(audited, **options)


@pytest.mark.parametrize(
    ("searched", "highest"), [({"low": 0, "high": 0.4}, 0.5), ({"low": 0, "high": 0.8}, 0.8), ([0.7, 0.1], 0.7)]
)
def test_a_quantile_is_not_taken_for_a_share_of_errors(tmp_path, tiny_bert, searched, highest):
    search = {"threshold_scale": "error_share", "space": {"mahalanobis_threshold": searched}}
    folder = study_with_errors(tmp_path, tiny_bert, search=search)
    assert jttm.audit(folder, threshold=highest)["outliers"] == 400 * highest
    with pytest.raises(jttm.InputError, match=f"looks like a quantile.* 95% of the errors.* at most {highest}"):
        jttm.audit(folder, threshold=0.95)

    # A sheet names its scale, so the threshold of one that an earlier release wrote is not in doubt.
    write_sheet(Audit.of(Store(folder), AuditSettings(0, 2, 0.95, "error_share")), tmp_path / "sheet.csv")
    rows = [row | {"wrong": "no"} for row in read_csv(tmp_path / "sheet.csv")]
    assert jttm.audit(folder, review=write_csv(tmp_path / "sheet.csv", rows))["outliers"] == 380


def test_a_study_without_stage_1_says_how_to_get_one(toy, tmp_path):
    store, _ = prepare_folder(toy | {"methods": ["erm"]}, tmp_path / "out")
    with pytest.raises(jttm.InputError, match="add jtt or jtt-m to `methods`"):
        jttm.audit(store.folder)


def test_the_word_model_finds_flipped_labels_and_never_scores_rows_it_was_fitted_on(monkeypatch):
    rows = generated_rows(400, seed=0, noise=0)
    first, second = ([f"{row[name]} {name}{index}" for index, row in enumerate(rows)] for name in ("claim", "evidence"))
    indices = np.arange(400)
    generator = np.random.default_rng(0)
    noise = word_model.label_probabilities(first, second, generator.integers(2, size=400), indices)
    assert noise.mean() == pytest.approx(0.5, abs=0.02)
    monkeypatch.setattr(word_model, "MAX_FITTED_ROWS", 200)
    flipped = generator.random(400) < 0.1
    found = word_model.label_probabilities(first, second, (indices + flipped) % 2, indices[::2])
    assert roc_auc_score(flipped[::2], -found) > 0.9
    assert word_model.label_probabilities(["", "?"], ["", ""], np.arange(2), np.arange(2)).tolist() == [1, 1]


def test_out_replaces_an_unedited_list_of_errors_and_anything_else_only_when_told(audited, tmp_path):
    for name in ("errors.jsonl", "errors.csv"):
        jttm.audit(audited, tmp_path / name)
        jttm.audit(audited, tmp_path / name, threshold=0.5)
    errors = read_csv(tmp_path / "errors.csv")
    assert sum(row["outlier"] == "true" for row in errors) == 100

    jttm.audit(audited, sample=tmp_path / "sheet.csv", threshold=0.5)
    precious_files = [
        write_csv(tmp_path / "sheet.csv", [row | {"wrong": "yes"} for row in read_csv(tmp_path / "sheet.csv")]),
        shutil.copy(audited.parent / "data" / "train.jsonl", tmp_path / "moved.jsonl"),
        write_csv(tmp_path / "noted.csv", [row | {"note": "seen"} for row in errors]),
        write_csv(tmp_path / "corrected.csv", [*errors[:-1], errors[-1] | {"label": errors[-1]["predicted"]}]),
    ]
    for file in precious_files:
        content = file.read_bytes()
        with pytest.raises(jttm.InputError, match="add --overwrite"):
            jttm.audit(audited, file)
        assert file.read_bytes() == content
    assert main(["audit", str(audited), "--out", str(tmp_path / "sheet.csv"), "--overwrite"]) == 0
    assert len(read_csv(tmp_path / "sheet.csv")) == 400


def test_a_small_groups_labels_are_not_doubted_for_the_shortcut_alone():
    labels = np.repeat([0, 1, 0, 1], [399, 499, 89, 9])
    has_word = np.repeat([0, 0, 1, 1], [399, 499, 89, 9])
    keys = [GroupKey(label, (value,)) for label in "ab" for value in ("no w", "w")]
    mask = np.eye(4, dtype=bool)[2 * labels + has_word]
    split = Split(labels, labels, Groups(keys, ["a/no w", "a/w", "b/no w", "b/w"], mask, min_size=1))
    odds = shortcut_odds(split, ["a", "b"])
    assert odds[-1] == pytest.approx((10 / 90) / (509 / 489)) and odds[-10] == odds[400] == 1
