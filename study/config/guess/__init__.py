"""Guess the keys that a study file leaves out, from a sample of the data."""
