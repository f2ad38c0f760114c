"""Optuna and MLflow, as mirrors of the store that can be rebuilt from it."""
