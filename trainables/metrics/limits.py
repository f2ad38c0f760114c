"""The bounds that `search.constraints` and `search.max_average_drop` set on a method's best trial."""

from collections.abc import Sequence
from typing import NamedTuple

from jttm.trainables.spec import Search
from jttm.trainables.store.records import Trial


class Limit(NamedTuple):
    name: str  # The limit comes from this setting.
    metric: str
    bound: float
    is_upper: bool = False


Limits = Sequence[Limit]


def depends_on_erm(search: Search) -> bool:
    """Return whether any limit is measured from ERM's best trial."""
    relative = [bound for each in search.constraints.values() for bound in (each.max_below_erm, each.max_above_erm)]
    return any(bound is not None for bound in [search.max_average_drop, *relative])


def limits_of(search: Search, erm: Trial | None) -> list[Limit]:
    """Return the limits. Those measured from ERM are left out if its best trial, `erm`, lacks the metric."""
    bounds = [("max_average_drop", "average", "max_below_erm", search.max_average_drop)]
    for metric, constraint in search.constraints.items():
        bounds += [(f"constraints.{metric}.{key}", metric, key, value) for key, value in vars(constraint).items()]
    limits = []
    for name, metric, kind, value in bounds:
        base = 0.0 if kind in ("min", "max") else erm and metric_of(erm, metric)
        if value is not None and isinstance(base, int | float):
            bound = base - value if kind == "max_below_erm" else base + value
            limits.append(Limit(name, metric, bound, is_upper=kind in ("max", "max_above_erm")))
    return limits


def metric_of(trial: Trial, metric: str) -> float | None:
    """Return a complete trial's mean of a metric on the validation split."""
    if metric in ("worst_group", "average") and (scores := trial["validation"]):
        return scores["worst_group"] if metric == "worst_group" else scores["average"]
    return trial["metrics"].get("validation", {}).get(metric)


def excesses(trial: Trial, limits: Limits) -> dict[str, float]:
    """Return by how much a complete trial passes each limit. A positive value violates it, as an undefined metric does.

    The values are rounded, so that floating-point error does not reject a trial that is exactly at a limit.
    """
    by_name = {}
    for limit in limits:
        value = metric_of(trial, limit.metric)
        excess = 1.0 if value is None else value - limit.bound if limit.is_upper else limit.bound - value
        by_name[limit.name] = round(excess, 12)
    return by_name


def qualifies(trial: Trial, limits: Limits) -> bool:
    """Return whether the trial is complete and within the limits."""
    return bool(trial["validation"]) and all(excess <= 0 for excess in excesses(trial, limits).values())
