"""Turn the rows of files and hub data sets into validated splits, labels and groups."""
