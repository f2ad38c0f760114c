import pytest

from tests.cluster.scenarios import run_isolated

pytestmark = pytest.mark.system


def test_a_study_on_two_nodes_outlives_a_node_and_mlflow():
    assert run_isolated("two-nodes") == 0


def test_a_file_on_s3_is_whole_or_absent_while_it_changes():
    assert run_isolated("s3-rewrites") == 0
