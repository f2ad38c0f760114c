"""`jttm compare`: gather results from study folders and tables, and compare them."""

import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from jttm.analysis.confirmed import study_results
from jttm.analysis.report.summary import declared_pairs
from jttm.analysis.report.warnings import study_warnings
from jttm.analysis.report.wording import comparison_notes
from jttm.analysis.selection import Selection
from jttm.analysis.significance.comparison import compare
from jttm.analysis.significance.declared import Pairs
from jttm.analysis.significance.results import Results
from jttm.study.data.result_table import table_results
from jttm.study.io.in_memory import InMemory
from jttm.study.io.objects import is_saved_dataset
from jttm.trainables.errors import InputError
from jttm.trainables.store.files import user_path
from jttm.trainables.store.records import Manifest
from jttm.trainables.store.storage import is_uri
from jttm.trainables.store.store import Store


@dataclass(frozen=True)
class _Source:
    path: Path
    results: list[Results]
    warnings: list[str]
    manifest: Manifest | None = None


def compare_sources(
    given: Sequence[Any], pairs: Pairs | None, metrics: Sequence[str] | None, seed: int, min_group_size: int | None
) -> dict[str, Any]:
    if not given:
        raise InputError("compare needs a study folder or a table")
    if not isinstance(seed, int) or seed < 0:
        raise InputError(f"the seed must be a whole number of at least 0, not {seed!r}")
    sources = [_read(source, number) for number, source in enumerate(given, start=1)]
    names = _source_names([source.path for source in sources])
    uses = Counter(own.method for source in sources for own in source.results)
    is_ambiguous = max(uses.values()) > 1
    results = [
        replace(own, method=f"{name}:{own.method}") if is_ambiguous else own
        for name, source in zip(names, sources, strict=True)
        for own in source.results
    ]
    results = _with_min_group_size(results, sources, min_group_size)
    if len(results) < 2:
        raise InputError(f"there is nothing to compare {results[0].method} with; give another method or source")
    if len(sources) == 1 and (manifest := sources[0].manifest):
        pairs = pairs or declared_pairs(manifest, list(uses))
        metrics = metrics or manifest["settings"]["confirm"]["metrics"]
    compared = compare(results, pairs, [metrics] if isinstance(metrics, str) else metrics, seed)
    warnings = [
        f"{name}: {warning}" if len(sources) > 1 else warning
        for name, source in zip(names, sources, strict=True)
        for warning in source.warnings
    ]
    return compared | {"warnings": warnings + comparison_notes(compared["comparisons"])}


def _read(source: Any, number: int) -> _Source:
    if not isinstance(source, str | os.PathLike):
        name = f"table {number}"
        return _Source(Path(name), *table_results(InMemory(source, name)))
    path = Path(str(source).partition("://")[2]) if is_uri(source) else user_path(source).resolve()
    if not is_uri(source) and (not path.is_dir() or is_saved_dataset(path)):
        return _Source(path, *table_results(str(path)))
    store = Store(source)
    manifest, selection = store.manifest(), Selection.read(store)
    return _Source(
        path, study_results(store, selection), [*study_warnings(manifest, selection), *manifest["warnings"]], manifest
    )


def _with_min_group_size(results: list[Results], sources: Sequence[_Source], size: int | None) -> list[Results]:
    """One for all, or their worst groups would not be the same measure."""
    if size is None:
        sizes = {own.manifest["recipe"].get("min_group_size", 1) for own in sources if own.manifest}
        if len(sizes) > 1:
            raise InputError(f"the studies differ in min_group_size, {sorted(sizes)}; choose one with --min-group-size")
        size = max(sizes, default=1)
    elif not isinstance(size, int) or size < 1:
        raise InputError(f"min_group_size must be a whole number of at least 1, not {size!r}")
    return [own.with_min_group_size(size) for own in results]


def _source_names(paths: Sequence[Path]) -> list[str]:
    """As few of each path's last parts as tell them apart."""
    for length in range(1, max(len(path.parts) for path in paths) + 1):
        names = [str(Path(*path.parts[-length:])) for path in paths]
        if len(set(names)) == len(names):
            return names
    raise InputError(f"{Counter(paths).most_common(1)[0][0]} is given twice")
