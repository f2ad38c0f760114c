"""Decide what to train next. Nothing here imports Ray."""
