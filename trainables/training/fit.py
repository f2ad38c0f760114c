"""Run a `Trainer` to its last epoch, with validation, checkpoints and callbacks."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from jttm.trainables.data.split import Floats
from jttm.trainables.data.tokens import Tokens
from jttm.trainables.metrics.scores import has_stalled
from jttm.trainables.store.records import Evaluation, IntermediateValue, Run, Scores
from jttm.trainables.training.callback import Callback
from jttm.trainables.training.checkpoints import Checkpoints, Tensors
from jttm.trainables.training.prediction import Predictions
from jttm.trainables.training.trainer import STEPS_BETWEEN_CHECKS, Trainer

# The prefix of the checkpoint parts that hold `Fit.kept`. It is stored in users' folders, like the keys of the notes.
KEPT_PREFIX = "kept-"

# It receives an evaluation and its validation probabilities [rows, classes].
OnEvaluation = Callable[[Evaluation, Floats], None]


@dataclass(frozen=True)
class Validation:
    """The validation split's tokens, and the function that scores class probabilities on it."""

    score: Callable[[Floats], Scores]
    tokens: Tokens


class Fit:
    """One run of stage 1 or 2. Creating it restores `trainer` from the latest checkpoint, if there is one.

    Call `run` to train, then `record`. `check_at` lists the fractions of the run's steps at which
    the model is also scored on the validation split, to give the pruner an intermediate value.

    Tensors that the caller collects at evaluations, such as the best weights so far, belong in `kept`, which is saved
    and restored with each checkpoint.
    """

    def __init__(
        self,
        trainer: Trainer,
        stage: int,
        validation: Validation,
        checkpoints: Checkpoints,
        callback: Callback,
        check_at: Sequence[float] = (),
    ) -> None:
        self.trainer = trainer
        self.evaluations: list[Evaluation] = []
        self.kept: dict[str, Tensors] = {}
        self._stage = stage
        self._validation = validation
        self._checkpoints = checkpoints
        self._callback = callback
        self._fraction_by_step = {math.ceil(fraction * trainer.steps): fraction for fraction in check_at}
        self._intermediate_values: list[IntermediateValue] = []
        self._warnings_reported = 0
        self._started = time.monotonic()
        self._resume()

    def run(self, on_evaluation: OnEvaluation) -> None:
        """Train until the last epoch or until the run stalls, and call `on_evaluation` after each evaluation."""
        for loss in self.trainer.epochs(lambda: self._after_step(on_evaluation)):
            epochs_done, _, _ = self.trainer.position()
            self._evaluate(epochs_done, loss, on_evaluation)
            if has_stalled(self.evaluations, self.trainer.settings.patience):
                break
        self._callback.progress(1.0, self._seconds)

    def record(self) -> Run:
        """Return the run's record for the study folder, without test scores."""
        return Run(
            seed=self.trainer.seed,
            evaluations=self.evaluations,
            checks=self._intermediate_values,
            test=None,
            seconds=self._seconds,
            device=self.trainer.runtime.device_name,
            precision=self.trainer.runtime.precision,
            borrowed=False,
            path=self.trainer.path,
            warnings=self.trainer.warnings,
        )

    @property
    def _seconds(self) -> float:
        """The run's time so far, including the time up to the checkpoint that it resumed from."""
        return time.monotonic() - self._started

    def _validate(self) -> tuple[Predictions, Scores]:
        predictions = self.trainer.predict(self._validation.tokens)
        return predictions, self._validation.score(predictions.probabilities)

    def _evaluate(self, epoch: float, loss: float, on_evaluation: OnEvaluation) -> None:
        predictions, scores = self._validate()
        evaluation = Evaluation(epoch=epoch, loss=loss, validation=scores, time=time.time())
        self.evaluations.append(evaluation)
        self._callback.evaluation(self._stage, evaluation)
        on_evaluation(evaluation, predictions.probabilities)

    def _evaluate_within_epoch(self, on_evaluation: OnEvaluation) -> None:
        """Evaluate if the last batch completed one of the epoch's equal parts. `run` evaluates after the last part."""
        parts = self.trainer.settings.evaluations_per_epoch
        epochs_done, batches_done, batches = self.trainer.position()
        parts_done = batches_done * parts // batches
        if (batches_done - 1) * parts // batches < parts_done < parts:
            self._evaluate(round(epochs_done + parts_done / parts, 4), self.trainer.mean_loss(), on_evaluation)

    def _after_step(self, on_evaluation: OnEvaluation) -> None:
        step = self.trainer.step
        for warning in self.trainer.warnings[self._warnings_reported :]:
            self._warnings_reported += 1
            self._callback.warning(warning)
        self._evaluate_within_epoch(on_evaluation)
        if step in self._fraction_by_step:
            self._report_intermediate_value(self._fraction_by_step[step])
        if step < self.trainer.steps and self._checkpoints.is_due():
            self._save_checkpoint()
        if step % STEPS_BETWEEN_CHECKS == 0:
            self._callback.progress(step / self.trainer.steps, self._seconds)

    def _report_intermediate_value(self, fraction: float) -> None:
        _, scores = self._validate()
        value = IntermediateValue(fraction=fraction, validation=scores, seconds=self._seconds, time=time.time())
        self._intermediate_values.append(value)
        self._callback.check(value)

    def _save_checkpoint(self) -> None:
        position, parts = self.trainer.state()
        notes = {
            "evaluations": self.evaluations,
            "checks": self._intermediate_values,
            "seconds": self._seconds,
            "position": position,
        }
        kept_parts = {KEPT_PREFIX + name: tensors for name, tensors in self.kept.items()}
        self._checkpoints.save(self.trainer.step, notes, parts | kept_parts)

    def _resume(self) -> None:
        """Restore the latest checkpoint, if there is one, and report its scores to the callback."""
        checkpoint = self._checkpoints.latest()
        if checkpoint is None:
            return
        notes, parts = checkpoint
        self.trainer.restore(notes["position"], parts)
        for name, tensors in parts.items():
            if name.startswith(KEPT_PREFIX):
                self.kept[name.removeprefix(KEPT_PREFIX)] = tensors
        self.evaluations = notes["evaluations"]
        self._intermediate_values = notes["checks"]
        self._started -= notes["seconds"]
        for evaluation in self.evaluations:
            self._callback.evaluation(self._stage, evaluation)
        for value in self._intermediate_values:
            self._callback.check(value)
