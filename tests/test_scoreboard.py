"""The scoreboard, on a toy study that is trained without Ray."""

import json
import subprocess
import sys

import pytest

from benchmarks import scoreboard
from benchmarks.public_sets import SETS, PublicSet, probability_gaps, scores
from tests.support.data import generated_rows, write_jsonl
from tests.support.studies import prepare_folder, work_through


def test_a_row_counts_in_each_of_its_groups_unless_the_group_is_small():
    test = [{"label": "a", "targets": ["x", "y"]}] * 5 + [{"label": "a", "targets": ["x"]}] * 15
    assert scores(SETS["hatexplain"], test, ["b"] * 5 + ["a"] * 15) == {
        "average": 0.75,
        "worst_group": 0.75,
        "worst_group_name": "a x",
    }


def test_the_probability_gap_is_also_given_at_the_training_mix():
    train, test = ([{"label": label} for label in labels] for labels in ("aaaaaaaaab", "ab"))
    gaps = probability_gaps(SETS["davidson"], train, test, [{"probability_a": 0.9, "probability_b": 0.1}] * 2)
    assert gaps == pytest.approx({"test": 0.4, "training_mix": 0})


def test_a_silent_child_process_is_measured(tmp_path, monkeypatch):
    monkeypatch.setattr(scoreboard, "SAMPLE_SECONDS", 0.1)
    child = "import time; held = b'x' * 100_000_000; time.sleep(1)"
    parent = f"import subprocess, sys; subprocess.run([sys.executable, '-c', {child!r}])"
    cost = scoreboard.watch([sys.executable, "-c", parent], tmp_path / "log")
    assert cost.gigabytes > 0.1 and cost.silence >= 1
    with pytest.raises(subprocess.CalledProcessError):
        scoreboard.watch([sys.executable, "-c", "raise SystemExit(2)"], tmp_path / "log")


def test_a_set_has_the_mean_and_the_range_of_its_runs():
    def run(worst_group, alternative):
        row = {"set": "toy", "model": "small", "frozen": True, "method": "erm", "alternative": alternative}
        row |= {"jttm": {"average": 0.9, "worst_group": worst_group}, "tf-idf": {"average": 0.8, "worst_group": 0.5}}
        return row | {"probability_gap": {"test": 0, "training_mix": 0}, "minutes": 2, "gigabytes": 3, "silence": 9}

    cells = scoreboard.summary([run(0.7, None), run(0.4, None), run(0.7, {"average": 0.95, "worst_group": 0.3})])
    assert (cells["jttm"], cells["worst group's range"], cells["gain"]) == ("90.0 / 60.0", "40.0 to 70.0", "+10.0")
    assert cells["alternative"] == "95.0 / 30.0 (1 of 3)"


def test_a_finished_study_is_scored_once(toy, tmp_path, monkeypatch, capsys):
    (tmp_path / "toy").mkdir()
    for seed, split in enumerate(("train", "test")):
        toy["data"][split] = str(write_jsonl(tmp_path / "toy" / f"{split}.jsonl", generated_rows(100, seed)))
    store, _ = prepare_folder(toy, tmp_path / "out/toy-0/study", {"methods": "erm", "confirm.seeds": 1})
    work_through(store)
    (tmp_path / "out/toy-0/cost.json").write_text("[1.5, 2.5, 9]")
    monkeypatch.setenv("JTTM_DATA", str(tmp_path))
    monkeypatch.setitem(SETS, "toy", PublicSet("toy", "jsonl", ["claim", "evidence"]))
    monkeypatch.setattr(sys, "argv", ["scoreboard", "toy", "--out", str(tmp_path / "out"), "--seeds", "0"])
    assert scoreboard.main() == 0
    printed = capsys.readouterr().out
    row = json.loads(printed.splitlines()[0])
    assert row["jttm"]["average"] == pytest.approx(store.trials("confirm")[0]["test"]["average"])
    assert "| toy " in printed and f"least {scoreboard.gain([row]):+.1f}" in printed
    monkeypatch.setattr(scoreboard, "measure", None)
    assert scoreboard.main() == 0 and capsys.readouterr().out == printed
