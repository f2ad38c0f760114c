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
from jttm.analysis.results import Compared, Significance
from jttm.analysis.selection import Selection
from jttm.analysis.significance.comparison import compare
from jttm.analysis.significance.declared import Pairs, all_pairs, check_metrics, check_pairs
from jttm.analysis.significance.results import HEADLINE_METRICS, Results
from jttm.study.data.result_table import read_result_table
from jttm.study.io.in_memory import InMemory, is_saved_dataset
from jttm.trainables.errors import InputError
from jttm.trainables.store.files import user_path
from jttm.trainables.store.records import Manifest
from jttm.trainables.store.storage import is_uri
from jttm.trainables.store.store import Store


@dataclass(frozen=True)
class _Source:
    """The results of one study folder or table."""

    path: Path  # used only to name the source
    results: list[Results]
    warnings: list[str]
    manifest: Manifest | None = None  # None for a table
    looks: int = 1  # at its test split


def compare_sources(
    given: Sequence[Any], pairs: Pairs | None, metrics: Sequence[str] | None, seed: int, min_group_size: int | None
) -> Compared:
    """Return what `jttm compare --json` prints. For a single study, `pairs` and `metrics` default to its settings."""
    if not given:
        raise InputError("compare needs a study folder or a table")
    if not isinstance(seed, int) or seed < 0:
        raise InputError(f"the seed must be a whole number of at least 0, not {seed!r}")
    sources = [_read_source(source, number) for number, source in enumerate(given, start=1)]
    names = _source_names([source.path for source in sources])
    # Worst-group accuracies are comparable only if the same groups count.
    min_group_size = _choose_min_group_size(sources, min_group_size)
    results = [result.with_min_group_size(min_group_size) for result in _gather_results(sources, names)]
    no_value = frozenset(group for result in results if result.rows for group in result.rows.no_value)
    results = [result.with_no_value(no_value) for result in results]
    if len(results) < 2:
        raise InputError(f"there is nothing to compare {results[0].method} with; give another method or source")

    if isinstance(metrics, str):
        metrics = [metrics]
    looks = max(source.looks for source in sources)
    if len(sources) == 1 and (manifest := sources[0].manifest):
        compared = _compare_in_study(manifest, results, pairs, metrics, seed, looks)
    else:
        compared = compare(results, pairs or _corrected_pairs(sources, names), metrics, seed, looks)

    warnings = []
    for name, source in zip(names, sources, strict=True):
        prefix = f"{name}: " if len(sources) > 1 else ""
        warnings += [prefix + warning for warning in source.warnings]
    return {**compared, "warnings": warnings + comparison_notes(compared["comparisons"])}


def _compare_in_study(
    manifest: Manifest,
    results: list[Results],
    pairs: Pairs | None,
    metrics: Sequence[str] | None,
    seed: int,
    looks: int,
) -> Significance:
    """Compare as the study declared. What is asked for now is adjusted for all that could have been asked for.

    The scores are known by now, so a comparison that is picked from them is no better than the best of all.
    """
    methods = [result.method for result in results]
    declared, declared_metrics = declared_pairs(manifest, methods), manifest.spec.confirm.metrics
    pairs, metrics = pairs or declared, metrics or declared_metrics
    check_pairs(pairs, methods, "pairs")
    check_metrics(metrics, list(results[0].metrics), "metrics")
    asked = set(map(frozenset, pairs))
    possible = declared if asked <= set(map(frozenset, declared)) else all_pairs(methods)
    possible_metrics = declared_metrics
    if not set(metrics) <= set(declared_metrics):
        is_headline = set(metrics) <= {*declared_metrics, *HEADLINE_METRICS}
        possible_metrics = [*declared_metrics, *(HEADLINE_METRICS if is_headline else results[0].metrics)]
    all_asked = [*pairs, *(pair for pair in possible if frozenset(pair) not in asked)]
    compared = compare(results, all_asked, list(dict.fromkeys([*metrics, *possible_metrics])), seed, looks)
    compared["t_tests"] = compared["t_tests"][: len(pairs)]
    compared["comparisons"] = [
        each for each in compared["comparisons"] if each["metric"] in metrics and {each["a"], each["b"]} in asked
    ]
    return compared


def _corrected_pairs(sources: Sequence[_Source], names: Sequence[str]) -> Pairs | None:
    """If two studies differ in data.corrections, pair each method of the second with the same one of the first."""
    sheets = [source.manifest.spec.data.corrections for source in sources if source.manifest]
    if len(sources) != 2 or len(set(sheets)) != 2:
        return None
    first, second = ([result.method for result in source.results] for source in sources)
    return [[f"{names[1]}:{method}", f"{names[0]}:{method}"] for method in second if method in first] or None


def _read_source(source: Any, number: int) -> _Source:
    """Read a study folder, a table's file, or a table in memory, which is named "table NUMBER"."""
    if not isinstance(source, str | os.PathLike):
        name = f"table {number}"
        return _Source(Path(name), *read_result_table(InMemory(source, name)))
    if is_uri(source):
        path = Path(str(source).partition("://")[2])
    else:
        path = user_path(source).resolve()
        if not path.is_dir() or is_saved_dataset(path):
            return _Source(path, *read_result_table(str(path)))
    store = Store(source)
    manifest = store.manifest()
    selection = Selection.read(store)
    results = study_results(store, selection)
    warnings = [*study_warnings(manifest, selection), *manifest.warnings]
    return _Source(path, results, warnings, manifest, selection.looks)


def _gather_results(sources: Sequence[_Source], names: Sequence[str]) -> list[Results]:
    """Return the results of all sources. If two sources have the same method, name every method "SOURCE:METHOD"."""
    results = [result for source in sources for result in source.results]
    if len({result.method for result in results}) == len(results):
        return results
    return [
        replace(result, method=f"{name}:{result.method}")
        for name, source in zip(names, sources, strict=True)
        for result in source.results
    ]


def _choose_min_group_size(sources: Sequence[_Source], requested: int | None) -> int:
    """Return the requested size, or else the size that all the studies share, or 1 if there are only tables."""
    if requested is not None:
        if not isinstance(requested, int) or requested < 1:
            raise InputError(f"min_group_size must be a whole number of at least 1, not {requested!r}")
        return requested
    sizes = {source.manifest.spec.min_group_size for source in sources if source.manifest}
    if len(sizes) > 1:
        raise InputError(f"the studies differ in min_group_size, {sorted(sizes)}; choose one with --min-group-size")
    return max(sizes, default=1)


def _source_names(paths: Sequence[Path]) -> list[str]:
    """Name the paths by their last parts, using as few parts as make the names distinct."""
    max_length = max(len(path.parts) for path in paths)
    for length in range(1, max_length + 1):
        names = [str(Path(*path.parts[-length:])) for path in paths]
        if len(set(names)) == len(names):
            return names
    repeated, _ = Counter(paths).most_common(1)[0]
    raise InputError(f"{repeated} is given twice; give each source once")
