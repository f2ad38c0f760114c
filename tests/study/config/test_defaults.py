"""One set of defaults, however a study is given, and the rule for a study that is resumed."""

import json
import random
from dataclasses import replace

import numpy as np
import pytest

import jttm
from jttm.study.config import defaults, models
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


def test_a_two_line_file_inits_file_and_the_table_alone_plan_the_same_study(claims, tmp_path, tiny_bert, monkeypatch):
    monkeypatch.setattr(defaults, "candidates", lambda *args, **named: [defaults.Candidate(str(tiny_bert), True)])
    monkeypatch.setattr(models, "is_english", lambda rows: True)
    short = saved(tmp_path / "study.yaml", "data:\n  train: claims.csv\n")
    written = saved(tmp_path / "Study.yml", jttm.init(claims))
    assert json.dumps(jttm.check(short)) == json.dumps(jttm.check(written))

    manifests = [prepare_folder(each, tmp_path / f"out-{each.suffix}")[1] for each in (short, written, claims)]
    first, *others = (replace(each, id="", folder="", guesses={}) for each in manifests)
    assert others == [first, first]
    assert (
        first.spec.methods == ["erm", "class-offsets", "jtt", "jtt-m", "group-refit"]
        and first.searches["jtt-m"]["race"]
    )
    assert first.spec.discovery.found_groups and first.spec.model.freeze


def test_the_one_command_parses_its_table_once(claims, tmp_path, small_model, monkeypatch):
    parsed = []
    parse = tables.parse_source
    monkeypatch.setattr(tables, "parse_source", lambda source, options: parsed.append(source) or parse(source, options))
    prepare_folder(claims, tmp_path / "out", small_model)
    assert parsed == [str(claims)]


def test_a_default_method_that_cannot_run_is_left_out_and_a_named_one_is_refused(small_model):
    study = {"data": {"train": TICKETS[:9]}}
    checked = jttm.check(study, overrides=small_model)
    assert list(checked["trials"]) == ["erm", "class-offsets", "jtt", "jtt-m"]
    assert any(warning.startswith("group-refit is left out: ") for warning in checked["warnings"])
    with pytest.raises(jttm.InputError, match="group-refit fits its last layer on validation"):
        jttm.check(study | {"methods": ["erm", "group-refit"]}, overrides=small_model)


def test_the_drawn_splits_keep_to_their_shares_and_a_rare_class_blocks_nothing(small_model):
    rows = generated_rows(1000, 0)
    rows += [{"claim": f"a film {'very ' * number}", "evidence": "old", "label": "rare"} for number in range(2)]
    checked = jttm.check({"data": {"train": rows}, "groups": {}}, overrides=small_model)
    assert [split["rows"] for split in checked["splits"].values()] == pytest.approx([702, 150, 150], abs=6)
    assert checked["min_group_size"] == 25 and "class-offsets" in checked["trials"]


def test_the_default_group_size_keeps_a_group_of_every_class_that_has_five_rows():
    generator = random.Random(0)
    for _ in range(200):
        keys = [GroupKey(label, (value,)) for label in "abc" for value in "xy"]
        sizes = [generator.choice([1, 4, 20, 80, 500]) for _ in keys]
        groups = Groups(keys, list(map(str, keys)), np.repeat(np.eye(len(keys), dtype=bool), sizes, axis=0), 1)
        limit = defaults.min_group_size(groups, None)
        largest = [max(sizes[index : index + 2]) for index in (0, 2, 4)]
        assert min(5, max(sizes)) <= limit <= min([size for size in largest if size >= 5] or [max(sizes)])
        assert (limit == 30) == ({size for size in largest if size >= 5} == {500})


def test_many_small_groups_are_tuned_by_their_worst_quarter(small_model):
    def objective(classes):
        rows = [{"text": f"a film {'very ' * (n // classes)} {n}", "label": n % classes} for n in range(40 * classes)]
        study = {"data": {"train": rows, "text": "text", "label": "label"}, "groups": {}}
        return resolve(read_study(study, small_model)).spec.search.objective

    assert (objective(3), objective(12)) == ("worst_group", "worst_quarter")


def test_the_length_of_training_and_of_a_row_come_from_the_data_unless_they_are_given(claims, tiny_bert):
    def resolved(**overrides):
        return resolve(read_study({"data": {"train": claims}, "model": {"name": tiny_bert}}, overrides)).spec

    small, large, given = resolved(**{"data.limit": 300}), resolved(), resolved(training={"epochs": 2})
    assert small.training.epochs * 300 / 32 >= 300 and small.training.epochs > large.training.epochs > 2
    assert large.training.patience and large.search.space == {"epoch_multiplier": 1} and not large.stage1.patience
    assert (given.training.epochs, given.training.patience, given.search.space) == (2, 0, {})
    assert large.model.max_length == 60  # The model reads no more.
    assert [defaults.max_length(np.full(9, length), has_gpu=False) for length in (5, 100, 900)] == [64, 128, 256]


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
