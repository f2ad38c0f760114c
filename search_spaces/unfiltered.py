"""JTT as a corner of JTT-m's space: the threshold at which no error is left out."""

from collections.abc import Iterable

from jttm.search_spaces.dimensions import Space, nearest
from jttm.search_spaces.race import Race
from jttm.trainables.parameters import Params
from jttm.trainables.spec import ThresholdScale
from jttm.trainables.store.records import Estimate, Trial

UNFILTERED_METHOD = "jtt"
FILTERING_METHODS = ("jtt-m", "jtt-random")
THRESHOLD = "mahalanobis_threshold"
NO_FILTER = {"quantile": 1.0, "error_share": 0.0}  # On each scale, this threshold leaves out no error.


def no_filter(method: str, space: Space, scale: ThresholdScale) -> Params | None:
    """Return the parameter that turns the method's filter off, if its space holds that value among others."""
    if method not in FILTERING_METHODS or scale not in NO_FILTER or space[THRESHOLD].single():
        return None
    value = NO_FILTER[scale]
    return {THRESHOLD: value} if nearest(space[THRESHOLD], value) == value else None


def as_unfiltered(trials: Iterable[Trial], filter_off: Params) -> list[Trial]:
    """Return JTT's trials or race runs as points of JTT-m's space."""
    return [trial | {"params": {**trial["params"], **filter_off}} for trial in trials]


def filter_gain(race: Race, filter_off: Params) -> Estimate | None:
    """Estimate what the filter adds at the best trial that leaves out errors. Return None if no trial does."""
    best = race.best_of(trial for trial in race.trials if trial["outliers"] and trial["outliers"]["total"])
    return race.difference(best["params"], {**best["params"], **filter_off}) if best else None
