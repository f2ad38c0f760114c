"""Validation and test rows that an earlier split also has do not count."""

import pytest

import jttm
from jttm.analysis.report.terminal import result_text
from tests.support.studies import corpus_of, prepare_folder, summary, work_through


def rows(start, stop):
    return [{"text": f"film {number}", "label": "ab"[number % 2]} for number in range(start, stop)]


@pytest.fixture
def study_of(tiny_bert):
    """Build a study that says nothing about shared rows."""

    def build(**data):
        data = {"train": rows(0, 40), "validation": rows(100, 140), "text": "text", "label": "label"} | data
        return {
            "data": data,
            "groups": {},
            "model": {"name": tiny_bert, "max_length": 16},
            "training": {"epochs": 1},
            "methods": ["erm", "rwg"],
            "confirm": {"seeds": 2},
        }

    return build


def test_shared_rows_are_left_out_of_the_later_split_and_counted_unless_they_are_kept(study_of):
    respelt = [row | {"text": f" {row['text'].upper()}"} for row in rows(0, 4)]
    study = study_of(validation=respelt + rows(100, 140), test=rows(2, 8) + rows(130, 170))
    checked, kept = jttm.check(study), jttm.check(study, overrides={"data.keep_shared_rows": True})
    assert checked["splits"] == jttm.check(study_of(test=rows(140, 170)))["splits"]
    assert [overlap["rows"] for overlap in checked["shared"]] == [4, 6, 10]
    assert checked["warnings"][1] == (
        "test: the text of 16 of 46 rows is also in train or validation, so those rows are left out; "
        "to keep them, as for reproducing a paper, set data.keep_shared_rows: true"
    )
    assert [split["rows"] for split in kept["splits"].values()] == [40, 44, 46]


def test_only_the_training_rows_in_the_sample_are_shared_and_a_sample_of_validation_is_full():
    data = {"train": rows(0, 100), "validation": rows(0, 100), "keep_shared_rows": False}
    for limit, size in [({"train": 30}, 70), (30, 30)]:
        train, validation = corpus_of({"data": data | {"limit": limit}}).splits.values()
        assert len(validation.rows) == size and not set(train.rows.texts[0]) & set(validation.rows.texts[0])


def test_a_single_file_keeps_its_drawn_rows():
    def summaries(keep):
        corpus = corpus_of({"data": {"train": rows(0, 100) + rows(0, 50), "keep_shared_rows": keep}})
        return [split.summary for split in corpus.splits.values()], corpus.warnings

    assert summaries(False) == summaries(True)


TOO_FEW = [
    (rows(0, 40), {}),
    (rows(0, 40) + rows(200, 204), {}),
    (rows(0, 40) + rows(200, 260)[::2], {}),
    (rows(0, 40) + rows(200, 220), {"min_group_size": 15}),
]


@pytest.mark.parametrize(("given", "overrides"), TOO_FEW)
def test_too_few_rows_cost_the_test_split_or_refuse_the_study(study_of, given, overrides):
    checked = jttm.check(study_of(test=given), overrides=overrides)
    assert list(checked["splits"]) == ["train", "validation"] and checked["detectable"] is None
    assert "the study has no test split and gives no verdict" in checked["warnings"][0]
    assert "also in train" in result_text("check", checked)
    with pytest.raises(jttm.InputError, match=r"validation: .*also.*set data\.keep_shared_rows: true"):
        jttm.check(study_of(validation=given), overrides=overrides)


def test_a_test_split_that_is_validation_gives_no_verdict_until_another_extends_the_study(study_of, tmp_path):
    store, first = prepare_folder(study_of(test=rows(100, 140)), tmp_path / "out")
    work_through(store)
    report = summary(store)
    assert report["comparisons"] == [] and not report["recommendation"]["confirmed"]
    assert any("40 of 40 rows is also in validation" in warning for warning in report["warnings"])
    assert prepare_folder(study_of(test=rows(100, 140)), store.folder)[1] == first

    _, extended = prepare_folder(study_of(test=rows(130, 170)), store.folder)
    assert extended.splits["test"]["rows"] == 30 and extended.fingerprints.items() > first.fingerprints.items()
    assert all(job.spec.confirm for job in work_through(store))
    assert summary(store)["comparisons"]
