import json

import pytest

import jttm
from tests.support.commands import run_jttm
from tests.support.exports import by_plain_transformers, read_jsonl


@pytest.fixture(scope="module")
def model(finished, tmp_path_factory):
    folder = tmp_path_factory.mktemp("export") / "model"
    command = run_jttm("export", finished.folder, "--to", folder, "--method", "jtt-m")
    assert command.status == 0, command.stderr
    return folder


def test_the_exported_model_reproduces_its_reported_test_score(finished, model, tmp_path):
    method = jttm.report(finished.folder)["methods"]["jtt-m"]
    test_file = finished.file.parent / "data" / "test.jsonl"
    best = max(method["fresh_validation"], key=lambda run: (run["worst_group"], run["average"]))
    [reported] = [run for run in method["test"] if run["seed"] == best["seed"]]
    [answers] = by_plain_transformers(test_file, [model], tmp_path)

    groups = {}
    for row, answer in zip(read_jsonl(test_file), answers, strict=True):
        name = f"{row['label']}/{'negation' if 'not' in row['claim'].split() else 'no negation'}"
        count = groups.setdefault(name, {"correct": 0, "total": 0})
        count["total"] += 1
        count["correct"] += answer["label"] == row["label"]
    assert groups == reported["groups"]
    assert list(model.glob("*.py")) == []
    card = (model / "README.md").read_text()
    assert all(f"({count['correct']} of {count['total']})" in card for count in groups.values())
    assert "<script>" not in card

    command = run_jttm("predict", model, test_file)
    assert [json.loads(line)["prediction"] for line in command.stdout.splitlines()] == [a["label"] for a in answers]
    assert command.stderr == "60/60 rows\n"


def test_without_a_method_the_one_with_the_best_mean_on_validation_is_exported(finished, tmp_path):
    methods = jttm.report(finished.folder)["methods"]
    scores = {name: [run["worst_group"] for run in method["fresh_validation"]] for name, method in methods.items()}
    exported = jttm.export(finished.folder, tmp_path)
    assert sum(scores[exported["method"]]) == pytest.approx(max(map(sum, scores.values())))
    assert exported["validation"]["worst_group"] == max(scores[exported["method"]])
    with pytest.raises(jttm.InputError, match="overwrites nothing"):
        jttm.export(finished.folder, tmp_path)
    with pytest.raises(jttm.InputError, match="did you mean 'jtt-m'"):
        jttm.export(finished.folder, tmp_path / "other", method="jttm")


def test_a_folder_that_is_no_export_is_named(finished):
    with pytest.raises(jttm.InputError, match="jttm export"):
        jttm.predict(finished.folder, [{"claim": "a", "evidence": "b"}])
