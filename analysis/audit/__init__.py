"""Find the training labels that are most likely to be wrong."""
