"""`jttm evaluate`: score a classifier on a labelled table, by group."""
