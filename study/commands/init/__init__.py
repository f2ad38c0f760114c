"""`jttm init`: guess a study file from a sample of the data."""
