"""The model that a study starts from, and the one that it ends with."""
