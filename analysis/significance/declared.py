"""Validate the pairs and metrics to compare. Users list them in advance, as each one raises all adjusted p-values."""

import itertools
from collections.abc import Sequence

from jttm.trainables.errors import InputError, unknown_name

Pairs = Sequence[Sequence[str]]


def all_pairs(methods: Sequence[str]) -> list[list[str]]:
    """Pair each method with each earlier one."""
    return [[later, earlier] for earlier, later in itertools.combinations(methods, 2)]


def check_pairs(pairs: Pairs, methods: Sequence[str], where: str) -> None:
    """Raise InputError, naming the setting `where`, if a pair is malformed, unknown or repeated."""
    for pair in pairs:
        if isinstance(pair, str) or len(set(pair)) != 2 or len(pair) != 2:
            raise InputError(f"{where}: {pair!r} is not a pair of two different methods")
        for method in pair:
            if method not in methods:
                raise InputError(f"{where}: {unknown_name('method', method, methods)}")
    if len({frozenset(pair) for pair in pairs}) < len(pairs):
        raise InputError(f"{where} lists a pair twice")


def check_metrics(metrics: Sequence[str], known: Sequence[str], where: str) -> None:
    """Raise InputError, naming the setting `where`, if a metric is unknown or repeated."""
    for metric in metrics:
        if metric not in known:
            raise InputError(f"{where}: {unknown_name('metric', metric, known)}")
    if len(set(metrics)) < len(metrics):
        raise InputError(f"{where} lists a metric twice")
