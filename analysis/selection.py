"""Which trial wins a method's search, and which training may be exported. Validation alone decides."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple, Self

from jttm.trainables.metrics.scores import rank_key, shortfall
from jttm.trainables.store.records import Manifest, Scores, Trial
from jttm.trainables.store.store import Store


class Trained(NamedTuple):
    """One seed of a complete trial."""

    trial: Trial
    seed: int
    key: str
    validation: Scores


@dataclass(frozen=True)
class Selection:
    trials: Sequence[Trial]
    floor: float | None  # the least average that search.max_average_drop allows
    best_trials: dict[str, Trial]  # a method without a trial that qualifies is absent
    confirmations: dict[str, list[Trial]]  # of each winner, by seed
    has_former_best_trials: bool  # that met the test split

    @classmethod
    def read(cls, store: Store) -> Self:
        return cls.of(store.manifest(), store.trials(), store.trials("confirm"))

    @classmethod
    def of(cls, manifest: Manifest, trials: Sequence[Trial], confirmations: Sequence[Trial]) -> Self:
        floor = average_floor(trials, manifest["settings"]["search"]["max_average_drop"])
        best = {
            method: best_trial(trials, method, None if method == "erm" else floor) for method in manifest["searches"]
        }
        best_trials = {method: trial for method, trial in best.items() if trial}
        by_seed = sorted(confirmations, key=lambda trial: trial["seeds"])
        own = {
            method: [trial for trial in by_seed if (trial["method"], trial["number"]) == (method, winner["number"])]
            for method, winner in best_trials.items()
        }
        tested = sum(bool(trial["test"]) for trial in confirmations)
        return cls(trials, floor, best_trials, own, tested > sum(bool(trial["test"]) for trial in chain(*own.values())))

    def confirmed(self, method: str) -> list[Trial]:
        return [trial for trial in self.confirmations.get(method, []) if trial["state"] == "complete"]

    def exportable(self) -> dict[str, Trained]:
        """Each method's confirmation run that is best on validation; without one, its winner's best seed."""
        return {
            method: max(_trained(self.confirmed(method) or [winner]), key=lambda run: rank_key(run.validation))
            for method, winner in self.best_trials.items()
        }


def best_trial(trials: Iterable[Trial], method: str, floor: float | None = None) -> Trial | None:
    """By the rule that chooses epochs; of equal trials, the earliest."""
    ranked = [
        (rank_key(scores), -trial["number"], trial)
        for trial in trials
        if trial["method"] == method and (scores := trial["validation"]) and shortfall(scores, floor) <= 0
    ]
    return max(ranked, key=lambda entry: entry[:2])[2] if ranked else None


def average_floor(trials: Iterable[Trial], max_drop: float | None) -> float | None:
    erm = None if max_drop is None else best_trial(trials, "erm")
    return erm["validation"]["average"] - max_drop if erm and erm["validation"] and max_drop is not None else None


def front(trials: Iterable[Trial]) -> list[Trial]:
    """The trials that no other beats on both worst group and average, from the best worst group down."""
    scored = [(rank_key(trial["validation"]), trial) for trial in trials if trial["validation"]]
    kept: list[tuple[tuple[float, float], Trial]] = []
    for point, trial in sorted(scored, key=lambda entry: entry[0], reverse=True):
        if not kept or point[1] > kept[-1][0][1] or point == kept[-1][0]:
            kept.append((point, trial))
    return [trial for _, trial in kept]


def _trained(trials: Iterable[Trial]) -> list[Trained]:
    return [
        Trained(trial, *run)
        for trial in trials
        for run in zip(trial["seeds"], trial["runs"], trial["by_seed"], strict=True)
    ]
