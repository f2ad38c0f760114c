import json

import numpy as np
import pandas as pd
import pytest
from safetensors.numpy import load_file
from scipy import stats
from scipy.special import expit
from transformers import AutoTokenizer, GPT2Config, GPT2ForSequenceClassification

import jttm
from jttm.analysis.significance.worst_group_gain import worst_group_gain_p
from jttm.study.cli import main
from jttm.study.commands import repair
from jttm.study.discovery.table_groups import without_people
from jttm.study.results.repair_choice import cross_fit
from jttm.trainables.methods.last_layer import Embedded, LastLayer
from jttm.trainables.methods.repairs import RepairRows
from jttm.trainables.spec import Attribute
from tests.support.classifiers import lead, plain_logits, probability_rows, rows_for, save_classifier, texts_of
from tests.support.data import write_jsonl

QUIET = {"progress": False}
SITE = {"groups.site.column": "site"}
CLASSES = {"groups": {}}


@pytest.fixture(scope="module")
def biased(tmp_path_factory):
    return save_classifier(tmp_path_factory.mktemp("repair") / "biased")


def predicted(model, rows, **options):
    return jttm.predict(model, rows, as_dataframe=True, **QUIET, **options)


@pytest.mark.parametrize(
    ("family", "model_labels", "labels"),
    [
        ("bert", ["good", "bad"], ["good", "bad"]),
        ("roberta", ["a", "b"], ["a", "b"]),
        ("bert", ["LABEL_0"], ["0", "1"]),
    ],
)
def test_a_repaired_model_is_better_and_predicts_the_same_in_plain_transformers(tmp_path, family, model_labels, labels):
    old, new = save_classifier(tmp_path / "old", family, model_labels), tmp_path / "new"
    result = jttm.repair(old, rows_for(old, 700, labels), new, overrides=CLASSES, **QUIET)
    assert result["confirmed"]
    fresh = rows_for(old, 400, labels, seed=1)
    before, after = (jttm.evaluate(each, fresh) for each in (old, new))
    assert after["worst_group"] > before["worst_group"] + 0.25
    assert after["worst_group"] == pytest.approx(result["after"]["worst_group"], abs=0.08)
    assert after["metrics"]["calibration_error"] < 0.08

    is_last = lead(plain_logits(new, [row["text"] for row in fresh])) > 0
    assert predicted(new, fresh)["prediction"].tolist() == np.array(labels)[is_last * 1].tolist()
    weights, new_weights = (load_file(each / "model.safetensors") for each in (old, new))
    assert {name: value.shape for name, value in weights.items()} == {k: v.shape for k, v in new_weights.items()}
    assert all(name.startswith("classifier.") for name in weights if (weights[name] != new_weights[name]).any())
    assert json.loads((new / "config.json").read_text()) == json.loads((old / "config.json").read_text())
    card = (new / "README.md").read_text()
    assert "Groups that lose" in card
    assert str(tmp_path) not in card


def test_rules_need_predict_and_the_card_says_what_transformers_gives(biased, tmp_path):
    def table(count, seed):
        frame = pd.DataFrame(rows_for(biased, count, seed=seed)).assign(site=["north", "south"] * (count // 2))
        noisy = lead(plain_logits(biased, frame.text.tolist())) + np.random.default_rng(seed).normal(size=count) / 2
        return frame.assign(label=np.where(noisy > np.where(frame.site == "north", -3.2, -0.8), "good", "bad"))

    result = jttm.repair(biased, table(900, 0), tmp_path / "new", overrides=SITE, with_rules=True, **QUIET)
    assert (result["repair"], result["rules"]) == ("rule-offsets", ["site"])
    fresh = table(600, 1)
    assert jttm.evaluate(tmp_path / "new", fresh)["worst_group"] > 0.75
    plain = np.where(lead(plain_logits(tmp_path / "new", fresh.text.tolist())) > 0, "good", "bad")
    assert (plain == fresh.label).mean() == pytest.approx(result["without_rules"]["average"], abs=0.05)
    assert predicted(tmp_path / "new", fresh.assign(site="east"))["prediction"].tolist() == plain.tolist()
    assert "does not apply the rules" in (tmp_path / "new" / "README.md").read_text()
    assert json.loads((tmp_path / "new" / "jttm.json").read_text())["format"] == 2
    with pytest.raises(jttm.InputError, match=r"no column 'site' \(the model's rules read it"):
        predicted(tmp_path / "new", fresh.drop(columns="site"))
    with pytest.raises(jttm.InputError, match="already has the rules"):
        jttm.repair(tmp_path / "new", fresh, tmp_path / "again")


def test_merged_labels_keep_the_models_own(tmp_path):
    old = save_classifier(tmp_path / "old", labels=["awful", "poor", "good"])
    texts = [row["text"] for row in rows_for(old, 600)]
    logits = plain_logits(old, texts)
    margins = logits[:, 2] - logits[:, :2].max(axis=1)
    table = pd.DataFrame({"text": texts, "label": np.where(margins > np.median(margins), "good", "bad")})
    options = {"label_map": {"awful": "bad", "poor": "bad"}, "overrides": CLASSES}
    assert jttm.repair(old, table, tmp_path / "new", **options, **QUIET)["repair"] == "class-offsets"
    assert jttm.evaluate(tmp_path / "new", table, **options)["worst_group"] > 0.9
    np.testing.assert_allclose(
        *(np.diff(each[:, :2]) for each in (plain_logits(tmp_path / "new", texts), logits)), atol=1e-3
    )


def test_a_head_without_a_bias_is_evaluated_but_its_repair_is_refused(biased, tmp_path):
    config = GPT2Config(vocab_size=19, n_embd=8, n_layer=1, n_head=1, pad_token_id=0, id2label={0: "bad", 1: "good"})
    GPT2ForSequenceClassification(config).save_pretrained(tmp_path / "old")
    AutoTokenizer.from_pretrained(biased).save_pretrained(tmp_path / "old")
    texts = texts_of(40)
    labels = np.array(["bad", "good"])[plain_logits(tmp_path / "old", texts).argmax(axis=1)]
    table = pd.DataFrame({"text": texts, "label": labels})
    assert jttm.evaluate(tmp_path / "old", table)["average"] == 1
    with pytest.raises(jttm.InputError, match="repair columns:probability_"):
        jttm.repair(tmp_path / "old", table.assign(label=["bad", "good"] * 20), tmp_path / "new", **QUIET)


def test_repaired_columns_are_replaced_by_predict(tmp_path, capsys):
    file = write_jsonl(tmp_path / "rows.jsonl", probability_rows(1500, bias=-2))
    assert main(["repair", "columns:p_", str(file), "--to", str(tmp_path / "new"), "--json"]) == 0
    result = json.loads(capsys.readouterr().out)
    assert result["before"]["worst_group"] == jttm.evaluate("columns:p_", file)["worst_group"]
    fresh = pd.DataFrame(probability_rows(3000, 1, bias=-2)).assign(prediction="old")
    labelled = predicted(tmp_path / "new", fresh)
    assert list(labelled) == [*fresh, "prediction_probability"]
    assert labelled["prediction"].tolist() == np.where(labelled.p_spam > 0.5, "spam", "ham").tolist()
    best = stats.norm.cdf(1)
    assert jttm.evaluate("columns:p_", labelled)["worst_group"] == pytest.approx(best, abs=0.05)
    assert jttm.evaluate(tmp_path / "new", fresh)["groups"] == jttm.evaluate("columns:p_", labelled)["groups"]
    with pytest.raises(jttm.InputError, match="but the table has those of ham"):
        predicted(tmp_path / "new", fresh.drop(columns="p_spam"))


def test_a_single_column_is_repaired_too(tmp_path):
    table = pd.DataFrame(probability_rows(1000, bias=-2)).drop(columns="p_ham")
    assert jttm.repair("columns:p_", table, tmp_path / "new", **QUIET)["confirmed"]
    assert jttm.evaluate("columns:p_", predicted(tmp_path / "new", table))["worst_group"] > 0.78


def test_the_average_drop_is_limited(tmp_path):
    rows = probability_rows(4000, bias=-2)
    rows = [row for index, row in enumerate(rows) if row["label"] == "ham" or index % 7 == 0]
    free, limited = (
        jttm.repair("columns:p_", rows, tmp_path / str(drop), max_average_drop=drop, **QUIET) for drop in (None, 0.02)
    )
    assert free["before"]["average"] - free["after"]["average"] > 0.04
    assert "--max-average-drop" in free["summary"]
    assert 0 < limited["before"]["average"] - jttm.evaluate(tmp_path / "0.02", rows)["average"] < 0.023
    assert limited["before"]["worst_group"] + 0.1 < limited["after"]["worst_group"] < free["after"]["worst_group"]


def test_without_a_confirmed_gain_the_model_is_written_as_it_is(biased, tmp_path, capsys):
    texts = [row["text"] for row in rows_for(biased, 200)]
    rows = [
        {"text": t, "label": "good" if z > 0 else "bad"}
        for t, z in zip(texts, lead(plain_logits(biased, texts)), strict=True)
    ]
    file = write_jsonl(tmp_path / "rows.jsonl", rows)
    assert main(["repair", str(biased), str(file), "--to", str(tmp_path / "new")]) == 0
    shown = capsys.readouterr().out
    assert "If it was trained on them" in shown
    assert "left as it is" in shown
    np.testing.assert_array_equal(plain_logits(tmp_path / "new", texts), plain_logits(biased, texts))


def test_a_model_that_guesses_gets_nothing_confirmed(tmp_path):
    table = pd.DataFrame(probability_rows(2000, bias=-3))
    table["label"] = np.random.default_rng(0).permutation(table["label"])
    result = jttm.repair("columns:p_", table, tmp_path / "new", **QUIET)
    assert result["tried"]["p_value"] < 0.001
    assert (result["repair"], result["confirmed"], result["after"]) == (None, False, result["before"])


def shortcut_table(word, count=1600):
    """A word goes with `spam`, and the model leans on it."""
    generator = np.random.default_rng(count)
    table = pd.DataFrame(probability_rows(count)).drop(columns=["site", "p_ham"])
    has_word = generator.random(count) < np.where(table.label == "spam", 0.7, 0.2)
    filler = ["".join(generator.choice(list("abcdefghijklmnop"), 5)) for _ in range(400)]
    texts = [" ".join([*generator.choice(filler, 8), word if each else generator.choice(filler)]) for each in has_word]
    return table.assign(text=texts, p_spam=expit(stats.logistic.ppf(table.p_spam) + np.where(has_word, 1.5, -1.5)))


@pytest.mark.parametrize(("word", "is_rule"), [("never", True), ("women", False)])
def test_groups_are_found_and_those_of_people_get_no_rules(tmp_path, word, is_rule):
    result = jttm.repair("columns:p_", shortcut_table(word), tmp_path / "new", with_rules=True, **QUIET)
    assert result["found_groups"] == [f'"{word}"']
    assert bool(result["rules"]) == is_rule != any("may describe people" in each for each in result["warnings"])
    if is_rule:
        assert jttm.evaluate(tmp_path / "new", shortcut_table(word, 1000))["worst_group"] > 0.75
    else:
        named = {"groups.word.words": [word]}
        assert jttm.repair("columns:p_", shortcut_table(word), tmp_path / "named", overrides=named, with_rules=True)[
            "rules"
        ]


def test_only_what_cannot_describe_a_person_is_a_rule_unless_named():
    kept = {"a": Attribute(words=["no", "didn't"]), "b": Attribute(length=[9]), "c": Attribute(contains=["!"])}
    others = [
        Attribute(words=["she", "no"]),
        Attribute(column="anything"),
        Attribute(columns=["x"]),
        Attribute(contains=["女"]),
    ]
    assert without_people({"a": Attribute(words=["no", "women", "didn't"])}) == {"a": kept["a"]}
    for other in others:
        assert without_people(kept | {"other": other}) == kept
        assert without_people({"all": Attribute(each=kept | {"other": other})}) == {"all": Attribute(each=kept)}


def test_bad_input_is_refused_and_nothing_is_written(tmp_path):
    (tmp_path / "taken").mkdir()
    (tmp_path / "taken" / "notes").write_text("mine")
    table = pd.DataFrame(probability_rows(200))
    cases = {
        "not a new or empty folder": {"to": tmp_path / "taken"},
        "needs probabilities": {"model": "column:site"},
        "takes a fraction": {"max_average_drop": 2},
        "needs two or more": {"file": table[table.label == "ham"]},
        "matched wrongly": {"label_map": {"ham": "spam", "spam": "ham"}},
    }
    for message, options in cases.items():
        with pytest.raises(jttm.InputError, match=message):
            jttm.repair(**{"model": "columns:p_", "file": table, "to": tmp_path / "new"} | options)
    assert [path.name for path in tmp_path.rglob("*")] == ["taken", "notes"]


def test_a_model_that_cannot_read_the_script_is_not_repaired(biased, tmp_path):
    rows = [{"text": f"这款 烤箱 {index}", "label": ("good", "bad")[index % 2]} for index in range(60)]
    with pytest.raises(jttm.InputError, match=r"cannot read the text: \d+% .* train a model for this language"):
        jttm.repair(biased, rows, tmp_path / "new", overrides=CLASSES | {"data.text": "text"}, **QUIET)
    assert not (tmp_path / "new").exists()


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("count", [2, 3, 7])
def test_a_few_rows_confirm_nothing(tmp_path, count):
    table = pd.DataFrame(probability_rows(count, bias=-5)).assign(label=(["ham", "spam"] * 4)[:count])
    assert not jttm.repair("columns:p_", table, tmp_path / "new", overrides=SITE, with_rules=True, **QUIET)["confirmed"]


def test_no_label_of_a_fold_affects_its_predictions():
    generator = np.random.default_rng(0)
    labels = generator.integers(2, size=400)
    embeddings = generator.normal(size=(400, 3)) + labels[:, None]
    layer = LastLayer(np.array([[0, 0, 0], [1.0, 0, 0]]), np.array([0, -1.5]))
    folds = np.arange(400) % 5

    def logits(labels):
        embedded = Embedded(embeddings, labels, np.eye(2, dtype=bool)[labels])
        rows = RepairRows(embedded, layer.logits(embeddings), layer, [np.arange(200)], 5)
        return cross_fit(rows, folds, None).logits

    same, flipped = logits(labels), logits(np.where(folds == 0, 1 - labels, labels))
    np.testing.assert_allclose(same[folds == 0], flipped[folds == 0], atol=0.05)  # All parts share one solver run.
    assert np.abs(same - flipped)[folds != 0].max() > 0.3


def test_the_rows_of_a_family_are_in_one_fold(tmp_path, monkeypatch):
    table = shortcut_table("never", 150)
    table = pd.concat([table.assign(text=table.text + ending) for ending in ("", " a", " b")])
    seen = []
    monkeypatch.setattr(repair, "cross_fit", lambda *given: seen.append(given[1]) or cross_fit(*given))
    jttm.repair("columns:p_", table, tmp_path / "new", overrides=CLASSES, **QUIET)
    assert (seen[0].reshape(3, -1) == seen[0][:150]).all()
    assert np.bincount(seen[0]).min() > 75


def test_evening_out_chance_differences_is_not_confirmed():
    """All groups have the same true accuracy. Raising the low ones to it costs the large group a little."""
    generator = np.random.default_rng(0)
    groups = np.repeat(np.arange(5), [400, 60, 60, 60, 60])
    mask = groups[:, None] == np.arange(5)
    p_values = []
    for _ in range(80):
        skill = generator.random(len(groups))
        shortfall = np.maximum(0, 0.8 - (skill < 0.8) @ (mask / mask.sum(axis=0)))
        shortfall[0] = -0.002
        p_values.append(worst_group_gain_p(skill < 0.8, skill < 0.8 + shortfall[groups], mask))
    assert np.mean(np.array(p_values) < 0.05) <= 0.05


def test_the_gain_of_one_group_is_the_paired_t_test():
    generator = np.random.default_rng(0)
    before = generator.random(500) < 0.7
    after = before ^ (generator.random(500) < np.where(before, 0.05, 0.2))
    expected = stats.ttest_rel(after * 1.0, before * 1.0, alternative="greater")
    p_value = worst_group_gain_p(before, after, np.ones((500, 1), bool))
    assert stats.t.isf(p_value, 499) == pytest.approx(expected.statistic, rel=0.05)
    copied = worst_group_gain_p(*np.tile([before, after], 4), np.ones((2000, 1), bool), np.tile(np.arange(500), 4))
    assert copied == pytest.approx(p_value, rel=0.01)
