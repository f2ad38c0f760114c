"""Search spaces, the Optuna searcher and pruner that use them, and the preset study files."""
