"""The hooks through which a run reports its progress and scores."""

from jttm.trainables.store.records import Evaluation, GpuUsage, IntermediateValue


class Callback:
    """The base class, whose hooks do nothing. To stop a run, raise an exception from any hook.

    A run that resumes from a checkpoint first reports its earlier evaluations and intermediate values again.
    """

    def progress(self, fraction: float, seconds: float) -> None:
        """Called every few steps and at the end, with the fraction of steps done and the run's time so far."""

    def evaluation(self, stage: int, evaluation: Evaluation) -> None:
        """Called after each epoch of stage 1 or 2, with the epoch's loss and validation scores."""

    def check(self, check: IntermediateValue) -> None:
        """Called with each intermediate value that is computed for the pruner."""

    def warning(self, message: str) -> None:
        """Called when the run has to take a slower path than it could."""

    def gpu_usage(self, usage: GpuUsage) -> None:
        """Called after a job that trained on a GPU."""
