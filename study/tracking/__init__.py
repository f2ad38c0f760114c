"""Log a study to MLflow and Optuna. Both hold copies that can be rebuilt from the study folder."""
