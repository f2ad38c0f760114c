"""The recommendation, on studies whose predictions are generated with known accuracies."""

import json

import numpy as np
import pytest

import jttm
from benchmarks.verdicts import World, confirmation_rate, rates
from jttm.analysis.report.answer import losers_sentences
from jttm.analysis.report.summary import summarise
from jttm.analysis.report.terminal import answer_text, result_text
from jttm.analysis.selection import Selection
from jttm.analysis.significance.primary import detectable_gain
from jttm.trainables.metrics.scores import score
from jttm.trainables.store.records import activity
from tests.support.data import generated_rows, write_jsonl
from tests.support.studies import prepare_folder, work_through

GROUPS = ["bad/no negation", "bad/negation", "good/no negation", "good/negation"]
ERM = [0.9, 0.95, 0.9, 0.3]
ROBUST = [0.7, 0.75, 0.9, 0.7]


def planned_work(accuracies, members=None):
    """Return work in which `accuracies(method, split, seed)` gives the share of correct rows in each of GROUPS.

    `members(split, group)` gives a group's rows, for a study that has other groups.
    """

    def work(store, run_spec, *others):
        seed = run_spec.seed
        run = {"seed": seed, "checks": [], "test": None, "seconds": 1, "device": "cpu", "precision": "fp32"}
        run["borrowed"] = False
        with store.stage2(run_spec.key).draft() as draft:
            for name in ["validation", *["test"] * run_spec.confirm]:
                split = store.split(name)
                predicted = 1 - split.labels
                for group, share in zip(GROUPS, accuracies(run_spec.method, name, seed), strict=True):
                    mask = members(name, group) if members else split.groups.mask[:, split.groups.names.index(group)]
                    rows = np.random.default_rng(seed).permutation(np.flatnonzero(mask))
                    right = rows[: round(share * len(rows))]
                    predicted[right] = split.labels[right]
                draft.write_probabilities(name, np.eye(2, dtype=np.float32)[predicted])
                scores = score(split, predicted)
                evaluation = {"epoch": 1, "loss": 1.0, "validation": scores, "time": 0}
                run |= {"test": scores} if name == "test" else {"evaluations": [evaluation]}
            draft.write_run(run)
        with store.weights(run_spec.key).draft() as draft:
            draft.write_run(run)

    return work


def run_study(toy, folder, accuracies, **overrides):
    """Run a study with `planned_work`, and export its model."""
    for seed, split in enumerate(("validation", "test")):
        toy["data"][split] = str(write_jsonl(folder / f"{split}.jsonl", generated_rows(600, seed)))
    store, _ = prepare_folder(toy, folder / "out", {"methods": ["erm", "rwg"], "confirm.seeds": 3} | overrides)
    work_through(store, work=planned_work(accuracies))
    report = summarise(store, Selection.read(store), activity("finished"))
    json.dumps(report, allow_nan=False)
    exported = jttm.export(store.folder, folder / "model")
    assert exported["method"] == report["recommendation"]["method"]
    assert result_text("report", report).split("\n\n")[1] == report["recommendation"]["summary"]
    return store, report["recommendation"]


def test_a_clear_gain_is_confirmed_and_its_losers_are_named_everywhere(toy, tmp_path):
    store, answer = run_study(toy, tmp_path, lambda method, *_: ERM if method == "erm" else ROBUST)
    assert (answer["method"], answer["confirmed"]) == ("rwg", True)
    assert answer["worst_group"]["difference"] == pytest.approx(0.4, abs=0.01)
    assert {loser["group"] for loser in answer["losers"]} == set(GROUPS[:2])
    assert all(loser["interval"][0] < loser["difference"] < loser["interval"][1] < 0 for loser in answer["losers"])

    table = jttm.predictions(store.folder).to_pandas()
    by_method = table[table["label"] == "bad"].groupby("method")["correct"].mean()
    [loser] = answer["losing_classes"]
    assert (loser["class"], loser["erm"], loser["accuracy"]) == ("bad", *map(pytest.approx, by_method[["erm", "rwg"]]))
    named = f"Classes that lose: bad ({by_method['erm']:.1%} to {by_method['rwg']:.1%})"
    assert named in answer["summary"]
    assert named in (tmp_path / "model" / "README.md").read_text().replace("\\", "")
    assert "jttm export DIR --to model" in answer["next_step"]
    report = summarise(store, Selection.read(store), activity("finished"))
    next_line = f"Next: {answer['next_step']}".replace("DIR", "'my runs/a'")
    assert answer_text(report, "my runs/a").split("\n\n")[:2] == [answer["summary"], next_line]
    assert next_line in result_text("report", report, "my runs/a").split("\n\n")


def test_one_lucky_seed_does_not_beat_erm(toy, tmp_path):
    def accuracies(method, split, seed):
        return ERM if method == "erm" else [0.9, 0.9, 0.9, 0.5 if seed == 1000 else 0.1]

    _, answer = run_study(toy, tmp_path, accuracies)
    assert (answer["method"], answer["confirmed"], answer["losers"]) == ("erm", False, [])
    assert "no other method clearly beat it" in answer["summary"]


@pytest.mark.parametrize(("worst", "verdict"), [(0.32, "inconclusive"), (0.0, "worse")])
def test_test_scores_do_not_choose_the_method(toy, tmp_path, worst, verdict):
    def accuracies(method, split, seed):
        return ERM if method == "erm" else ROBUST if split == "validation" else [*ERM[:3], worst]

    _, answer = run_study(toy, tmp_path, accuracies)
    assert (answer["method"], answer["confirmed"], answer["test"]["verdict"]) == ("rwg", False, verdict)
    assert "jttm export" not in answer["next_step"]


def test_more_seeds_are_not_advised_when_any_gain_is_known_to_be_small(toy, tmp_path):
    def accuracies(method, split, seed):
        return [0.6 if (method, split) == ("rwg", "validation") else 0.5, 1, 1, 1]

    _, answer = run_study(toy, tmp_path, accuracies)
    assert (answer["method"], answer["confirmed"]) == ("rwg", False) and answer["next_step"].endswith("--method erm")


def test_without_test_results_the_losers_come_from_validation(toy, tmp_path):
    _, answer = run_study(toy, tmp_path, lambda method, *_: ERM if method == "erm" else ROBUST, confirm={"seeds": 0})
    assert (answer["method"], answer["confirmed"], answer["split"]) == ("rwg", False, "validation")
    assert [loser["interval"] for loser in answer["losers"]] == [None, None]
    assert "confirm.seeds=5" in answer["next_step"]


def test_choosing_among_equal_methods_confirms_at_most_5_percent():
    assert confirmation_rate(World(sizes=(100, 30), seed_group=0.1), candidates=6, studies=300) <= 0.05


def test_the_gain_that_check_announces_is_confirmed_about_four_times_in_five(toy):
    gain = detectable_gain(rows=60, seeds=5, candidates=1)
    assert rates(World(sizes=(60, 30), accuracies=(0.4, 0.99)), gain, studies=200)[0] == pytest.approx(0.8, abs=0.12)
    checked = jttm.check(toy, overrides={"confirm.seeds": 5})
    assert checked["detectable"]["smallest_group"]["rows"] == min(checked["splits"]["test"]["groups"].values())
    assert f"about {100 * checked['detectable']['largest_group']['gain']:.0f} points" in result_text("check", checked)
    assert jttm.check(toy)["detectable"] is None


def test_a_clear_loss_is_named_before_a_larger_one_that_may_be_chance():
    unsure = {"group": "tiny", "erm": 0.5, "accuracy": 0.0, "interval": [-1.0, 0.5]}
    clear = {"group": "large", "erm": 0.8, "accuracy": 0.7, "interval": [-0.15, -0.05]}
    figures = {"worst_group": {"erm": 0.2}, "losers": [unsure, clear], "losing_classes": []}
    assert losers_sentences(figures) == ["Groups that lose against erm: large (80.0% to 70.0%), tiny (50.0% to 0.0%)."]
