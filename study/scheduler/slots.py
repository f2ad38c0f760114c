"""Count the slots: how many runs fit on the nodes at once."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

from jttm.trainables.spec import Resources

Node = Mapping[str, float]  # A node's resources have Ray's names, such as "CPU".


@dataclass(frozen=True)
class Slots:
    """The CPUs and GPUs of one run, and the user's limit on runs at once."""

    cpus: float
    gpus: float
    limit: int | None = None
    is_cluster: bool = False
    may_share_gpus: bool = False  # `resources.tuned` is on, and the user left `resources.gpus` to jttm.

    @classmethod
    def of(cls, resources: Resources, nodes: Sequence[Node], is_cluster: bool) -> Self:
        gpus = min(1, max(node.get("GPU", 0) for node in nodes)) if resources.gpus is None else resources.gpus
        may_share_gpus = resources.gpus is None and resources.tuned
        return cls(resources.cpus, gpus, resources.slots, is_cluster, may_share_gpus)

    @property
    def request(self) -> dict[str, float]:
        return {"CPU": self.cpus} | ({"GPU": self.gpus} if self.gpus else {})

    def on(self, node: Node) -> int:
        count = _floor(node.get("CPU", 0) / self.cpus)
        return min(count, _floor(node.get("GPU", 0)) * _floor(1 / self.gpus)) if self.gpus else count

    def count(self, nodes: Sequence[Node]) -> int:
        """Return the number of slots. It is at least 1, so that a cluster without workers is still asked for one."""
        fitting = max(1, sum(map(self.on, nodes)))
        return min(fitting, self.limit or fitting)

    def asked(self, count: int) -> int:
        """Return how many jobs to submit to Ray. An autoscaler adds nodes only when some are pending."""
        return (self.limit or count + math.ceil(count / 2)) if self.is_cluster else count

    def window(self, count: int, seeds: int) -> int | None:
        """Return how many of a method's trials may be open when TPE suggests another. See `Searcher.suggest`.

        It is twice the slots, so that a slow trial seldom leaves a slot idle. Results on GPUs and clusters are not
        exactly reproducible anyway, so there it is None, and the search never waits.
        """
        return None if self.gpus or self.is_cluster else math.ceil((2 * count - 1) / seeds)

    def refusal(self, nodes: Sequence[Node]) -> str:
        """Return the error message for when no node can take a run. Ray would leave it pending for ever."""
        if self.is_cluster:
            kinds = {_amounts(node.get("CPU", 0), node.get("GPU", 0)) for node in nodes}
            return (
                f"resources asks for {_amounts(self.cpus, self.gpus)} for each trial; no node has that, and "
                f"no autoscaler offers one. The cluster's nodes have {'; '.join(sorted(kinds))}"
            )
        if self.cpus > (cpus := nodes[0].get("CPU", 0)):
            return f"resources.cpus asks for {self.cpus:g} CPUs for each trial, and this machine has {cpus:g}"
        return (
            "resources.gpus asks for a GPU, and torch finds none on this machine; "
            "to train on the CPU, add --set resources.gpus=0"
        )


def _floor(number: float) -> int:
    return math.floor(number + 1e-9)


def _amounts(cpus: float, gpus: float) -> str:
    amounts = {"CPU": cpus, "GPU": gpus}
    return " and ".join(f"{count:g} {unit}{'' if count == 1 else 's'}" for unit, count in amounts.items())
