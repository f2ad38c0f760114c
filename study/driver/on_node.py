"""What the driver runs on a cluster's nodes. It travels by value, since a node may lack jttm or have another one."""

import hashlib
import importlib.metadata
import importlib.util
import shutil
import tempfile
from pathlib import Path

Installation = tuple[str | None, str | None]  # jttm's version, and a digest of the code that trains


def installation() -> Installation:
    """Two checkouts can share a version, and code sent by Ray's `py_modules` has none."""
    try:
        found = importlib.util.find_spec("jttm.trainables")
    except ImportError:
        found = None
    if found is None or found.origin is None:
        return None, None
    code = b"".join(path.read_bytes() for path in sorted(Path(found.origin).parent.rglob("*.py")))
    try:
        version = importlib.metadata.version("jttm")
    except importlib.metadata.PackageNotFoundError:
        version = None
    return version, hashlib.sha256(code).hexdigest()[:8]


def difference_from(drivers: Installation) -> str | None:
    version, code = installation()
    if code is None:
        return "has no jttm installed"
    if code != drivers[1] or (version and drivers[0] and version != drivers[0]):
        return f"has jttm {version or ''} (code {code}), and the driver has jttm {drivers[0]} (code {drivers[1]})"
    return None


def objection(drivers: Installation, address: str, probe: str, token: str) -> str | None:
    """Why this node cannot work on the study, if it cannot."""
    if difference := difference_from(drivers):
        return difference
    from jttm.trainables.store.storage import storage_path

    try:
        folder = storage_path(address) / probe
        if not (folder / token).exists():
            return f"does not see {address}; every node must have that folder at the same path, or use an s3:// URI"
        (folder / f"{token}-answer").write(b"")
    except (OSError, ValueError) as error:
        return f"cannot use {address}: {error}"
    return None


def remove_cache(name: str) -> None:
    shutil.rmtree(Path(tempfile.gettempdir(), name), ignore_errors=True)
