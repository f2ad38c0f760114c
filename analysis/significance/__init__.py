"""Test whether one method is better than another. These are pure functions of arrays."""
