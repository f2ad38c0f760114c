"""Functions that the driver runs on a cluster's nodes.

They are pickled by value, because a node may have no jttm, or another version.
"""

import hashlib
import importlib.metadata
import importlib.util
import shutil
import tempfile
from pathlib import Path

Installation = tuple[str | None, str | None]  # It holds jttm's version, and a digest of the code that trains.


def installation() -> Installation:
    """Describe this node's jttm. Two checkouts can share a version, and code sent by `py_modules` has none."""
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


def difference_from(driver_installation: Installation) -> str | None:
    version, code = installation()
    driver_version, driver_code = driver_installation
    if code is None:
        return "has no jttm installed"
    if code != driver_code or (version and driver_version and version != driver_version):
        return f"has jttm {version or ''} (code {code}), and the driver has jttm {driver_version} (code {driver_code})"
    return None


def find_problem(
    driver_installation: Installation, address: str, cache_name: str, probe: str, token: str, wants_gpus: bool
) -> str | None:
    """Return why this node cannot work on the study, or None if it can."""
    if difference := difference_from(driver_installation):
        return difference
    from jttm.trainables.store.storage import storage_path
    from jttm.trainables.training.hardware import gpu_problem

    if wants_gpus and (problem := gpu_problem()):
        return problem
    try:
        folder = storage_path(address) / probe
        if not (folder / token).exists():
            return f"does not see {address}; every node must have that folder at the same path, or use an s3:// URI"
        (folder / f"{token}-answer").write(b"")
    except (OSError, ValueError) as error:
        return f"cannot use {address}: {error}"
    return _find_method_problem(address, cache_name)


def _find_method_problem(address: str, cache_name: str) -> str | None:
    from jttm.trainables.errors import InputError
    from jttm.trainables.methods.study_methods import study_method
    from jttm.trainables.metrics.study_metrics import validation_scorer
    from jttm.trainables.store.store import Store

    store = Store.on_node(address, cache_name)
    try:
        for name, traits in store.manifest().methods.items():
            if (version := study_method(store, name).version) != traits["version"]:
                return f"has version {version} of the method {name}, and the driver has version {traits['version']}"
        validation_scorer(store)
    except InputError as error:
        return f"cannot load a method or metric ({error}); install it, and the packages that it imports, on every node"
    return None


def remove_cache(name: str) -> None:
    shutil.rmtree(Path(tempfile.gettempdir(), name), ignore_errors=True)
