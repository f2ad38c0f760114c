"""`jttm check --estimate`: estimate a study's time and disk space."""
