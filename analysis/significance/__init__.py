"""Whether one method beats another: pure functions of arrays."""
