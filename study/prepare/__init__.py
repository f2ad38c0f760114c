"""Validate a study, and create or reopen its folder."""
