import pytest

from tests.cluster.scenarios import run_isolated

pytestmark = pytest.mark.system


def test_a_study_on_two_nodes_outlives_a_node_and_mlflow():
    assert run_isolated("two-nodes") == 0
