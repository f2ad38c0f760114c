"""Groups of rows without an attribute's value are reported, and count only if the user asks."""

import numpy as np
import pytest

import jttm
from jttm.analysis.confirmed import scored_rows
from jttm.analysis.evaluation import ModelOutputs, compare_models
from jttm.analysis.report.terminal import result_text
from jttm.analysis.significance.comparison import compare
from jttm.analysis.significance.results import Results
from jttm.trainables import keys
from jttm.trainables.data.split import MISSING, GroupKey, Groups, Split
from jttm.trainables.methods.base import LossBatch
from jttm.trainables.methods.builtin import METHODS
from jttm.trainables.metrics.classification import error_rate_gaps
from jttm.trainables.metrics.scores import score, worst_quarter
from jttm.trainables.pipeline.planning import method_context
from tests.support.data import generated_rows
from tests.support.studies import prepare_folder, summary, work_through

NO_VALUE = ["bad/(missing)", "good/(missing)"]


def split_of(sizes, min_size=1):
    """Return a split with that many rows in a/x, a/(missing), b/x and b/(missing)."""
    group_keys = [GroupKey(label, (value,)) for label in "ab" for value in ("x", MISSING)]
    group_of_row = np.repeat(range(4), sizes)
    names = [f"{key.label}/{key.values[0]}" for key in group_keys]
    groups = Groups(group_keys, names, np.eye(4, dtype=bool)[group_of_row], min_size, counts_missing=False)
    return Split(np.arange(sum(sizes)), group_of_row // 2, groups)


@pytest.mark.parametrize(
    ("sizes", "counted"),
    [
        ([9, 9, 9, 9], [1, 0, 1, 0]),
        ([0, 9, 0, 9], [0, 1, 0, 1]),
        ([9, 9, 0, 9], [1, 0, 0, 1]),
        ([4, 9, 9, 9], [0, 1, 1, 0]),
    ],
)
def test_a_missing_group_counts_only_if_its_label_has_no_other_that_does(sizes, counted):
    assert split_of(sizes, min_size=5).groups.counted.tolist() == counted


def test_errors_on_rows_without_a_value_move_no_objective_gap_or_verdict():
    split = split_of([50] * 4)
    right, wrong = split.labels, split.labels ^ split.groups.rows_by_value()[MISSING]
    scores = score(split, wrong)
    assert (scores["worst_group"], worst_quarter(scores), scores["average"]) == (1, 1, 0.5)
    assert error_rate_gaps("ab", split, wrong, split.groups.rows_by_value())["a"]["false_negative_rate"] is None

    worst, average, *_ = compare_models(split, ModelOutputs(right, None), ModelOutputs(wrong, None))
    assert (worst["difference"], average["verdict"]) == (0, "better")
    # A noisy group would widen the interval if the resampled worst group could be that one.
    noisy = right ^ (split.groups.mask[:, 1] & (split.rows % 2 == 0))
    results = [
        Results.of_predictions(name, ["0", "1", "2"], scored_rows(split), np.tile(predicted == right, (3, 1)))
        for name, predicted in {"right": right, "noisy": noisy}.items()
    ]
    [comparison] = compare(results, metrics=["worst_group"])["comparisons"]
    assert comparison["difference"] == 0 and comparison["interval"] == pytest.approx([0, 0], abs=0.08)


@pytest.fixture
def study(toy):
    """A study in which the rows without a value have wrong labels, so that every model fails on them."""
    for seed, (split, lacking) in enumerate([("train", 0), ("validation", 20), ("test", 10)]):
        rows = [row | {"site": "x"} for row in generated_rows(160 if split == "train" else 40, seed, noise=0)]
        toy["data"][split] = rows + [row | {"site": None} for row in generated_rows(lacking, 10 + seed, noise=1)]
    del toy["count_missing_groups"]
    toy["training"]["epochs"] = 6
    methods = {"methods": ["erm", "class-offsets"], "search": toy["search"] | {"trials": 1}, "confirm": {"seeds": 2}}
    return toy | methods | {"groups": {"site": {"column": "site"}}}


def test_check_marks_the_groups_and_sizes_the_study_without_them(study):
    checked = jttm.check(study)
    assert checked["splits"]["test"]["no_value"] == NO_VALUE and "5 not counted" in result_text("check", checked)
    assert checked["detectable"]["smallest_group"]["rows"] == 20
    assert any("set count_missing_groups: true" in warning for warning in checked["warnings"])
    assert jttm.check(study | {"count_missing_groups": True})["detectable"]["smallest_group"]["rows"] == 5

    del study["min_group_size"]
    for split in ("validation", "test"):
        study["data"][split] += [row | {"site": None} for row in generated_rows(300, 5)]
    checked = jttm.check(study)
    assert checked["min_group_size"] == 6 and checked["splits"]["validation"]["no_value"] == NO_VALUE


def test_the_groups_are_reported_but_are_never_the_worst(study, tmp_path):
    store, manifest = prepare_folder(study, tmp_path / "out")
    work_through(store)
    report = summary(store)
    for method in report["methods"].values():
        for scores in [method["validation"], *method["test"]]:
            accuracies = {name: group["correct"] / group["total"] for name, group in scores["groups"].items()}
            assert scores["no_value"] == NO_VALUE
            assert scores["worst_group"] == min(accuracies["bad/x"], accuracies["good/x"])
    erm = report["scores"]["erm"]
    assert erm["worst_group"]["mean"] > min(erm[name]["mean"] for name in NO_VALUE)
    assert report["recommendation"]["worst_group_name"] not in NO_VALUE
    assert "bad/(missing) (no value, so not counted)" in result_text("report", report)

    table = jttm.predictions(store.folder)
    with_table = jttm.compare(table, store.folder)["scores"]
    assert [scores for name, scores in with_table.items() if name.endswith(":erm")] == [erm, erm]

    jttm.export(store.folder, tmp_path / "model", method="erm")
    assert "no value, so not counted" in (tmp_path / "model" / "README.md").read_text()
    evaluated = jttm.evaluate(tmp_path / "model", study["data"]["test"])
    asked = jttm.evaluate(tmp_path / "model", study["data"]["test"], overrides={"count_missing_groups": True})
    assert evaluated["worst_group_name"] not in NO_VALUE and asked["worst_group_name"] in NO_VALUE

    _, counting = prepare_folder(study | {"count_missing_groups": True}, tmp_path / "counting")
    assert keys.stage1_key(counting, 0) != keys.stage1_key(manifest, 0)


def test_methods_that_train_on_groups_give_rows_without_a_value_their_ordinary_share(study, tmp_path):
    import torch

    store, _ = prepare_folder(study, tmp_path / "out")
    train = store.split("validation")  # Only this split and the test split have such rows.
    context = method_context(METHODS["rwg"], {}, "quantile", train, 0, None)
    lacks_value = train.groups.mask[:, [name in NO_VALUE for name in train.groups.names]].any(axis=1)
    weights = METHODS["rwg"].sample_weights({}, context)
    assert set(weights[lacks_value]) == {1} and weights.mean() == pytest.approx(1)

    losses = torch.rand(len(train), requires_grad=True)
    mask = torch.tensor(context.group_mask).float()
    METHODS["group-dro"].loss({"dro_step": 1}, LossBatch(None, None, losses, None, mask, torch.zeros(2))).backward()
    np.testing.assert_allclose(losses.grad[lacks_value], 1 / len(train), rtol=1e-5)
    assert losses.grad.sum().item() == pytest.approx(1)
