"""Accuracy by group."""
