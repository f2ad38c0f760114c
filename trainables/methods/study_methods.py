"""The methods of a study folder, and the copy of users' method files that a cluster's workers import."""

import ast
import zipfile
from collections.abc import Iterator
from pathlib import Path

from jttm.trainables.errors import InputError, unknown_name
from jttm.trainables.methods.base import Method
from jttm.trainables.methods.builtin import METHODS
from jttm.trainables.methods.loading import ClassPath, load_method
from jttm.trainables.store.records import Manifest
from jttm.trainables.store.store import Store

ARCHIVE = "methods.zip"


def study_method(store: Store, name: str) -> Method:
    """Return the built-in method or the study's own method of that name."""
    if name in METHODS:
        return METHODS[name]
    listed = store.manifest().methods
    if name not in listed:
        raise InputError(unknown_name("method", name, dict.fromkeys([*listed, *METHODS])))
    return load_method(source_for(store, listed[name]["source"]))


def source_for(store: Store, source: str) -> str:
    """Return where this process imports a method or metric from. A cluster's worker uses the study folder's copy."""
    path = ClassPath.parse(source)
    if path and path.folder and store.is_on_cluster_node:
        return str(path._replace(folder=str(store.method_code().source / ARCHIVE)))
    return source


def copy_method_files(store: Store, manifest: Manifest) -> None:
    """Store the Python files of the methods and metrics that come from a folder, and the neighbours that they import.

    Workers import that copy, so the nodes of a cluster need not see the user's folder.
    """
    files: dict[str, Path] = {}
    sources = [*(traits["source"] for traits in manifest.methods.values()), *manifest.spec.metrics]
    for path in map(ClassPath.parse, sources):
        if path and path.folder:
            for file in _imported_files(path.module, Path(path.folder)):
                name = file.relative_to(path.folder).as_posix()
                if files.setdefault(name, file) != file:
                    raise InputError(f"methods: {files[name]} and {file} have the same module name; rename one")
    store.method_code().remove()
    if files:
        with store.method_code().drafted() as draft:
            _write_archive(draft / ARCHIVE, files)


def _write_archive(target: Path, files: dict[str, Path]) -> None:
    with zipfile.ZipFile(target, "w", strict_timestamps=False) as archive:
        for folder in sorted({parent.as_posix() for name in files for parent in Path(name).parents} - {"."}):
            archive.mkdir(folder)  # Without this entry, Python finds no package that lacks __init__.py.
        for name, file in sorted(files.items()):
            archive.write(file, name)


def _imported_files(module: str, folder: Path) -> set[Path]:
    """Return the module's file and, recursively, the files in `folder` that its import statements name."""
    found: set[Path] = set()
    pending = [module.split(".")]
    while pending:
        parts = pending.pop()
        for depth in range(1, len(parts) + 1):
            stem = Path(folder, *parts[:depth])
            for file in (stem.with_name(f"{stem.name}.py"), stem / "__init__.py"):
                if file.is_file() and file not in found:
                    found.add(file)
                    pending += _imports_in(file, package=file.parent.relative_to(folder).parts)
    return found


def _imports_in(file: Path, package: tuple[str, ...]) -> Iterator[list[str]]:
    """Yield the parts of each dotted name that the file imports."""
    try:
        tree = ast.parse(file.read_bytes())
    except SyntaxError as error:
        raise InputError(f"methods: {file}, line {error.lineno}: {error.msg}") from error
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            base = package[: len(package) - node.level + 1] if node.level else ()
            parent = node.module.split(".") if node.module else []
            yield from ([*base, *parent, alias.name] for alias in node.names)
