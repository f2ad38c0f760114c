"""The two stages. Each is trained once, and found in the store from then on."""

import time
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from jttm.trainables.corpus import Floats
from jttm.trainables.distances import mahalanobis
from jttm.trainables.loop import Predictions, predict, train
from jttm.trainables.methods import METHODS
from jttm.trainables.models.loading import load_classifier
from jttm.trainables.models.saving import save_classifier
from jttm.trainables.outliers import Stage1Rows
from jttm.trainables.parameters import Params
from jttm.trainables.planning import Stage2Plan, plan_stage2
from jttm.trainables.recipe import Recipe, Training
from jttm.trainables.records import Evaluation, Run
from jttm.trainables.run_folder import RunFolder
from jttm.trainables.runtime import Runtime
from jttm.trainables.scores import chosen_epoch, score
from jttm.trainables.store import Store


class Listener:
    """Hears how a training goes. This one does nothing with it."""

    def progress(self, fraction: float) -> None:
        pass

    def evaluation(self, stage: int, evaluation: Evaluation) -> None:
        pass


class Pipeline:
    def __init__(self, store: Store, recipe: Recipe, device: str = "cpu", listener: Listener | None = None) -> None:
        self.store, self.recipe, self.device = store, recipe, device
        self.listener = listener or Listener()
        self.train, self.train_tokens = store.split("train"), store.tokens("train")
        self.validation, self.validation_tokens = store.split("validation"), store.tokens("validation")

    def run(self, method: str, params: Params, seed: int, confirm: bool = False, keep_weights: bool = False) -> Run:
        """Get or build stage 1, pick the rows, and train again. Only with `confirm` is the test split read."""
        if METHODS[method].needs_stage1:
            self.stage1(seed, int(params["erm_epochs"]))
        plan = plan_stage2(self.store, self.recipe, self.train, method, params, seed, confirm)
        folder = self.store.stage2(plan.key)
        with self.store.lock(plan.key):
            if not folder.exists() or (keep_weights and not self.store.weights(plan.key).exists()):
                self._train_stage2(plan, keep_weights)
            else:
                for evaluation in folder.run()["evaluations"]:
                    self.listener.evaluation(2, evaluation)
        return folder.run()

    def stage1(self, seed: int, epochs: int) -> Run:
        key = self.recipe.stage1_key(seed)
        # A study's driver never hands out one training twice; the locks are for a user's own Tuner.
        with self.store.lock(key):
            if not self.store.stage1(key, epochs).exists():
                settings = replace(self.recipe.stage1, epochs=max(epochs, self.recipe.stage1.epochs))
                with self.store.stage1(key, settings.epochs).draft() as draft:
                    self._train_stage1(_Fit(self, 1, settings, seed), draft)
        return self.store.stage1(key, epochs).run()

    def _train_stage1(self, fit: "_Fit", draft: RunFolder) -> None:
        labels = self.train.labels
        for evaluation, _ in fit.epochs(np.ones(len(labels))):
            seen = predict(fit.model, self.train_tokens, fit.settings.batch_size, fit.runtime, embeddings=True)
            assert seen.embeddings is not None
            own_label = seen.probabilities[np.arange(len(labels)), labels]
            rows = Stage1Rows(seen.labels, own_label, *mahalanobis(seen.embeddings, labels))
            draft.write_stage1_rows(evaluation["epoch"], rows)
        draft.write_run(fit.record())

    def _train_stage2(self, plan: Stage2Plan, keep_weights: bool) -> None:
        fit = _Fit(self, 2, plan.training, plan.seed)
        predictions = {}
        for evaluation, on_validation in fit.epochs(plan.weighting.weights):
            if evaluation is chosen_epoch(fit.evaluations):
                predictions["validation"] = on_validation
                chosen = {name: value.to("cpu", copy=True) for name, value in fit.model.state_dict().items()}
        fit.model.load_state_dict(chosen)

        run = fit.record()
        if plan.meets_test:
            # In full precision, so that plain transformers reproduces the score from the exported weights.
            exact = Runtime(fit.runtime.device, "fp32")
            predictions["test"] = predict(fit.model, self.store.tokens("test"), plan.training.batch_size, exact)
            run["test"] = score(self.store.split("test"), predictions["test"].labels)

        weights, folder = self.store.weights(plan.key), self.store.stage2(plan.key)
        if keep_weights and not weights.exists():
            with weights.draft() as draft:
                save_classifier(fit.model, draft.path)
                draft.write_run(run)
        if not folder.exists():
            with folder.draft() as draft:
                for split, own in predictions.items():
                    draft.write_probabilities(split, own.probabilities)
                draft.write_run(run)


class _Fit:
    """One model, from its pretrained weights to its last epoch."""

    def __init__(self, pipeline: Pipeline, stage: int, settings: Training, seed: int) -> None:
        self.started = time.monotonic()
        self.pipeline, self.stage, self.settings, self.seed = pipeline, stage, settings, seed
        self.runtime = Runtime.choose(pipeline.device, settings.precision)
        self.model = load_classifier(pipeline.recipe.model, pipeline.recipe.labels, seed).to(self.runtime.device)
        self.evaluations: list[Evaluation] = []

    def epochs(self, weights: Floats) -> Iterator[tuple[Evaluation, Predictions]]:
        data, listener = self.pipeline, self.pipeline.listener
        losses = train(
            self.model,
            data.train_tokens,
            data.train.labels,
            weights,
            self.settings,
            self.seed,
            self.runtime,
            listener.progress,
        )
        for epoch, loss in enumerate(losses, start=1):
            predictions = predict(self.model, data.validation_tokens, self.settings.batch_size, self.runtime)
            scores = score(data.validation, predictions.labels)
            self.evaluations.append(Evaluation(epoch=epoch, loss=loss, validation=scores, time=time.time()))
            listener.evaluation(self.stage, self.evaluations[-1])
            yield self.evaluations[-1], predictions

    def record(self) -> Run:
        return Run(
            seed=self.seed,
            evaluations=self.evaluations,
            test=None,
            seconds=time.monotonic() - self.started,
            device=self.runtime.device_name,
            precision=self.runtime.precision,
        )
