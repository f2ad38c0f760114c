"""Run stage 1 and stage 2. A run whose key is already in the study folder is not trained again."""

from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace

import numpy as np
import torch

from jttm.trainables.data.split import Floats
from jttm.trainables.data.stage1_rows import Stage1Rows
from jttm.trainables.errors import InputError
from jttm.trainables.keys import stage1_key
from jttm.trainables.methods.base import CustomLoss
from jttm.trainables.methods.distances import mahalanobis
from jttm.trainables.methods.study_methods import study_method
from jttm.trainables.metrics.scores import best_epoch, objective, score
from jttm.trainables.metrics.study_metrics import validation_scorer
from jttm.trainables.models.classifier import Classifier
from jttm.trainables.parameters import Params
from jttm.trainables.pipeline.planning import RunSpec, Stage2Plan, plan_stage2
from jttm.trainables.pipeline.refitting import Fitted, run_refit
from jttm.trainables.pipeline.study_models import StudyModels
from jttm.trainables.runtime import Runtime
from jttm.trainables.spec import TrainingConfig
from jttm.trainables.store.records import Evaluation, Run
from jttm.trainables.store.store import Store
from jttm.trainables.store.trade_off import before_refit, save_old_layer
from jttm.trainables.training.callback import Callback
from jttm.trainables.training.checkpoints import Checkpoints, Tensors
from jttm.trainables.training.fit import Fit, Validation
from jttm.trainables.training.prediction import predict
from jttm.trainables.training.trainer import Trainer

ROOM_FOR_A_COPY = 10  # A copy of the weights stays on the GPU if this many times their size is free.


class Pipeline:
    """Train a study's runs on one device, and store their results."""

    def __init__(
        self, store: Store, device: str = "cpu", callback: Callback | None = None, locking: bool = False
    ) -> None:
        """Set `locking` if two processes may ask for the same run at once. A study's driver never does that."""
        self.store = store
        self.manifest = store.manifest()
        self.device = device
        self.callback = callback or Callback()
        self.train = store.split("train")
        self._models = StudyModels(store, self.manifest)
        self.train_tokens = self._models.inputs("train")
        self._scorer = validation_scorer(store)
        self.validation = Validation(self._scorer, self._models.inputs("validation"))
        self._locking = locking

    def run(
        self,
        method: str,
        params: Params,
        seed: int,
        confirm: bool = False,
        keep_weights_from: float | None = None,
        check_at: Sequence[float] = (),
    ) -> Run:
        """Run one trial on one seed: stage 1 if the method needs it, stage 2, and the method's refit if it has one.

        RunSpec describes the arguments.
        """
        plan = self._plan(method, params, seed, confirm)
        spec = replace(plan.spec, keep_weights_from=keep_weights_from, check_at=check_at)
        self._run_stage2(replace(plan, spec=spec))
        return self.store.stage2(plan.key).run()

    def do(self, spec: RunSpec) -> None:
        """Do a run that the driver planned. Stop before training if the driver would look for it under another key."""
        if spec.kind == "stage1":
            self.stage1(spec.seed, self.manifest.spec.stage1.epochs)
            return
        plan = self._plan(spec.method, spec.params, spec.seed, spec.confirm)
        if spec.kind == "encoder" and plan.encoder:
            plan = plan.encoder
        if plan.key != spec.key:
            raise InputError(
                f"the method {spec.method} gave the driver and a worker different sample weights for the same trial. "
                "Draw random numbers from context.rng(), round weights that may differ between processors, and do not "
                "edit the method while the study runs"
            )
        self._run_stage2(replace(plan, spec=spec))

    def stage1(self, seed: int, epochs: int) -> Run:
        """Train stage 1 for this seed, unless a run of at least `epochs` is stored."""
        key = stage1_key(self.manifest, seed)
        with self._lock(key):
            if not self.store.stage1(key, epochs).exists():
                settings = self.manifest.spec.stage1
                self._train_stage1(key, replace(settings, epochs=max(epochs, settings.epochs)), seed)
        return self.store.stage1(key, epochs).run()

    def _plan(self, method: str, params: Params, seed: int, confirm: bool) -> Stage2Plan:
        if study_method(self.store, method).needs_stage1:
            self.stage1(seed, int(params["erm_epochs"]))
        return plan_stage2(self.store, self.manifest, self.train, method, params, seed, confirm)

    def _run_stage2(self, plan: Stage2Plan) -> None:
        folder = self.store.stage2(plan.key)
        with self._lock(plan.key):
            lacks_weights = plan.spec.keep_weights_from == 0 and not self.store.weights(plan.key).exists()
            if folder.exists() and not lacks_weights:
                if plan.spec.kind != "encoder":
                    for evaluation in folder.run()["evaluations"]:
                        self.callback.evaluation(2, evaluation)
            elif plan.encoder:
                self._run_stage2(plan.encoder)
                self._store_run(plan, run_refit(self.store, self._models, plan, self.device, self._scorer))
            else:
                self._train_stage2(plan)

    def _lock(self, key: str) -> AbstractContextManager[object]:
        return self.store.lock(key) if self._locking else nullcontext()

    def _train_stage1(self, key: str, settings: TrainingConfig, seed: int) -> None:
        labels = self.train.labels
        folder = self.store.stage1(key, settings.epochs)
        checkpoints = self._checkpoints(folder.name)
        trainer = self._create_trainer(settings, seed, np.ones(len(labels)))
        fit = Fit(trainer, 1, self.validation, checkpoints, self.callback)

        def keep_training_outputs(evaluation: Evaluation, _: Floats) -> None:
            # The embeddings' covariance is nearly singular, so rounding to half precision would reorder the distances.
            predictions = trainer.predict(self.train_tokens, embeddings=True, in_float32=True)
            assert predictions.embeddings is not None
            label_probability = predictions.probabilities[np.arange(len(labels)), labels]
            distances = mahalanobis(predictions.embeddings, labels, self.device)
            rows = Stage1Rows(predictions.labels, label_probability, *distances)
            fit.kept[str(evaluation["epoch"])] = {name: torch.from_numpy(array) for name, array in vars(rows).items()}

        fit.run(keep_training_outputs)
        with folder.draft() as draft:
            for epoch, columns in fit.kept.items():
                rows = Stage1Rows(**{name: tensor.numpy() for name, tensor in columns.items()})
                draft.write_stage1_rows(int(epoch), rows)
            draft.write_run(fit.record())
        checkpoints.remove()

    def _train_stage2(self, plan: Stage2Plan) -> None:
        checkpoints = self._checkpoints(plan.key)
        trainer = self._create_trainer(plan.training, plan.spec.seed, plan.sample_weights.weights, plan.custom_loss)
        model = trainer.model
        fit = Fit(trainer, 2, self.validation, checkpoints, self.callback, plan.spec.check_at)

        def keep_if_best(evaluation: Evaluation, probabilities: Floats) -> None:
            if plan.keeps_last_epoch or evaluation is best_epoch(fit.evaluations):
                fit.kept["probabilities"] = {"validation": torch.from_numpy(probabilities)}
                fit.kept["chosen"] = _copy_weights(model)

        fit.run(keep_if_best)
        model.load_state_dict(fit.kept["chosen"])
        probabilities = {"validation": fit.kept["probabilities"]["validation"].numpy()}
        self._store_run(plan, Fitted(model, fit.record(), probabilities))
        checkpoints.remove()

    def _store_run(self, plan: Stage2Plan, fitted: Fitted) -> None:
        """Evaluate the model on the test split if the plan says so, and store its results."""
        model, run, probabilities, old_layer = fitted
        if plan.evaluate_on_test:
            # In full precision, so that plain transformers reproduces the score from the exported weights.
            runtime = Runtime.choose(self.device, "fp32")
            predictions = predict(model, self._models.inputs("test"), runtime, embeddings=bool(old_layer))
            if old_layer and predictions.embeddings is not None:
                probabilities[before_refit("test")] = old_layer.probabilities(predictions.embeddings)
            probabilities["test"] = predictions.probabilities
            run["test"] = score(self.store.split("test"), predictions.labels)

        weights = self.store.weights(plan.key)
        best = objective(best_epoch(run["evaluations"])["validation"])
        keep_from = plan.spec.keep_weights_from
        if keep_from is not None and best >= keep_from and not weights.exists():
            # A GPU does not repeat a run exactly, so embeddings from an earlier copy of these weights are stale.
            for split in ("train", "validation", "out-of-fold"):
                self.store.embeddings(plan.key, split).remove()
            with weights.draft() as draft:
                self._models.save(model, draft.path)
                if old_layer:
                    save_old_layer(draft.path, model.last_layer_name, *old_layer)
                draft.write_run(run)
        folder = self.store.stage2(plan.key)
        if not folder.exists():
            with folder.draft() as draft:
                for split, values in probabilities.items():
                    draft.write_probabilities(split, values)
                draft.write_run(run)

    def _checkpoints(self, name: str) -> Checkpoints:
        return Checkpoints(self.store.checkpoints(name), 60 * self.manifest.spec.checkpoint_minutes)

    def _create_trainer(
        self, settings: TrainingConfig, seed: int, weights: Floats, custom_loss: CustomLoss | None = None
    ) -> Trainer:
        runtime = Runtime.choose(self.device, settings.precision, self.manifest.spec.resources.tuned)
        model = self._models.new(seed).to(runtime.device)
        return Trainer(model, self.train_tokens, self.train.labels, weights, settings, seed, runtime, custom_loss)


def _copy_weights(model: Classifier) -> Tensors:
    """Copy the weights on their device if it has room. Copying them from a GPU takes as long as dozens of steps."""
    weights = model.state_dict()
    device = model.last_layer.weight.device
    size = sum(tensor.nbytes for tensor in weights.values())
    has_room = device.type == "cuda" and torch.cuda.mem_get_info(device)[0] > ROOM_FOR_A_COPY * size
    return {name: tensor.to(device if has_room else "cpu", copy=True) for name, tensor in weights.items()}
