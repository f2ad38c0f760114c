"""The outside world and the order of events: commands, study files, data, the Ray driver, Optuna and MLflow."""
