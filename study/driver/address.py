"""Validate the address of the Ray cluster that a study runs on."""

import os
import socket

from jttm.trainables.errors import InputError

CONNECT_SECONDS = 10.0


def cluster_address(given: str | None) -> str | None:
    """Return the cluster's address, or None to start Ray locally. `ray job submit` sets RAY_ADDRESS."""
    address = given or os.environ.get("RAY_ADDRESS") or "local"
    if address == "local":
        return None
    if "://" in address:
        raise InputError(
            f"the Ray address {address} is one for Ray Client or the dashboard; give the head's HOST:PORT on one of "
            "the cluster's nodes, or send the command there with `ray job submit`"
        )
    if address != "auto":
        host, _, port = address.rpartition(":")
        if not host or not port.isdecimal():
            raise InputError(f"a Ray address is HOST:PORT, `auto` or `local`, not {address!r}")
        try:  # Ray itself would keep trying for many minutes
            socket.create_connection((host.strip("[]"), int(port)), CONNECT_SECONDS).close()
        except (OSError, OverflowError, UnicodeError) as error:
            raise InputError(f"no Ray head answers at {address}: {error}") from error
    return address
