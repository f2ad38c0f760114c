"""`jttm ui`: run the MLflow server on one study folder, listening on loopback only."""

import os
import socket
import sqlite3
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from jttm.analysis.report.wording import printable
from jttm.study import offline
from jttm.study.driver.processes import python_child
from jttm.study.tracking.mlflow_database import ARTIFACTS, DATABASE, experiment_id, follow_move
from jttm.study.tracking.mlflow_views import view_address
from jttm.study.tracking.sqlite import sqlite_url
from jttm.trainables.errors import InputError, StudyFailed
from jttm.trainables.store.records import Manifest
from jttm.trainables.store.store import Store

HOST = "127.0.0.1"
DEFAULT_PORT = 5000  # the same as MLflow's


def serve(store: Store, port: int | None, on_ready: Callable[[str], None]) -> None:
    """Serve the MLflow UI until interrupted, and call `on_ready` with a message that gives its address.

    If the study logs to an MLflow server, only report that server's address.
    """
    manifest = store.manifest()
    if server := manifest.spec.tracking.mlflow:
        on_ready(f"This study is on the MLflow server at {server}, in the experiment {printable(manifest.spec.name)}")
        return
    if not (store.root / DATABASE).exists():
        raise InputError(f"{store} has no mlflow.db; `jttm run` on this folder writes it")
    if store.is_local:
        _serve_folder(store.folder, manifest, port, on_ready)
        return
    # SQLite needs a local file, so a remote study is served from a temporary copy.
    artifacts = [f"{ARTIFACTS}/{name}" for name in (store.root / ARTIFACTS).stamps()]
    with tempfile.TemporaryDirectory() as copy:
        for name in [DATABASE, *artifacts]:
            (store.root / name).fetch(Path(copy, name))
        _serve_folder(Path(copy), manifest, port, on_ready)


def _serve_folder(folder: Path, manifest: Manifest, port: int | None, on_ready: Callable[[str], None]) -> None:
    """Run the server on a local folder. Raise StudyFailed if the server exits."""
    database = folder / DATABASE
    port = _find_free_port(port)
    try:
        experiment = experiment_id(folder, manifest.spec.name)
    except sqlite3.Error as error:
        raise InputError(f"{database} is damaged ({error}); `jttm run` writes it again") from error
    with suppress(sqlite3.Error):  # a read-only copy can still be browsed
        follow_move(folder)
    arguments = ["-m", "mlflow", "server", "--backend-store-uri", sqlite_url(database), "--no-serve-artifacts"]
    arguments += ["--host", HOST, "--port", str(port), "--workers", "1"]
    environment = {**os.environ, **offline.MLFLOW, "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    with (
        tempfile.TemporaryDirectory() as scratch,
        tempfile.TemporaryFile() as log,
        python_child(arguments, environment, Path(scratch), log) as server,
    ):
        while server.poll() is None and not _is_listening(port):
            time.sleep(0.2)
        if server.poll() is None:
            on_ready(_ready_message(f"http://{HOST}:{port}", experiment, bool(manifest.spec.confirm_seeds)))
        server.wait()
        log.seek(0)
        log_lines = log.read().decode(errors="replace").strip().splitlines()
        raise StudyFailed(f"the MLflow server ended with status {server.returncode}: {' '.join(log_lines[-2:])}")


def _ready_message(server: str, experiment: str | None, has_confirmation_runs: bool) -> str:
    lines = [f"The MLflow UI is at {server} (Ctrl-C ends it)"]
    if experiment:
        lines.append(f"Trials, best first: {view_address(server, experiment, 'search')}")
        if has_confirmation_runs:
            lines.append(f"Confirmation runs:  {view_address(server, experiment, 'confirm')}")
    return "\n".join(lines)


def _find_free_port(requested: int | None) -> int:
    """Return the requested port if it is free. Without a request, return DEFAULT_PORT or else any free port."""
    candidates = [DEFAULT_PORT, 0] if requested is None else [requested]
    for port in candidates:
        try:
            with socket.create_server((HOST, port)) as probe:
                return int(probe.getsockname()[1])
        except (OSError, OverflowError) as error:
            cause = error
    raise InputError(f"cannot listen on port {port} ({cause}); choose another with --port")


def _is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((HOST, port)) == 0
