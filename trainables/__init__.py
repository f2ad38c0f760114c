"""The numerical core: data arrays, models, the training loop, the methods and the study folder."""
