"""One model, from its pretrained weights or its last checkpoint to its last epoch."""

import math
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from jttm.trainables.data.split import Floats, Split
from jttm.trainables.data.tokens import Tokens
from jttm.trainables.metrics.scores import score
from jttm.trainables.store.records import Evaluation, IntermediateValue, Run
from jttm.trainables.training.callback import Callback
from jttm.trainables.training.checkpoints import Checkpoints, Tensors
from jttm.trainables.training.trainer import STEPS_BETWEEN_CHECKS, Trainer

KEPT = "kept-"


@dataclass(frozen=True)
class Validation:
    split: Split
    tokens: Tokens


class Fit:
    def __init__(
        self,
        trainer: Trainer,
        stage: int,
        validation: Validation,
        checkpoints: Checkpoints,
        callback: Callback,
        check_at: Sequence[float] = (),
    ) -> None:
        """`check_at` holds the fractions of the training at which it is scored for a pruner."""
        self.trainer, self._stage, self._validation = trainer, stage, validation
        self._checkpoints, self._callback = checkpoints, callback
        self._check_steps = {math.ceil(fraction * trainer.steps): fraction for fraction in check_at}
        self._started = time.monotonic()
        self.evaluations: list[Evaluation] = []
        self.kept: dict[str, Tensors] = {}  # what the caller gathers between epochs; a checkpoint holds it too
        self._checks: list[IntermediateValue] = []
        self._resume()

    def epochs(self) -> Iterator[tuple[Evaluation, Floats]]:
        """Each remaining epoch's scores and class probabilities on validation."""
        for loss in self.trainer.epochs(self._after_step):
            predictions = self.trainer.predict(self._validation.tokens)
            scores = score(self._validation.split, predictions.labels)
            evaluation = Evaluation(epoch=len(self.evaluations) + 1, loss=loss, validation=scores, time=time.time())
            self.evaluations.append(evaluation)
            self._callback.evaluation(self._stage, evaluation)
            yield evaluation, predictions.probabilities
        self._callback.progress(1.0, self._seconds)

    def record(self) -> Run:
        return Run(
            seed=self.trainer.seed,
            evaluations=self.evaluations,
            checks=self._checks,
            test=None,
            seconds=self._seconds,
            device=self.trainer.runtime.device_name,
            precision=self.trainer.runtime.precision,
            borrowed=False,
        )

    @property
    def _seconds(self) -> float:
        return time.monotonic() - self._started

    def _after_step(self) -> None:
        step = self.trainer.step
        if step in self._check_steps:
            scores = score(self._validation.split, self.trainer.predict(self._validation.tokens).labels)
            self._checks.append(
                IntermediateValue(
                    fraction=self._check_steps[step], validation=scores, seconds=self._seconds, time=time.time()
                )
            )
            self._callback.check(self._checks[-1])
        if step < self.trainer.steps and self._checkpoints.is_due():
            position, parts = self.trainer.state()
            notes = {"evaluations": self.evaluations, "checks": self._checks, "seconds": self._seconds}
            kept = {KEPT + name: tensors for name, tensors in self.kept.items()}
            self._checkpoints.save(step, notes | {"position": position}, parts | kept)
        if step % STEPS_BETWEEN_CHECKS == 0:
            self._callback.progress(step / self.trainer.steps, self._seconds)

    def _resume(self) -> None:
        if (latest := self._checkpoints.latest()) is None:
            return
        notes, parts = latest
        self.trainer.restore(notes["position"], parts)
        self.kept = {name.removeprefix(KEPT): tensors for name, tensors in parts.items() if name.startswith(KEPT)}
        self.evaluations, self._checks = notes["evaluations"], notes["checks"]
        self._started -= notes["seconds"]
        for evaluation in self.evaluations:
            self._callback.evaluation(self._stage, evaluation)
        for check in self._checks:
            self._callback.check(check)
