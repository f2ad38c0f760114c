"""The messages between the command and its driver. They go over a socket, to keep secrets out of `ps` and files."""

import json
import socket
from dataclasses import dataclass
from typing import Self

from jttm.trainables.spec import Resources, Tracking, from_keys, to_keys
from jttm.trainables.store.records import Activity


@dataclass(frozen=True)
class DriverConfig:
    store: str
    gpus: int  # Only the GPUs that torch can use on this machine count.
    ray_address: str | None
    tracking: Tracking  # Unlike those in the manifest, these URIs have their secrets.
    dashboard: bool
    # The first worker starts with these, before the study is resolved.
    resources: Resources
    needs_transformers: bool

    def send(self, connection: socket.socket) -> None:
        connection.sendall(json.dumps(to_keys(self)).encode() + b"\n")

    @classmethod
    def receive(cls, connection: socket.socket) -> Self:
        with connection.makefile("rb", buffering=0) as stream:
            return from_keys(cls, json.loads(stream.readline()))


def send_go(connection: socket.socket, log: int) -> None:
    """Tell the driver that the study is valid and its folder is locked. `log` is the file descriptor to log to."""
    socket.send_fds(connection, [b"."], [log])


def receive_go(connection: socket.socket) -> int | None:
    """Return the log's file descriptor, or None if the command has exited."""
    return next(iter(socket.recv_fds(connection, 1, 1)[1]), None)


def send_outcome(connection: socket.socket, outcome: Activity) -> None:
    """Send how the study ended. The study folder records that too, but it may be what failed."""
    connection.sendall(json.dumps(outcome).encode())


def received_outcome(connection: socket.socket) -> Activity | None:
    """Return the outcome, or None if the driver sent none. Call it after the driver has exited."""
    try:
        outcome: Activity = json.loads(connection.recv(2**20, socket.MSG_DONTWAIT))
    except (OSError, ValueError):
        return None
    return outcome
