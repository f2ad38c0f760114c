from hypothesis import given
from hypothesis import strategies as st
from mlflow.utils.validation import _validate_metric_name

from jttm.study.tracking.mlflow_metrics import group_key, history_points


@given(st.lists(st.text(min_size=1) | st.text("./ a%", min_size=1) | st.text("ab/", min_size=300), unique=True))
def test_any_group_name_is_a_valid_and_distinct_metric_name(names):
    names = list({*names, *map(group_key, names)})
    for name in names:
        _validate_metric_name(f"stage2/seed2147483647/accuracy/{group_key(name)}")
        assert len(group_key(name)) < 200
    assert len(set(map(group_key, names))) == len(names)
    assert group_key("SUPPORTS/no negation") == "SUPPORTS/no negation"


def test_evaluations_within_an_epoch_are_separate_steps_in_mlflow():
    scores = {"worst_group": 0.5, "average": 0.5, "groups": {}}
    for epochs, steps in (([0.5, 1, 1.5, 2], [1, 2, 3, 4]), ([2], [2])):
        history = [{"epoch": epoch, "loss": 1, "validation": scores, "time": 0} for epoch in epochs]
        points = history_points("stage2", {0: history}, {})
        assert [point.step for point in points if point.name == "stage2/loss"] == steps
