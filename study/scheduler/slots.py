"""What one training takes, and how many fit on the nodes at once."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

Resources = Mapping[str, float]  # of one node, by Ray's names


@dataclass(frozen=True)
class Slots:
    cpus: float  # for one training
    gpus: float
    most: int | None = None
    is_cluster: bool = False

    @classmethod
    def of(cls, wanted: Mapping[str, Any], nodes: Sequence[Resources], is_cluster: bool) -> Self:
        gpus = min(1, max(node.get("GPU", 0) for node in nodes)) if wanted["gpus"] is None else wanted["gpus"]
        return cls(wanted["cpus"], gpus, wanted["slots"], is_cluster)

    @property
    def request(self) -> dict[str, float]:
        return {"CPU": self.cpus} | ({"GPU": self.gpus} if self.gpus else {})

    def on(self, node: Resources) -> int:
        count = _whole(node.get("CPU", 0) / self.cpus)
        return min(count, _whole(node.get("GPU", 0)) * _whole(1 / self.gpus)) if self.gpus else count

    def count(self, nodes: Sequence[Resources]) -> int:
        """At least one, so that a cluster that has lost its workers is still asked for them."""
        fitting = max(1, sum(map(self.on, nodes)))
        return min(fitting, self.most or fitting)

    def asked(self, count: int) -> int:
        """How many trainings to put to Ray. Those that wait are what makes an autoscaler add nodes."""
        return (self.most or count + math.ceil(count / 2)) if self.is_cluster else count

    def window(self, count: int, seeds: int) -> int | None:
        """How many of a method's trials may be open when TPE proposes another; see Proposer.

        Twice the slots, so that waiting for a slow trial seldom idles one. GPUs and clusters do not repeat their
        results exactly anyway, and never wait.
        """
        return None if self.gpus or self.is_cluster else math.ceil((2 * count - 1) / seeds)

    def refusal(self, nodes: Sequence[Resources]) -> str:
        """Why no node can take a training. Ray would leave it pending for ever."""
        if self.is_cluster:
            kinds = {f"{node.get('CPU', 0):g} CPUs and {node.get('GPU', 0):g} GPUs" for node in nodes}
            return (
                f"resources asks for {self.cpus:g} CPUs and {self.gpus:g} GPUs for each trial; no node has that, and "
                f"no autoscaler offers one. The cluster's nodes have {'; '.join(sorted(kinds))}"
            )
        if self.cpus > (cpus := nodes[0].get("CPU", 0)):
            return f"resources.cpus asks for {self.cpus:g} CPUs for each trial, and this machine has {cpus:g}"
        return (
            "resources.gpus asks for a GPU, and torch finds none on this machine; "
            "to train on the CPU, add --set resources.gpus=0"
        )


def _whole(number: float) -> int:
    return math.floor(number + 1e-9)
