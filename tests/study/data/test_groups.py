"""Overlapping groups, missing values and min_group_size, from the table to the verdict."""

import numpy as np
import pytest

import jttm
from jttm.analysis.report.terminal import result_text
from jttm.analysis.significance.resampling import resample_rows
from jttm.study.data.warnings import corpus_warnings
from tests.support.data import generated_rows
from tests.support.studies import corpus_of, prepare_folder, work_through
from tests.support.table_forms import saved

COMMENTS = """text;toxicity;male;female;black;site
one;0,9;1,0;0,5;0;a
two;0,5;0,49;;0,7;a
three;0,1;0;0;0;b
four;0;;;;A
five;;1;1;1;b
six;0,2;yes;FALSE;;
"""
IDENTITY = {"identity": {"columns": ["male", "female", "black"]}}


def read_comments(tmp_path, groups, text=COMMENTS):
    file = saved(tmp_path / "comments.csv", text)
    data = {"train": file, "validation": file, "label": "toxicity", "label_threshold": 0.5}
    return corpus_of({"data": data | {"label_map": ["civil", "toxic"]}, "groups": groups})


def groups_by_row(corpus):
    groups = corpus.split("validation").groups
    assert groups.count_rows() == corpus.splits["validation"].summary["groups"]
    return [[name for name, is_in in zip(groups.names, row, strict=True) if is_in] for row in groups.mask]


def test_a_row_is_in_the_group_of_each_identity_that_reaches_the_threshold(tmp_path):
    assert groups_by_row(read_comments(tmp_path, IDENTITY)) == [
        ["toxic/male", "toxic/female"],
        ["toxic/black"],
        ["civil/no identity"],
        ["civil/(missing)"],
        ["civil/male"],
    ]
    stricter = {"identity": IDENTITY["identity"] | {"threshold": 0.8}}
    assert groups_by_row(read_comments(tmp_path, stricter))[:2] == [["toxic/male"], ["toxic/no identity"]]


def test_identities_cross_with_other_attributes_and_what_is_missing_or_merged_gets_a_warning(tmp_path):
    corpus = read_comments(tmp_path, IDENTITY | {"site": {"column": "site"}})
    rows = groups_by_row(corpus)
    assert [rows[0], *rows[3:]] == [["toxic/male/a", "toxic/female/a"], ["civil/(missing)/a"], ["civil/male/(missing)"]]
    warnings = list(corpus_warnings(corpus))
    missing = "validation: an attribute is missing in 2 of 5 rows, which are scored as separate (missing) groups"
    assert any(warning.startswith(missing) for warning in warnings)
    assert "groups.site: values that differ only in case or spaces were merged: 'A' as 'a'" in warnings
    with pytest.raises(jttm.InputError, match=r"comments\.csv, line 7: 'male' holds 'maybe', which is not a number"):
        read_comments(tmp_path, IDENTITY, COMMENTS.replace("yes", "maybe"))


@pytest.mark.parametrize("attribute", [IDENTITY["identity"], {"words": ["a"], "in": "site"}, {"column": "site"}])
def test_training_rows_need_no_column_of_any_attribute(attribute):
    bare = [{"text": "t", "label": label} for label in "ab"]
    full = [row | {"male": 1, "female": 0, "black": None, "site": "a"} for row in bare]
    corpus = corpus_of({"data": {"train": bare, "validation": full}, "groups": {"g": attribute}})
    assert corpus.splits["train"].summary["groups"] == {"a/(missing)": 1, "b/(missing)": 1}
    assert not any("(missing)" in name for name in corpus.splits["validation"].summary["groups"])


def test_a_resampled_worst_group_leaves_out_the_small_groups():
    group_mask = np.eye(2, dtype=bool)[[0] * 2 + [1] * 20]
    correct = np.array([[False] * 2 + [True] * 15 + [False] * 5])
    worst, _, large = resample_rows(correct, group_mask, [1], np.random.default_rng(0), 50, np.array([False, True]))
    assert (worst == large).all() and worst.min() > 0


def test_tiny_groups_are_in_the_report_but_not_in_the_objective_or_the_verdict(toy, tmp_path):
    # The rare rows carry wrong labels, so every model fails on them.
    rare = [row | {"rare": 1, "common": 1} for row in generated_rows(6, 1, noise=1)]
    rows = [row | {"rare": 0, "common": index % 4 // 2} for index, row in enumerate(generated_rows(400, 0, noise=0))]
    study = toy | {
        "data": {"train": rows + rare, "text": toy["data"]["text"], "split": {"validation": 0.3, "test": 0.3}},
        "groups": {"kind": {"columns": ["rare", "common"]}},
        "min_group_size": 5,
        "methods": ["erm", "jtt"],
        "search": {"trials": 1},
        "confirm": {"seeds": 2},
    }
    study["training"]["epochs"] = 4
    store, _ = prepare_folder(study, tmp_path / "out")
    work_through(store)
    report = jttm.report(store.folder)
    for method in report["methods"].values():
        for scores in [method["validation"], *method["test"]]:
            accuracies = {name: group["correct"] / group["total"] for name, group in scores["groups"].items()}
            assert scores["too_small"] == ["bad/rare", "good/rare"]
            assert scores["worst_group"] == min(value for name, value in accuracies.items() if "rare" not in name)
    erm = report["scores"]["erm"]
    assert erm["worst_group"]["mean"] == pytest.approx(
        np.mean([run["worst_group"] for run in report["methods"]["erm"]["test"]])
    )
    assert erm["worst_group"]["mean"] > erm["bad/rare"]["mean"]
    assert "bad/rare (too small to count)" in result_text("report", report)
    page = (store.folder / "report.html").read_text()
    assert "part of the list in data.train" in page and "too small to count" in page

    table = jttm.predictions(store.folder)
    assert jttm.compare(table, min_group_size=5)["scores"] == report["scores"]
    assert jttm.compare(store.folder, min_group_size=1)["scores"] == jttm.compare(table)["scores"] != report["scores"]
    with pytest.raises(jttm.InputError, match="min_group_size was 5, and is now 2"):
        prepare_folder(study, store.folder, {"min_group_size": 2})
    with pytest.raises(
        jttm.InputError, match="min_group_size is 500, but the size of the largest group of validation is"
    ):
        jttm.check(study, overrides={"min_group_size": 500})
