"""What the command and its driver process tell each other, over a socket: secrets stay out of `ps` and of files."""

import json
import socket
from dataclasses import asdict, dataclass
from typing import Self

from jttm.trainables.store.records import Activity


@dataclass(frozen=True)
class DriverConfig:
    store: str
    gpus: int  # that torch can use on this machine
    ray_address: str | None
    tracking: dict[str, str | None]  # the servers' URIs, with their secrets

    def send(self, line: socket.socket) -> None:
        line.sendall(json.dumps(asdict(self)).encode() + b"\n")

    @classmethod
    def receive(cls, line: socket.socket) -> Self:
        with line.makefile("rb", buffering=0) as stream:
            return cls(**json.loads(stream.readline()))


def send_go(line: socket.socket, log: int) -> None:
    """The study is valid and its folder is ours. `log` is the descriptor to write to from now on."""
    socket.send_fds(line, [b"."], [log])


def receive_go(line: socket.socket) -> int | None:
    """The log's descriptor, or None if the command has gone."""
    return next(iter(socket.recv_fds(line, 1, 1)[1]), None)


def send_outcome(line: socket.socket, outcome: Activity) -> None:
    """The store has it too, unless the store is what failed."""
    line.sendall(json.dumps(outcome).encode())


def received_outcome(line: socket.socket) -> Activity | None:
    """Ask once the driver has ended."""
    try:
        outcome: Activity = json.loads(line.recv(2**20, socket.MSG_DONTWAIT))
    except (OSError, ValueError):
        return None
    return outcome
