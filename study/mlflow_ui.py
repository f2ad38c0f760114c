"""MLflow's own server, on one study's store and on loopback."""

import os
import socket
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from jttm.study import offline
from jttm.study.mirrors.sqlite import sqlite_url
from jttm.study.processes import python_child
from jttm.trainables.errors import InputError, StudyFailed
from jttm.trainables.store import Store

HOST = "127.0.0.1"
USUAL_PORT = 5000


def serve(store: Store, port: int | None, on_ready: Callable[[str], None]) -> None:
    """Serve until interrupted. Without a `port`: MLflow's usual one, or any free one if that is taken."""
    store.manifest()
    database = store.folder / "mlflow.db"
    if not database.is_file():
        raise InputError(f"{store.folder} has no mlflow.db; `jttm run` on this folder writes it")
    port = _free_port(port)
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
            on_ready(f"http://{HOST}:{port}")
        server.wait()
        log.seek(0)
        last_words = " ".join(log.read().decode(errors="replace").strip().splitlines()[-2:])
        raise StudyFailed(f"the MLflow server ended with status {server.returncode}: {last_words}")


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
