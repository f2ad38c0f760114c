"""`jttm init`: a study file from a look at the data."""
