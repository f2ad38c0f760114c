"""The numerical core: corpus, models, the training loop, outliers, methods and the result store."""
