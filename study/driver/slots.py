"""How many trials fit on the machine at once."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

from jttm.trainables.errors import InputError


@dataclass(frozen=True)
class Slots:
    count: int
    cpus: float  # for one trial
    gpus: float

    @classmethod
    def fitting(cls, wanted: Mapping[str, Any], available: Mapping[str, float]) -> Self:
        """Refuse a request that cannot be met: Ray would leave it pending for ever."""
        has_cpus, has_gpus = available.get("CPU", 0), available.get("GPU", 0)
        cpus = wanted["cpus"]
        gpus = min(1, has_gpus) if wanted["gpus"] is None else wanted["gpus"]
        if cpus > has_cpus:
            raise InputError(f"resources.cpus asks for {cpus:g} CPUs for each trial, and this machine has {has_cpus:g}")
        if gpus > has_gpus:
            raise InputError(
                "resources.gpus asks for a GPU, and torch finds none on this machine; "
                "to train on the CPU, add --set resources.gpus=0"
            )
        count = _whole(has_cpus / cpus)
        return cls(min(count, _whole(has_gpus) * _whole(1 / gpus)) if gpus else count, cpus, gpus)

    def window(self, seeds: int) -> int | None:
        """How many of a method's trials may be open when TPE proposes another; see Proposer.

        Twice the slots, so that waiting for a slow trial seldom idles one. GPUs do not repeat their results
        exactly anyway, and never wait.
        """
        return None if self.gpus else math.ceil((2 * self.count - 1) / seeds)


def _whole(number: float) -> int:
    return math.floor(number + 1e-9)
