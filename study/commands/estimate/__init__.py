"""What a study will cost: `jttm check --estimate`."""
