"""Turn a method and its parameters into the run that they describe. It needs no torch, so the driver can plan too."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from jttm.trainables.data.split import Split
from jttm.trainables.data.stage1_rows import Stage1Rows
from jttm.trainables.errors import InputError
from jttm.trainables.methods.base import CustomLoss, Method, MethodContext, SampleWeights, has_custom_loss, has_refit
from jttm.trainables.methods.hooks import compute_loss, compute_sample_weights
from jttm.trainables.methods.study_methods import study_method
from jttm.trainables.parameters import Params
from jttm.trainables.spec import StudyConfig, TrainingConfig, digest
from jttm.trainables.store.store import Store


@dataclass(frozen=True)
class Stage2Plan:
    """One stage-2 run, or one refit of a last layer."""

    key: str
    seed: int
    training: TrainingConfig
    sample_weights: SampleWeights
    evaluate_on_test: bool
    custom_loss: CustomLoss | None = None
    keeps_last_epoch: bool = False  # otherwise the epoch that is best on validation is kept
    encoder: "Stage2Plan | None" = None  # for a refit, the run whose last layer it replaces

    @property
    def rows(self) -> float:
        """The number of rows trained on, over all epochs."""
        return 0.0 if self.encoder else self.training.epochs * float(self.sample_weights.weights.sum())


def plan_stage2(
    store: Store, study_config: StudyConfig, train: Split, name: str, params: Params, seed: int, confirm: bool = False
) -> Stage2Plan:
    """Plan the run of method `name`. If the method needs stage 1, that seed's stage 1 must be in the store."""
    method = study_method(store, name)
    stage1_key = study_config.stage1_key(seed)

    def read_stage1(epoch: int) -> Stage1Rows:
        return store.stage1(stage1_key, epoch).stage1_rows(epoch)

    context = method_context(method, params, study_config, train, seed, read_stage1)
    sample_weights = compute_sample_weights(method, params, context)
    training = study_config.training.updated(params)
    training = replace(training, epochs=training.epochs * method._epoch_multiplier(params))

    key_extras = {}
    custom_loss = None
    if has_custom_loss(method):
        key_extras = method._loss_identity(params)
        group_mask = np.zeros((len(train), 0), bool) if context.group_mask is None else context.group_mask
        is_built_in = type(method).loss.__module__.startswith("jttm.")
        custom_loss = CustomLoss(partial(compute_loss, method, dict(params)), group_mask, is_capturable=is_built_in)
    keeps_last_epoch = has_refit(method) and not method.refits_best_epoch
    if keeps_last_epoch:
        key_extras["epoch"] = "last"
        training = replace(training, evaluations_per_epoch=1)

    evaluate_on_test = confirm and "test" in study_config.fingerprints
    # A run that keeps its last epoch serves only as an encoder, so only its refit is evaluated on the test split.
    run_is_tested = evaluate_on_test and not keeps_last_epoch
    key = study_config.stage2_key(seed, training, sample_weights.weights.tobytes(), run_is_tested, key_extras)
    run = Stage2Plan(key, seed, training, sample_weights, run_is_tested, custom_loss, keeps_last_epoch)
    if not has_refit(method):
        return run
    test_fingerprint = study_config.fingerprints["test"] if evaluate_on_test else None
    refit_key = digest([key, *method._refit_identity(params), test_fingerprint])
    return Stage2Plan(refit_key, seed, training, sample_weights, evaluate_on_test, encoder=run)


def method_context(
    method: Method,
    params: Params,
    study_config: StudyConfig,
    train: Split,
    seed: int,
    read_stage1: Callable[[int], Stage1Rows],
) -> MethodContext:
    """Return the context for `sample_weights`, with only what the method has declared that it needs."""

    def stage1(epoch: int) -> Stage1Rows:
        if not method.needs_stage1:
            raise InputError("it calls context.stage1, so it must set needs_stage1 = True")
        if epoch not in range(1, int(params["erm_epochs"]) + 1):
            raise InputError(
                f"context.stage1 takes an epoch from 1 to erm_epochs ({params['erm_epochs']}), not {epoch!r}"
            )
        return read_stage1(int(epoch))

    labels = train.labels.view()
    labels.flags.writeable = False
    group_mask = train.group_mask[:, train.group_mask.any(axis=0)] if method.needs_training_groups else None
    return MethodContext(labels, stage1, study_config.threshold_scale, seed, group_mask)
