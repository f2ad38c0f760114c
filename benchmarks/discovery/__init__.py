"""The benchmarks of `jttm discover` and `groups: auto`. docs/results.md has their commands."""
