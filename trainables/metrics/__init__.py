"""Accuracy by group, and the other metrics."""
