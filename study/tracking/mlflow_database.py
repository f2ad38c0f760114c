"""Read and update a study folder's mlflow.db with SQL, without MLflow's client."""

import sqlite3
from contextlib import closing
from pathlib import Path

DATABASE = "mlflow.db"
ARTIFACTS = "mlflow-artifacts"


def experiment_id(folder: Path, name: str) -> str | None:
    """Return the id of the experiment with this name, if any. MLflow's client would take seconds to import."""
    with closing(sqlite3.connect(folder / DATABASE)) as database:
        row = database.execute("SELECT experiment_id FROM experiments WHERE name = ?", [name]).fetchone()
    return str(row[0]) if row else None


def follow_move(folder: Path) -> None:
    """Update the artifact locations if the study folder has moved. MLflow stores them as absolute URIs."""
    location = (folder / ARTIFACTS).as_uri()
    with closing(sqlite3.connect(folder / DATABASE)) as database, database:
        query = "SELECT experiment_id, artifact_location FROM experiments WHERE artifact_location LIKE ?"
        query += " OR experiment_id = 0"  # MLflow's "Default" experiment, which was created in a temporary folder
        for experiment, stored_location in database.execute(query, [f"file:%/{ARTIFACTS}"]).fetchall():
            if stored_location != location:
                database.execute(
                    "UPDATE experiments SET artifact_location = ? WHERE experiment_id = ?", [location, experiment]
                )
                database.execute(
                    "UPDATE runs SET artifact_uri = ? || '/' || run_uuid || '/artifacts' WHERE experiment_id = ?",
                    [location, experiment],
                )
