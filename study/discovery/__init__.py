"""Find shortcuts in a table, and express them as attributes. `jttm.analysis.discovery` has the statistics."""
