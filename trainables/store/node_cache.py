"""A study folder as a cluster's node opens it, with a cache among the node's temporary files."""

import os
import tempfile
from pathlib import Path

from jttm.trainables.store.store import Store


def node_store(address: str, cache_name: str) -> Store:
    folder = Path(tempfile.gettempdir(), cache_name)
    folder.mkdir(mode=0o700, exist_ok=True)
    if folder.lstat().st_uid != os.getuid():
        raise PermissionError(f"{folder} belongs to another user")
    return Store(address, folder)
