"""What a training tells the outside while it runs."""

from jttm.trainables.store.records import Evaluation, IntermediateValue


class Callback:
    """This one does nothing with it. To stop a training, raise from any of these."""

    def progress(self, fraction: float, seconds: float) -> None:
        pass

    def evaluation(self, stage: int, evaluation: Evaluation) -> None:
        pass

    def check(self, check: IntermediateValue) -> None:
        pass
