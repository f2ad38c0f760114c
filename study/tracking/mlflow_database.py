"""What we do in DIR/mlflow.db without MLflow's client."""

import sqlite3
from contextlib import closing
from pathlib import Path

DATABASE, ARTIFACTS = "mlflow.db", "mlflow-artifacts"


def experiment_id(folder: Path, name: str) -> str | None:
    """The client would take seconds to import."""
    with closing(sqlite3.connect(folder / DATABASE)) as database:
        found = database.execute("SELECT experiment_id FROM experiments WHERE name = ?", [name]).fetchone()
    return str(found[0]) if found else None


def follow_move(folder: Path) -> None:
    """MLflow keeps absolute addresses of artifacts, and has no call to change them once the folder has moved."""
    here = (folder / ARTIFACTS).as_uri()
    with closing(sqlite3.connect(folder / DATABASE)) as database, database:
        query = "SELECT experiment_id, artifact_location FROM experiments WHERE artifact_location LIKE ?"
        query += " OR experiment_id = 0"  # MLflow's own "Default", made in a temporary folder
        for experiment, there in database.execute(query, [f"file:%/{ARTIFACTS}"]).fetchall():
            if there != here:
                database.execute(
                    "UPDATE experiments SET artifact_location = ? WHERE experiment_id = ?", [here, experiment]
                )
                database.execute(
                    "UPDATE runs SET artifact_uri = ? || '/' || run_uuid || '/artifacts' WHERE experiment_id = ?",
                    [here, experiment],
                )
