"""The two stages. Each is trained once, and found in the store from then on."""

from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace

import numpy as np
import torch

from jttm.trainables.config.parameters import Params
from jttm.trainables.config.study_config import ModelSpec, StudyConfig, TrainingConfig
from jttm.trainables.data.split import Floats
from jttm.trainables.data.stage1_rows import Stage1Rows
from jttm.trainables.methods import METHODS
from jttm.trainables.methods.base import SampleWeights
from jttm.trainables.methods.distances import mahalanobis
from jttm.trainables.metrics.scores import best_epoch, score
from jttm.trainables.models.classifier import Classifier
from jttm.trainables.models.loading import load_classifier
from jttm.trainables.models.saving import save_classifier
from jttm.trainables.pipeline.planning import Stage2Plan, plan_stage2
from jttm.trainables.pipeline.refitting import refitted
from jttm.trainables.store.records import Run
from jttm.trainables.store.store import Store
from jttm.trainables.training.callback import Callback
from jttm.trainables.training.checkpoints import Checkpoints
from jttm.trainables.training.fit import Fit, Validation
from jttm.trainables.training.prediction import predict
from jttm.trainables.training.runtime import Runtime
from jttm.trainables.training.trainer import Trainer


class Pipeline:
    def __init__(
        self,
        store: Store,
        study_config: StudyConfig,
        device: str = "cpu",
        callback: Callback | None = None,
        locking: bool = False,
    ) -> None:
        """A study's driver never hands out one training twice; `locking` is for callers that may."""
        self.store, self.study_config, self.device, self._locking = store, study_config, device, locking
        self.callback = callback or Callback()
        self.train, self.train_tokens = store.split("train"), store.tokens("train")
        self.validation = Validation(store.split("validation"), store.tokens("validation"))
        self._seconds_between_checkpoints = 60 * store.manifest()["settings"]["checkpoint_minutes"]

    def run(
        self,
        method: str,
        params: Params,
        seed: int,
        confirm: bool = False,
        keep_weights: bool = False,
        check_at: Sequence[float] = (),
    ) -> Run:
        """Get or build stage 1, pick the rows, and train again. Only with `confirm` is the test split read."""
        plan, refit = self._plan(method, params, seed, confirm), METHODS[method].refit
        with self._lock(plan.key):
            if self._is_stored(plan, keep_weights):
                for evaluation in self.store.stage2(plan.key).run()["evaluations"]:
                    self.callback.evaluation(2, evaluation)
            elif refit:
                self.encoder(method, params, seed, confirm)
                self._publish(plan, *refitted(self.store, plan, refit, params, self.device), keep_weights)
            else:
                self._train_stage2(plan, keep_weights, check_at)
        return self.store.stage2(plan.key).run()

    def encoder(self, method: str, params: Params, seed: int, confirm: bool = False) -> None:
        """Get or build the training whose last layer the method refits."""
        plan = self._plan(method, params, seed, confirm).encoder
        assert plan
        with self._lock(plan.key):
            if not self._is_stored(plan, with_weights=True):
                self._train_stage2(plan, keep_weights=True, check_at=())

    def stage1(self, seed: int, epochs: int) -> Run:
        key = self.study_config.stage1_key(seed)
        with self._lock(key):
            if not self.store.stage1(key, epochs).exists():
                self._train_stage1(
                    key, replace(self.study_config.stage1, epochs=max(epochs, self.study_config.stage1.epochs)), seed
                )
        return self.store.stage1(key, epochs).run()

    def _plan(self, method: str, params: Params, seed: int, confirm: bool) -> Stage2Plan:
        if METHODS[method].needs_stage1:
            self.stage1(seed, int(params["erm_epochs"]))
        return plan_stage2(self.store, self.study_config, self.train, method, params, seed, confirm)

    def _is_stored(self, plan: Stage2Plan, with_weights: bool) -> bool:
        return self.store.stage2(plan.key).exists() and (not with_weights or self.store.weights(plan.key).exists())

    def _lock(self, key: str) -> AbstractContextManager[object]:
        return self.store.lock(key) if self._locking else nullcontext()

    def _train_stage1(self, key: str, settings: TrainingConfig, seed: int) -> None:
        labels, folder = self.train.labels, self.store.stage1(key, settings.epochs)
        checkpoints = self._checkpoints(folder.name)
        trainer = self._trainer(settings, seed, SampleWeights(np.ones(len(labels))))
        fit = Fit(trainer, 1, self.validation, checkpoints, self.callback)
        for evaluation, _ in fit.epochs():
            seen = trainer.predict(self.train_tokens, embeddings=True)
            assert seen.embeddings is not None
            own_label = seen.probabilities[np.arange(len(labels)), labels]
            rows = Stage1Rows(seen.labels, own_label, *mahalanobis(seen.embeddings, labels))
            fit.kept[str(evaluation["epoch"])] = {name: torch.from_numpy(own) for name, own in vars(rows).items()}
        with folder.draft() as draft:
            for epoch, columns in fit.kept.items():
                draft.write_stage1_rows(int(epoch), Stage1Rows(**{name: own.numpy() for name, own in columns.items()}))
            draft.write_run(fit.record())
        checkpoints.remove()

    def _train_stage2(self, plan: Stage2Plan, keep_weights: bool, check_at: Sequence[float]) -> None:
        checkpoints = self._checkpoints(plan.key)
        trainer = self._trainer(plan.training, plan.seed, plan.sample_weights)
        fit, model = Fit(trainer, 2, self.validation, checkpoints, self.callback, check_at), trainer.model
        for evaluation, on_validation in fit.epochs():
            if plan.keeps_last_epoch or evaluation is best_epoch(fit.evaluations):
                fit.kept["probabilities"] = {"validation": torch.from_numpy(on_validation)}
                fit.kept["chosen"] = {name: value.to("cpu", copy=True) for name, value in model.state_dict().items()}
        model.load_state_dict(fit.kept["chosen"])
        self._publish(plan, model, fit.record(), fit.kept["probabilities"]["validation"].numpy(), keep_weights)
        checkpoints.remove()

    def _publish(
        self, plan: Stage2Plan, model: Classifier, run: Run, on_validation: Floats, keep_weights: bool
    ) -> None:
        probabilities = {"validation": on_validation}
        if plan.evaluate_on_test:
            # In full precision, so that plain transformers reproduces the score from the exported weights.
            exact = Runtime.choose(self.device, "fp32")
            on_test = predict(model, self.store.tokens("test"), plan.training.batch_size, exact)
            probabilities["test"], run["test"] = on_test.probabilities, score(self.store.split("test"), on_test.labels)

        weights, folder = self.store.weights(plan.key), self.store.stage2(plan.key)
        if keep_weights and not weights.exists():
            for split in ("train", "validation"):  # on a GPU, these may not be the weights that were lost
                self.store.embeddings(plan.key, split).remove()
            with weights.draft() as draft:
                save_classifier(model, draft.path)
                draft.write_run(run)
        if not folder.exists():
            with folder.draft() as draft:
                for split, own in probabilities.items():
                    draft.write_probabilities(split, own)
                draft.write_run(run)

    def _checkpoints(self, name: str) -> Checkpoints:
        return Checkpoints(self.store.checkpoints(name), self._seconds_between_checkpoints)

    def _trainer(self, settings: TrainingConfig, seed: int, sample_weights: SampleWeights) -> Trainer:
        runtime = Runtime.choose(self.device, settings.precision)
        model = load_classifier(self._pretrained(), self.study_config.labels, seed).to(runtime.device)
        rows = self.train_tokens, self.train.labels, sample_weights.weights
        return Trainer(model, *rows, settings, seed, runtime, sample_weights.group_loss)

    def _pretrained(self) -> ModelSpec:
        """The store's own copy where it has one: a cluster's nodes may see neither the hub nor the user's folder."""
        copy = self.store.pretrained()
        return (
            replace(self.study_config.model, name=str(copy.source), is_folder=True)
            if copy.exists()
            else self.study_config.model
        )
