"""Load a method from its source: a built-in name, an entry point's name, or `module:Class`.

The module of `module:Class` is imported from the environment. `/folder/module:Class` is imported from that folder.
"""

import importlib
import importlib.util
import sys
from collections.abc import Sequence
from importlib.machinery import PathFinder
from importlib.metadata import entry_points
from pathlib import Path
from types import ModuleType
from typing import NamedTuple

from jttm.trainables.errors import InputError, unknown_name
from jttm.trainables.methods.base import Method
from jttm.trainables.methods.builtin import METHODS
from jttm.trainables.methods.declaration import check_declaration
from jttm.trainables.methods.hooks import describe_error
from jttm.trainables.store.migrations import RENAMED_METHODS

ENTRY_POINT_GROUP = "jttm.methods"

_loaded_methods: dict[str, Method] = {}  # Each source is loaded once.
_added_folders: list[str] = []  # This module added these entries to sys.path.
_folder_modules: set[str] = set()  # This module imported these top-level modules from a folder.


class ClassPath(NamedTuple):
    """The parts of `[/folder/]module:Class`."""

    folder: str | None
    module: str
    class_name: str

    @classmethod
    def parse(cls, source: str) -> "ClassPath | None":
        """Return None for a plain name."""
        location, colon, class_name = source.rpartition(":")
        if not colon:
            return None
        path = Path(location.strip())
        folder = str(path.parent) if len(path.parts) > 1 else None
        return cls(folder, path.name.removesuffix(".py"), class_name.strip())

    @property
    def top_module(self) -> str:
        return self.module.partition(".")[0]

    @property
    def short(self) -> str:
        """`module:Class`, for messages."""
        return f"{self.module}:{self.class_name}"

    def __str__(self) -> str:
        return str(Path(self.folder, self.short)) if self.folder else self.short


def locate_source(entry: str, folders: Sequence[Path], key: str) -> str:
    """Return the source for an entry of `methods` or `metrics`. A module in `folders` goes before an installed one."""
    path = ClassPath.parse(entry)
    if path is None:
        return entry
    if not all(part.isidentifier() for part in [*path.module.split("."), path.class_name]):
        form = "module:Class, as in my_module:MyMethod" if key == "methods" else "module:function"
        raise InputError(f"{key}: {entry!r} is not of the form {form}")
    if path.module == "__main__":
        raise InputError(f"{key}: workers cannot import {entry}; move it to a file beside the study file")
    for folder in folders:
        parent = (folder / Path(path.folder or "").expanduser()).resolve()
        stem = Path(parent, *path.module.split("."))
        if stem.with_suffix(".py").is_file() or (stem / "__init__.py").is_file():
            return str(path._replace(folder=str(parent)))
    if path.folder:
        raise InputError(f"{key}: cannot load {entry}: there is no file {stem}.py")
    return str(path)


def load_method(source: str) -> Method:
    """Return the method, and import its code on the first call. Raise InputError if that fails."""
    if source in METHODS:
        return METHODS[source]
    if source not in _loaded_methods:
        _loaded_methods[source] = _import_method(ClassPath.parse(source) or _find_entry_point(source))
    return _loaded_methods[source]


def forget_loaded_methods() -> None:
    """Make the next `load_method` read its files again. They may have been edited, or belong to another study."""
    for name, module in list(sys.modules.items()):
        if name.partition(".")[0] in _folder_modules or _is_from_added_folder(name, module):
            del sys.modules[name]
    sys.path[:] = [entry for entry in sys.path if entry not in _added_folders]
    _loaded_methods.clear()
    _added_folders.clear()
    _folder_modules.clear()
    importlib.invalidate_caches()


def _is_from_added_folder(name: str, module: ModuleType) -> bool:
    if not _added_folders or name == "__main__":
        return False
    file = str(getattr(module, "__dict__", {}).get("__file__"))
    stems = [str(Path(folder, *name.split("."))) for folder in _added_folders]
    return any(file in (f"{stem}.py", str(Path(stem, "__init__.py"))) for stem in stems)


def _find_entry_point(name: str) -> ClassPath:
    registered = entry_points(group=ENTRY_POINT_GROUP)
    found = {ClassPath(None, point.module, point.attr or "") for point in registered.select(name=name)}
    if name in RENAMED_METHODS:
        raise InputError(f"methods: {name} is now called {RENAMED_METHODS[name]}; write that name")
    if not found:
        known = [*METHODS, *sorted(registered.names)]
        raise InputError(f"methods: {unknown_name('method', name, known)}. For your own method, write module:Class")
    if len(found) > 1:
        choices = " or ".join(sorted(map(str, found)))
        raise InputError(f"methods: several installed packages register {name!r}; write {choices} in its place")
    return found.pop()


def import_module(path: ClassPath, kind: str) -> ModuleType:
    """Import the module of a user's method or metric. Raise InputError if that fails."""
    try:
        if path.folder:
            _import_from_folder(path.top_module, path.folder)
        return importlib.import_module(path.module)
    except (Exception, SystemExit) as error:  # The user's module may raise anything.
        is_absent = isinstance(error, ModuleNotFoundError) and error.name == path.top_module
        advice = f"; put {path.top_module}.py beside the study file, or install it" if is_absent else ""
        raise InputError(f"cannot import the {kind} {path.short}: {describe_error(error)}{advice}") from error


def _import_method(path: ClassPath) -> Method:
    module = import_module(path, "method")
    classes = {
        name: value
        for name, value in vars(module).items()
        if isinstance(value, type) and issubclass(value, Method) and value is not Method
    }
    if path.class_name not in classes:
        if hasattr(module, path.class_name):
            raise InputError(f"the method {path.short} must be a subclass of jttm.Method")
        hint = f"; it defines {', '.join(classes)}" if classes else ""
        raise InputError(f"cannot import the method {path.short}: {path.module} has no class {path.class_name!r}{hint}")
    try:
        method = classes[path.class_name]()
    except Exception as error:
        raise InputError(f"cannot create the method {path.short} without arguments: {describe_error(error)}") from error
    check_declaration(method, path.short)
    return method


def _import_from_folder(name: str, folder: str) -> None:
    """Import a top-level module from `folder`, even if the environment has another of that name.

    The folder goes last on sys.path. The module can then import its neighbours, and they hide no installed package.
    """
    spec = PathFinder.find_spec(name, [folder])
    if spec is None:
        raise ModuleNotFoundError(f"No module named {name!r} in {folder}", name=name)
    if name in sys.modules and getattr(sys.modules[name], "__file__", None) != spec.origin:
        raise ImportError(f"another module named {name!r} is already imported; rename your file")
    if folder not in sys.path:
        sys.path.append(folder)
        _added_folders.append(folder)
    if name in sys.modules:
        return
    _folder_modules.add(name)
    sys.modules[name] = importlib.util.module_from_spec(spec)
    try:
        if spec.loader:
            spec.loader.exec_module(sys.modules[name])
    except BaseException:
        _folder_modules.remove(name)
        del sys.modules[name]
        raise
