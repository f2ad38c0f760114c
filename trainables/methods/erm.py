from jttm.trainables.methods.base import Method


class ERM(Method):
    """Empirical risk minimisation: ordinary training, in which every row counts the same."""

    name = "erm"
