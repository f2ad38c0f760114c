import re
from contextlib import suppress
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

import jttm
from jttm.search_spaces.plans import plan_searches
from jttm.study.config import defaults
from jttm.study.config.checks import load_methods
from jttm.study.config.loading import read_study
from jttm.study.config.resolve import resolve
from jttm.study.data.attribute_settings import parse_attributes
from jttm.trainables.methods.builtin import METHODS, parameter_rules
from jttm.trainables.spec import TrainingConfig
from tests.support.models import save_tiny_model
from tests.support.studies import spec_of

MINIMAL = "data: {train: train.jsonl, validation: dev.jsonl}\n"


def write(tmp_path, text):
    (tmp_path / "mine.yaml").write_text(text)
    return tmp_path / "mine.yaml"


def test_paths_are_relative_to_the_file_and_an_empty_section_is_left_out(tmp_path):
    written = read_study(write(tmp_path, MINIMAL + "groups:\n  # none yet\n"))
    assert written.keys == {"data": {"train": str(tmp_path / "train.jsonl"), "validation": str(tmp_path / "dev.jsonl")}}


def test_no_is_a_word_and_3e_4_is_a_number(tmp_path):
    text = MINIMAL + "groups: {neg: {words: [no, Never, off]}}\ntraining: {learning_rate: 3e-5}"
    spec = spec_of(write(tmp_path, text))
    assert parse_attributes(spec)[0].words == {"no", "never", "off"}
    assert spec.training.learning_rate == 0.00003


def test_overrides_are_yaml_and_their_paths_start_in_the_working_directory(tmp_path, monkeypatch):
    (tmp_path / "cwd").mkdir()
    monkeypatch.chdir(tmp_path / "cwd")
    for name in ("cwd/both.jsonl", "both.jsonl", "beside.jsonl"):
        (tmp_path / name).touch()
    overrides = ["data.train=both.jsonl", "data.test=beside.jsonl", "search.space.upweight=[2, 3]", "methods=jtt"]
    spec = spec_of(write(tmp_path, MINIMAL), overrides)
    assert (spec.data.train, spec.data.test) == (str(tmp_path / "cwd/both.jsonl"), str(tmp_path / "beside.jsonl"))
    assert (spec.search.space, spec.methods) == ({"upweight": [2, 3]}, ["jtt"])


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("serach.trials=3", "unknown key 'serach'; did you mean 'search'?"),
        ("search.trails=3", "search: unknown key 'trails'; did you mean 'trials'?"),
        ("groups.negation.colum=x", "groups.negation: unknown key 'colum'; did you mean 'column'?"),
        ("training.learnig_rate=1", "did you mean 'learning_rate'?"),
        ("search.space.up_weight=2", "did you mean 'upweight'?"),
        ("search.space.upweight={low: 2, hihg: 3}", "did you mean 'high'?"),
        ("methods=[jttm]", "did you mean 'jtt-m'?"),
        ("methods=[jtt, jtt]", "lists jtt twice"),
        ("methods=[]", "methods: "),
        ("search.trials=0", "search.trials must be a whole number of at least 1"),
        ("search.trials=true", "search.trials must be a whole number"),
        ("search.sampler=bayes", "'tpe', 'random' or 'grid'"),
        ("training.epochs=1.5", "training.epochs must be a whole number"),
        ("training.learning_rate=.nan", "training.learning_rate must be a number above 0, not nan"),
        (f"training.learning_rate={10**400}", "training.learning_rate must be a number above 0"),
        ("stage1.epochs=3", "set search.space.erm_epochs instead"),
        ("stage1.schedule=linear", "constant learning rate"),
        ("search.space.upweight=0.5", "upweight must be a number of at least 1"),
        ("search.space.upweight={low: 5, high: 2}", "low (5) is above high (2)"),
        ("search.space.upweight={low: 1, high: 2, step: 0.3}", "do not end on 2"),
        ("search.space.upweight=[]", "empty list"),
        ("search.space.weight_decay={low: 0, high: 1, log: true}", "a log range needs a `low` above 0"),
        ("search.space.optimizer={low: 0, high: 1}", "not a range"),
        ("search.space.mahalanobis_threshold=95", "at most 1, not 95"),
        ("search.threshold_scale=distance", "needs a range of your own"),
        ("groups.negation.column=genre", "takes either `words`, `contains`"),
        ("groups.negation.words=negations", "a list of words or `negation`"),
        ("groups.negation.words=['? !']", "is not a word or a phrase"),
        ("groups.size={length: [30, 10]}", "must list rising numbers"),
        ("groups.age={column: age, ranges: 30, several: true}", "takes either"),
        ("data.text=[a, b, c]", "at most 2"),
        ("data.label=claim", "the model would read the answer"),
        ("data.train=~nobody-of-this-name/x", "cannot read"),
        ("data=3", "data should hold keys and values"),
        ("groups=automatic", "groups should hold keys and values, or be auto"),
        ("model.max_length.x=3", "model.max_length is 32, which has no keys"),
        ("model.name=./absent", "not a model folder"),
        ("confirm.comparisons=[[jtt-m, rwg]]", "confirm.comparisons: unknown method 'rwg'"),
        ("confirm.metrics=[good/negaton]", "did you mean 'good/negation'?"),
        ("search.max_average_drop=5", "and less than 1"),
        ("methods=[erm, jtt-m-plus]", "jtt-m-plus is now called group-refit"),
        ("search.space.plus_length=1", "plus_length is now called epoch_multiplier"),
        ("data.decimal=either", "leave it out to detect the mark"),
        ("data.encoding=base64", "a text encoding that Python knows"),
        ("data.limit={dev: 3}", "data.limit.dev should be 'train', 'validation' or 'test'"),
        ("model.commit=abc", "model: unknown key 'commit'"),
        ("resources.gpus=2", "a trial trains on one GPU"),
        ("search.trials", "--set takes key.path=value"),
    ],
)
def test_a_bad_setting_is_named_and_nothing_is_written(toy, tmp_path, override, message):
    with pytest.raises(jttm.InputError, match=re.escape(message)):
        jttm.run(toy, tmp_path / "out", overrides=[override])
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is not a study file"),
        ("name: x", "data.train is required"),
        ("data: {test: a}", "data.train is required"),
        ("name: x\ndata: [1,\n", "line 3: not valid YAML"),
        (MINIMAL + "seed: 1\nseed: 2", "line 3: not valid YAML: found duplicate key"),
        ("data: !!python/object/apply:os.getcwd []", "not valid YAML"),
        ("data: &a {train: *a}", "refers to itself"),
        ("a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40)), "100,000 values"),
    ],
)
def test_a_bad_study_file_is_named(tmp_path, text, message):
    with pytest.raises(jttm.InputError, match=message):
        jttm.check(write(tmp_path, text))


KEYS = ["name", "seed", "data", "data.text", "data.train", "groups", "groups.x", "groups.x.words", "methods", "model"]
KEYS += ["training.epochs", "stage1", "search.space", "search.space.upweight", "search.space.erm_epochs.low"]
SCALARS = st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=5)
VALUES = SCALARS | st.lists(SCALARS, max_size=3) | st.dictionaries(st.sampled_from(["low", "high", "step"]), SCALARS)


@given(st.dictionaries(st.sampled_from(KEYS), VALUES, min_size=1, max_size=2))
def test_any_value_is_taken_or_refused_in_words(overrides):
    with suppress(jttm.InputError):
        spec = spec_of({"data": {"train": "a", "validation": "b"}, "search": {"trials": 2}}, overrides)
        parse_attributes(spec)
        load_methods(spec)
        assert spec.training.epochs >= 1
        assert "upweight" in plan_searches(spec, [METHODS["jtt-m"]], parameter_rules("error_share"))["jtt-m"]["space"]


@pytest.mark.parametrize(("width", "rate"), [(128, 3e-4), (384, 1e-4), (768, 2e-5)])
def test_the_default_learning_rate_suits_the_models_width(width, rate):
    assert defaults.learning_rate(width, is_frozen=False) == rate


def test_stage_1_follows_training_at_a_constant_rate(toy, monkeypatch):
    monkeypatch.setattr(defaults, "learning_rate", lambda width, is_frozen: width / 1000)
    toy["training"] = {"batch_size": 8, "warmup": 0.1}
    study = resolve(read_study(toy, {"search.space.erm_epochs": [1, 3], "stage1.optimizer": "sgd"}))
    training = study.spec.training
    assert training.learning_rate == study.encoder.width / 1000
    fixed = {"schedule": "constant", "warmup": 0, "evaluations_per_epoch": 1, "patience": 0}
    assert study.spec.stage1 == replace(training, epochs=3, optimizer="sgd", **fixed)


@pytest.mark.parametrize("preset", ["multinli", "fever"])
def test_presets_carry_the_authors_settings(preset, toy, tmp_path):
    assert spec_of(preset).data.text[0] == spec_of(preset).groups["negation"].within[0]
    assert (spec_of(preset).model.head, spec_of(preset).model.max_length) == ("relu", 128)
    model = {"model.name": save_tiny_model(tmp_path / "model"), "model.max_length": 32}
    study = resolve(read_study(preset, {"data": toy["data"], "groups.negation.in": "claim"} | model))
    spec = study.spec
    assert spec.training == TrainingConfig(2, 32, 2e-5, "adamw", 0.9, 0, "linear", 0, 1, "fp16", 1, 0)
    assert spec.stage1 == TrainingConfig(3, 32, 2e-5, "sgd", 0.9, 0, "constant", 0, 0, "fp16", 1, 0)
    assert (spec.search.threshold_scale, spec.min_group_size, spec.discovery.finds_groups) == ("paper", 1, False)
    first = plan_searches(spec, study.methods, parameter_rules("paper"))["jtt-m"]["first"]
    assert first == {"erm_epochs": 2, "upweight": 4, "mahalanobis_threshold": 5}
