"""MLflow's own server, on one study's store and on loopback."""

import os
import socket
import sqlite3
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from jttm.analysis.report.wording import printable
from jttm.study.driver import offline
from jttm.study.driver.processes import python_child
from jttm.study.tracking.mlflow_database import ARTIFACTS, DATABASE, experiment_id, follow_move
from jttm.study.tracking.mlflow_views import view_address
from jttm.study.tracking.sqlite import sqlite_url
from jttm.trainables.errors import InputError, StudyFailed
from jttm.trainables.store.records import Manifest
from jttm.trainables.store.store import Store

HOST = "127.0.0.1"
USUAL_PORT = 5000


def serve(store: Store, port: int | None, on_ready: Callable[[str], None]) -> None:
    """Serve until interrupted. Without a `port`: MLflow's usual one, or any free one if that is taken."""
    manifest = store.manifest()
    if server := manifest["settings"].get("tracking", {}).get("mlflow"):
        on_ready(f"This study is on the MLflow server at {server}, in the experiment {printable(manifest['name'])}")
        return
    if not (store.root / DATABASE).exists():
        raise InputError(f"{store} has no mlflow.db; `jttm run` on this folder writes it")
    if store.is_local:
        _serve_folder(store.folder, manifest, port, on_ready)
        return
    with tempfile.TemporaryDirectory() as copy:
        for name in [DATABASE, *(f"{ARTIFACTS}/{name}" for name in (store.root / ARTIFACTS).stamps())]:
            (store.root / name).fetch(Path(copy, name))
        _serve_folder(Path(copy), manifest, port, on_ready)


def _serve_folder(folder: Path, manifest: Manifest, port: int | None, on_ready: Callable[[str], None]) -> None:
    database = folder / DATABASE
    port = _free_port(port)
    try:
        experiment = experiment_id(folder, manifest["name"])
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
        while server.poll() is None and not _answers(port):
            time.sleep(0.2)
        if server.poll() is None:
            on_ready(_welcome(f"http://{HOST}:{port}", experiment, bool(manifest["confirm_seeds"])))
        server.wait()
        log.seek(0)
        last_words = " ".join(log.read().decode(errors="replace").strip().splitlines()[-2:])
        raise StudyFailed(f"the MLflow server ended with status {server.returncode}: {last_words}")


def _welcome(server: str, experiment: str | None, is_confirmed: bool) -> str:
    lines = [f"The MLflow UI is at {server} (Ctrl-C ends it)"]
    if experiment:
        lines.append(f"Trials, best first: {view_address(server, experiment, 'search')}")
        if is_confirmed:
            lines.append(f"Confirmation runs:  {view_address(server, experiment, 'confirm')}")
    return "\n".join(lines)


def _free_port(wanted: int | None) -> int:
    for port in [USUAL_PORT, 0] if wanted is None else [wanted]:
        try:
            with socket.create_server((HOST, port)) as probe:
                return int(probe.getsockname()[1])
        except (OSError, OverflowError) as error:
            cause = error
    raise InputError(f"cannot listen on port {port}: {cause}")


def _answers(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((HOST, port)) == 0
