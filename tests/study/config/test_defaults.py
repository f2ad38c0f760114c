"""One set of defaults, however a study is given, and the rule for a study that is resumed."""

import json
import random
from dataclasses import replace

import numpy as np
import pytest

import jttm
from jttm.study.config import defaults
from jttm.study.config.loading import read_study
from jttm.study.config.resolve import resolve
from jttm.study.data import tables
from jttm.trainables.data.split import GroupKey, Groups
from jttm.trainables.spec import to_keys
from tests.support.data import generated_rows
from tests.support.studies import prepare_folder
from tests.support.table_forms import TICKETS, delimited, saved

THRESHOLD = "search.space.mahalanobis_threshold"


@pytest.fixture
def claims(tmp_path):
    return saved(tmp_path / "claims.csv", delimited(generated_rows(1200, 0)))


@pytest.fixture
def small_model(tiny_bert):
    return {"model.name": tiny_bert, "model.max_length": 32}


def test_a_two_line_file_inits_file_and_the_table_alone_plan_the_same_study(claims, tmp_path):
    short = saved(tmp_path / "study.yaml", "data:\n  train: claims.csv\n")
    written = saved(tmp_path / "Study.yml", jttm.init(claims))
    assert json.dumps(jttm.check(short)) == json.dumps(jttm.check(written))

    manifests = [prepare_folder(each, tmp_path / f"out-{each.suffix}")[1] for each in (short, written, claims)]
    first, *others = (replace(each, id="", folder="", guesses={}) for each in manifests)
    assert others == [first, first]
    assert first.spec.methods == ["erm", "jtt", "jtt-m", "group-refit"] and first.searches["jtt-m"]["race"]
    assert first.spec.discovery.found_groups and first.spec.data.split.min_group_rows == 400


def test_the_one_command_parses_its_table_once(claims, tmp_path, small_model, monkeypatch):
    parsed = []
    parse = tables.parse_source
    monkeypatch.setattr(tables, "parse_source", lambda source, options: parsed.append(source) or parse(source, options))
    prepare_folder(claims, tmp_path / "out", small_model)
    assert parsed == [str(claims)]


def test_a_default_method_that_cannot_run_is_left_out_and_a_named_one_is_refused(small_model):
    study = {"data": {"train": TICKETS[:9]}}
    checked = jttm.check(study, overrides=small_model)
    assert list(checked["trials"]) == ["erm", "jtt", "jtt-m"]
    assert any(warning.startswith("group-refit is left out: ") for warning in checked["warnings"])
    with pytest.raises(jttm.InputError, match="group-refit fits its last layer on validation"):
        jttm.check(study | {"methods": ["erm", "group-refit"]}, overrides=small_model)


def test_a_share_that_the_user_gives_is_kept_to(claims, small_model):
    splits = jttm.check({"data": {"train": claims, "split": {"validation": 0.1, "test": 0.1}}}, overrides=small_model)
    assert [split["rows"] for split in splits["splits"].values()] == pytest.approx([960, 120, 120], abs=12)


def test_the_default_group_size_keeps_a_group_of_every_class():
    generator = random.Random(0)
    for _ in range(200):
        keys = [GroupKey(label, (value,)) for label in "abc" for value in "xy"]
        sizes = [generator.choice([1, 4, 20, 80, 500]) for _ in keys]
        groups = Groups(keys, list(map(str, keys)), np.repeat(np.eye(len(keys), dtype=bool), sizes, axis=0), 1)
        limit = defaults.min_group_size(groups, None)
        assert {key.label for key, size in zip(keys, sizes, strict=True) if size >= limit} == set("abc")
        assert (limit == 30) == (min(max(sizes[index : index + 2]) for index in (0, 2, 4)) == 500)


@pytest.mark.parametrize(
    ("overrides", "scale"),
    [
        ({}, "error_share"),
        ({THRESHOLD: {"low": 0.8, "high": 1}}, "quantile"),
        ({THRESHOLD: [0.3, 0.9]}, "quantile"),
        ({THRESHOLD: 0.2, "search.threshold_scale": "error_share"}, "error_share"),
    ],
)
def test_a_threshold_that_the_user_wrote_is_a_quantile_unless_a_scale_is_named(toy, overrides, scale):
    del toy["search"]
    assert resolve(read_study(toy, overrides)).spec.search.threshold_scale == scale


@pytest.mark.parametrize("threshold", [0.2, [0.1, 0.3], {"low": 0, "high": 0.4}])
def test_a_threshold_that_is_no_plausible_quantile_needs_its_scale(toy, threshold):
    del toy["search"]
    with pytest.raises(jttm.InputError, match=r"set search\.threshold_scale to error_share or quantile"):
        jttm.check(toy, overrides={THRESHOLD: threshold})


def test_a_threshold_never_takes_its_unit_from_a_folder_that_ran_without_it(toy, tmp_path):
    del toy["search"]
    prepare_folder(toy | {"methods": ["erm"]}, tmp_path / "out")
    with pytest.raises(jttm.InputError, match="threshold_scale was error_share, and is now quantile"):
        prepare_folder(toy, tmp_path / "out", {THRESHOLD: 0.9})
    with pytest.raises(jttm.InputError, match="threshold_scale was error_share, and is now quantile"):
        jttm.trainable(toy, tmp_path / "out")


def test_on_resume_every_key_that_is_left_out_takes_the_folders_value(toy, tmp_path, monkeypatch):
    settings = {
        "seed": 3,
        "name": "mine",
        "min_group_size": 5,
        "groups.negation.rule": "paper",
        "data.label_map": {"bad": "worse"},
        "training.warmup": 0.1,
        "stage1.optimizer": "sgd",
        "search.threshold_scale": "error_share",
        THRESHOLD: [0.1, 0.2],
        "search.objective": "macro_f1",
        "search.direction": "minimize",
        "max_hours": 2,
    }
    _, first = prepare_folder(toy, tmp_path / "out", settings)
    monkeypatch.setattr(defaults, "DEFAULTS", None)
    for study in ({}, {"groups": toy["groups"], "search": {"space": {"mahalanobis_threshold": [0.1, 0.2]}}}):
        assert to_keys(prepare_folder(study, tmp_path / "out")[1]) == to_keys(first)
    assert prepare_folder({"max_hours": None}, tmp_path / "out")[1].spec.max_hours is None
